"""Sequences and optionals. Positions and sizes are inputs, so the load cannot resolve them."""

from collections.abc import Iterator

import onnx

from comparison.graphs import node
from operator_cases.case import BOOL, I64, Case, Data, chain, given, values
from operator_cases.control import subgraph

JOIN = node("ConcatFromSequence", "list", axis=0)


def of_pieces(name: str, x: Data, *nodes: onnx.NodeProto, axis: int = 0) -> Case:
    """The nodes read `pieces`, which are slices of x, and may take `one` for a position."""
    split = node("SplitToSequence", "x one", "pieces", axis=axis)
    return chain(name, [split, *nodes], x=x, one=given(I64(1)))


def cases() -> Iterator[Case]:
    for size in (16, 20000):
        x, row = values(64, size), values(size)
        first = node("SequenceAt", "pieces one")
        yield of_pieces("SequenceAt", x, first)
        yield of_pieces("SequenceLength", x, node("SequenceLength", "pieces"))
        yield of_pieces("SequenceErase", x, node("SequenceErase", "pieces one", "list"), JOIN)
        yield of_pieces("SplitToSequence last", values(size, 8), first, axis=1)
        for axis in (0, 2):
            stack = node("ConcatFromSequence", "pieces", axis=axis, new_axis=1)
            yield of_pieces(f"ConcatFromSequence axis={axis}", x, stack)
        body = subgraph("map", [node("Tanh", "a", "b")], "a", "b")
        yield of_pieces("SequenceMap", x, node("SequenceMap", "pieces", "list", body=body), JOIN)

        three = node("SequenceConstruct", "x x x", "pieces")
        yield chain("SequenceConstruct", [three, first], x=row, one=given(I64(1)))
        more = node("SequenceInsert", "pieces x one", "list")
        yield chain("SequenceInsert", [three, more, JOIN], x=row, one=given(I64(1)))

        steps = [node("Identity", "go", "go_on"), node("SequenceInsert", "list_in x", "list_out")]
        body = subgraph("append", steps, "turn go list_in", "go_on list_out")
        empty = node("SequenceEmpty", "", "none")
        nodes = [empty, node("Loop", "count true none", "list", body=body), JOIN]
        yield chain("SequenceEmpty", nodes, x=row, count=given(I64(100)), true=BOOL(True))

    steps = [node("Identity", "go", "go_on"), node("SequenceInsert", "list_in x zero", "list_out")]
    body = subgraph("prepend", steps, "turn go list_in", "go_on list_out")
    nodes = [empty, node("Loop", "count true none", "list", body=body), JOIN]
    operands = {"x": values(16), "count": given(I64(2000)), "true": BOOL(True), "zero": I64(0)}
    yield chain("Loop prepend", nodes, "y", **operands)

    wrap = node("Optional", "x", "maybe")
    for name in ("Optional", "OptionalGetElement"):
        yield chain(name, [wrap, node("OptionalGetElement", "maybe")], x=values(16))
    yield chain("OptionalHasElement", [wrap, node("OptionalHasElement", "maybe")], x=values(16))

"""Subgraphs: the cost of a turn, and of the values that pass through it."""

from collections.abc import Iterator

import onnx
from onnx import TensorProto, helper

from comparison.graphs import node
from operator_cases.case import BOOL, I64, Case, case, chain, given, values, weights


def subgraph(name: str, nodes: list[onnx.NodeProto], inputs: str, outputs: str) -> onnx.GraphProto:
    """`turn...` are integers, `go...` flags, `list...` sequences, and the rest floats."""

    def declare(word: str) -> onnx.ValueInfoProto:
        if word.startswith(("turn", "go")):
            element = TensorProto.INT64 if word.startswith("turn") else TensorProto.BOOL
            return helper.make_tensor_value_info(word, element, [])
        if word.startswith("list"):
            return helper.make_tensor_sequence_value_info(word, TensorProto.FLOAT, None)
        return helper.make_tensor_value_info(word, TensorProto.FLOAT, None)

    ends = [[declare(word) for word in text.split()] for text in (inputs, outputs)]
    return helper.make_graph(nodes, name, *ends)


def cases() -> Iterator[Case]:
    again = node("Identity", "go", "go_on")
    for size in (16, 20000):
        x = values(size)
        yes, no = (subgraph(op, [node(op, "x", op)], "", op) for op in ("Relu", "Neg"))
        choice = node("If", "flag", then_branch=yes, else_branch=no)
        yield chain("If", [choice], flag=given(True), x=x)

        steps = [again, node("Tanh", "a", "b")]
        body = subgraph("carry", steps, "turn go a", "go_on b")
        yield case("Loop", given(I64(100)), BOOL(True), x, body=body)
        body = subgraph("stack", [*steps, node("Neg", "b", "row")], "turn go a", "go_on b row")
        yield case("Loop", given(I64(100)), BOOL(True), x, body=body, outputs="y rows")
        steps = [again, node("Gather", "table turn", "row"), node("Identity", "table", "same")]
        body = subgraph("unchanged", steps, "turn go table", "go_on same row")
        yield case(
            "Loop", given(I64(100)), BOOL(True), values(100, size // 8), body=body, outputs="y rows"
        )

        steps = [node("Add", "a row", "b"), node("Tanh", "b", "out")]
        body = subgraph("sum", steps, "a row", "b out")
        yield case("Scan", x, values(100, size), body=body, num_scan_inputs=1, outputs="y rows")

    for width in (16, 512):
        yield from loops_over_rows(width)

    # A state that grows through more shapes than a session keeps plans for.
    body = subgraph("grow", [again, node("Concat", "a x", "b", axis=0)], "turn go a", "go_on b")
    nodes = [node("Loop", "count true x", body=body)]
    yield chain("Loop long", nodes, count=given(I64(3000)), true=BOOL(True), x=values(1, 4))
    yield from loops_over_rows(4, turns=3000)


def loops_over_rows(width: int, turns: int = 200) -> Iterator[Case]:
    """As TorchScript writes them: shapes that depend on the turn, and states that are updated."""
    start = [
        node("Identity", "go", "go_on"),
        node("Unsqueeze", "turn zero", "at"),
        node("Add", "at one", "end"),
    ]
    layer = [node("MatMul", "row w", "product"), node("Tanh", "product", "new")]
    bodies = {
        "slice": [node("Slice", "x at end", "row"), *layer, node("Add", "a new", "b")],
        "grow": [node("Gather", "x at", "row"), *layer, node("Concat", "a new", "b", axis=0)],
        "reread": [
            node("Gather", "a at", "row"),
            *layer,
            node("Concat", "a new", "b", axis=0),
        ],
        "update": [
            node("Gather", "x at", "row"),
            *layer,
            node("Unsqueeze", "at zero", "place"),
            node("ScatterND", "a place new", "b"),
        ],
    }
    for name, steps in bodies.items():
        body = subgraph(name, [*start, *steps], "turn go a", "go_on b")
        yield chain(
            f"Loop {name}",
            [node("Loop", "count true first", body=body)],
            count=given(I64(turns)),
            true=BOOL(True),
            first=values(turns if name == "update" else 1, width),
            x=values(turns, width),
            w=weights(width, width),
            zero=[0],
            one=[1],
        )

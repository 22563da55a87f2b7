"""Reductions, scans, softmax, norms, losses and searches along an axis."""

from collections.abc import Iterator
from itertools import product

from operator_cases.case import (
    BOOL,
    F16,
    F64,
    I32,
    I64,
    U8,
    Case,
    Data,
    Shape,
    case,
    const,
    indices,
    positive,
    uniform,
    values,
)

# Rows that are tiny, short and long; then a first or middle axis over 2, 3 and many elements.
AXES: list[tuple[Shape, int]] = [
    ((8, 100), 1),
    ((100000, 2), 1),
    ((70000, 3), 1),
    ((10000, 19), 1),
    ((2500, 91), 1),
    ((256, 1024), 1),
    ((1, 250000), 1),
    ((100000, 2), 0),
    ((70000, 3), 0),
    ((512, 512), 0),
    ((3, 70000), 0),
    ((4, 19, 3000), 1),
    ((2000, 25, 4), 1),
]
FEW_AXES = [AXES[index] for index in (0, 2, 5, 9)]
COMPOUND = [
    "ReduceL1",
    "ReduceL2",
    "ReduceLogSum",
    "ReduceLogSumExp",
    "ReduceMin",
    "ReduceSumSquare",
]


def reductions() -> Iterator[Case]:
    for name, (shape, axis) in product(("ReduceMax", "ReduceMean", "ReduceSum"), AXES):
        yield case(name, values(*shape), [axis])
    for shape, axis in FEW_AXES:
        for name in COMPOUND:
            yield case(name, positive(*shape), [axis])
        yield case("ReduceProd", uniform(0.9, 1.1, *shape), [axis])
    for shape, axis in FEW_AXES[1:]:
        for dtype in (F16, F64, I32, I64):
            yield case("ReduceSum", values(*shape, dtype=dtype), [axis])
        for name, dtype in product(("ReduceMean", "ReduceL2"), (I32, I64)):
            yield case(name, values(*shape, dtype=dtype), [axis])
        for dtype in (F64, U8, I32, I64, BOOL):
            yield case("ReduceMax", values(*shape, dtype=dtype), [axis])
    for shape, axes in [((1, 1024, 7, 7), [2, 3]), ((1, 28, 28, 240), [1, 2])]:
        yield case("ReduceMean", values(*shape), axes)
    yield case("ReduceSum", values(8, 32, 32, 32), [0, 2, 3])


def scans() -> Iterator[Case]:
    for shape, axis in AXES:
        yield case("ArgMax", values(*shape), axis=axis)
        yield case("CumSum", positive(*shape), I64(axis))
        yield case("Softmax", values(*shape), axis=axis)
    for shape, axis in FEW_AXES:
        yield case("ArgMin", values(*shape), axis=axis, select_last_index=1)
        yield case("CumProd", uniform(0.9, 1.1, *shape), I64(axis))
        yield case("CumSum", values(*shape, dtype=I64), I64(axis))
        yield case("Hardmax", values(*shape), axis=axis)
        yield case("LogSoftmax", values(*shape), axis=axis)
        yield case("LpNormalization", values(*shape), axis=axis)
        for dtype in (U8, I32):
            yield case("ArgMax", values(*shape, dtype=dtype), axis=axis)
    for dtype in (F16, F64):
        yield case("Softmax", values(256, 1024, dtype=dtype))
    yield case("LogCumSumExp", values(64, 100), axis=1)


def norms() -> Iterator[Case]:
    for rows, width in [(1, 768), (60000, 4), (8000, 32), (3136, 96), (384, 768), (2, 100000)]:
        x, gain = values(rows, width), const(values(width))
        yield case("LayerNormalization", x, gain, gain)
        yield case("RMSNormalization", x, gain)
    half = const(values(768, dtype=F16))
    yield case("LayerNormalization", values(384, 768, dtype=F16), half, half)
    for shape in [(1, 16, 8, 8), (1, 3, 256, 256), (1, 64, 64, 64), (2, 512, 7, 7), (1, 128, 2000)]:
        x, gain = values(*shape), const(positive(shape[1]))
        yield case("BatchNormalization", x, gain, gain, gain, gain)
        yield case("InstanceNormalization", x, gain, gain)
        yield case("GroupNormalization", x, gain, gain, num_groups=max(shape[1] // 8, 1))
    yield case("BatchNormalization", values(512, 256), *[const(positive(256))] * 4)
    yield case("MeanVarianceNormalization", values(4, 16, 64, 64))
    for shape in [(1, 96, 55, 55), (1, 256, 13, 13)]:
        yield case("LRN", values(*shape), size=5)
    for name in ("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"):
        yield case(name, values(256, 1000), indices(1000, 256))
        yield case(name, values(1, 19, 128, 128), indices(19, 1, 128, 128))


def searches() -> Iterator[Case]:
    tops = [((1, 1000), 1, 5), ((1, 150000), 1, 40), ((1, 27000), 1, 300), ((1, 8400), 1, 8400)]
    tops += [((4000, 8), 1, 2), ((512, 512), 1, 1), ((512, 512), 1, 16), ((100, 2000), 0, 3)]
    for shape, axis, count in tops:
        yield case("TopK", values(*shape), [count], axis=axis, outputs="y places")
    yield case("TopK", values(64, 2000, dtype=I64), [10], outputs="y places")
    for data in (indices(50, 500), indices(40000, 30000), indices(100, 100000), values(20000)):
        yield case("Unique", data)
        yield case("Unique", data, sorted=0, outputs="y firsts places counts")
    rare = Data((300, 800), BOOL, lambda random, size: random.random(size) < 0.01)
    for data in (values(500, dtype=BOOL), rare, values(200000, dtype=BOOL), values(4, 50, 500)):
        yield case("NonZero", data)
    yield case("Compress", values(200000), values(200000, dtype=BOOL))
    yield case("Compress", values(8400, 84), values(8400, dtype=BOOL), axis=0)


def cases() -> Iterator[Case]:
    for group in (reductions, scans, norms, searches):
        yield from group()

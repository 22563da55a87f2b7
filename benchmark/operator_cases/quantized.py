"""Conversions to and from integers, and the operators that work on them."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np
from onnx import helper

from operator_cases.case import (
    F32,
    I8,
    I32,
    I64,
    U8,
    Case,
    Data,
    Shape,
    case,
    channels_last,
    const,
    given,
    uniform,
    values,
)

SCALE, ZERO = F32(0.05), U8(120)
OUTPUT = (F32(0.5), U8(128))
WEIGHT = (F32(0.002), I8(0))


def codes(*shape: int) -> Data:
    return uniform(0, 256, *shape, dtype=U8)


def signed(*shape: int) -> Data:
    return const(uniform(-100, 100, *shape, dtype=I8))


def rounded(original: Case) -> Case:
    """Two runtimes may round a few results to neighbouring codes."""
    return replace(original, tolerance=0.01)


def conversions() -> Iterator[Case]:
    for shape in [(4, 250), (1, 48, 80, 80)]:
        yield case("QuantizeLinear", values(*shape), SCALE, ZERO)
        yield case("DequantizeLinear", codes(*shape), SCALE, ZERO)
        yield case("DynamicQuantizeLinear", values(*shape), outputs="y scale zero")
    yield case("DequantizeLinear", values(600, 512, dtype=I32), SCALE)
    yield case("QuantizeLinear", values(600, 512), SCALE, np.int16(0))
    for shape, axis in [((600, 512), 0), ((600, 512), 1), ((1, 3, 300, 300), 1), ((90000, 3), 1)]:
        scales, zeros = const(uniform(0.01, 0.1, shape[axis])), const(codes(shape[axis]))
        yield case("QuantizeLinear", values(*shape), scales, zeros, axis=axis)
        yield case("DequantizeLinear", codes(*shape), scales, zeros, axis=axis)
    for axis, blocks in [(0, (16, 512)), (1, (512, 16))]:
        ranges = const(uniform(0.01, 0.1, *blocks)), const(codes(*blocks))
        yield case("QuantizeLinear", values(512, 512), *ranges, axis=axis, block_size=32)
        yield case("DequantizeLinear", codes(512, 512), *ranges, axis=axis, block_size=32)
    yield case("Pack", uniform(0, 16, 256, 1024, dtype=U8), bits=4)
    yield case("Unpack", codes(256, 512), I64(1024), bits=4)
    blocks_of_32 = uniform(0, 60, 256 * 32 * 18, dtype=U8)
    yield case("DequantizePacked", blocks_of_32, shape=[256, 1024], format="gguf:q4_0")


def products() -> Iterator[Case]:
    for rows, depth, columns in [(8, 16, 8), (1, 1024, 1000), (128, 384, 384), (2000, 256, 2)]:
        x, w = codes(rows, depth), signed(depth, columns)
        yield case("MatMulInteger", x, w, ZERO)
        yield case("MatMulInteger", x, codes(depth, columns), ZERO, ZERO)
        # Without VNNI, no setting keeps ONNX Runtime's sums of larger weights from saturating here.
        small = const(uniform(-64, 64, depth, columns, dtype=I8))
        yield rounded(case("QLinearMatMul", x, SCALE, ZERO, small, *WEIGHT, *OUTPUT))
        yield rounded(case("com.microsoft.QGemm", x, SCALE, ZERO, w, *WEIGHT, None, *OUTPUT))
    yield case("MatMulInteger", codes(8, 100, 64), codes(8, 64, 100))
    yield case("MatMulInteger", codes(8, 96, 64), codes(8, 64, 96), given(ZERO), given(ZERO))
    for rows, bits, level in product((1, 64), (4, 8), (0, 4)):
        blocks, scales = const(codes(1024, 32, 4 * bits)), const(uniform(0.01, 0.1, 1024 * 32))
        sizes = {"K": 1024, "N": 1024, "bits": bits, "block_size": 32, "accuracy_level": level}
        x = values(rows, 1024)
        yield rounded(case("com.microsoft.MatMulNBits", x, blocks, scales, **sizes))


def convolutions() -> Iterator[Case]:
    layers: list[tuple[Shape, Shape]] = [
        ((1, 8, 8, 8), (8, 8, 3, 3)),
        ((1, 3, 112, 112), (32, 3, 3, 3)),
        ((1, 64, 40, 40), (64, 64, 3, 3)),
        ((16, 32, 10, 10), (32, 32, 3, 3)),
        ((1, 96, 28, 28), (192, 96, 1, 1)),
        ((1, 32, 64, 64), (1, 32, 3, 3)),
        ((1, 64, 28, 28), (64, 4, 3, 3)),
        ((1, 3, 128, 128), (3, 1, 3, 3)),
        ((1, 40, 56, 56), (40, 1, 5, 5)),
        ((1, 384, 14, 14), (384, 1, 3, 3)),
        ((1, 128, 1000), (128, 128, 7)),
    ]
    for shape, bank in layers:
        x, w = codes(*shape), signed(*bank)
        window = {"group": shape[1] // bank[1], "pads": [size // 2 for size in bank[2:]] * 2}
        yield case("ConvInteger", x, w, ZERO, **window)
        layer = rounded(case("QLinearConv", x, SCALE, ZERO, w, *WEIGHT, *OUTPUT, **window))
        yield layer
        yield channels_last(layer)


def on_codes() -> Iterator[Case]:
    for shape in [(1, 16, 8, 8), (1, 48, 80, 80)]:
        x = (codes(*shape), SCALE, ZERO)
        channels = (codes(shape[1], 1, 1), SCALE, ZERO)
        pool = {"kernel_shape": [3, 3], "strides": [2, 2]}
        softmax = case("com.microsoft.QLinearSoftmax", *x, F32(1 / 256), U8(0), axis=-1)
        softmax.nodes[0].attribute.append(helper.make_attribute("opset", 13))
        for each in (
            case("com.microsoft.QLinearAdd", *x, *x, *OUTPUT),
            case("com.microsoft.QLinearMul", *x, *x, *OUTPUT),
            case("com.microsoft.QLinearMul", *x, *channels, *OUTPUT),
            case("com.microsoft.QLinearAveragePool", *x, *OUTPUT, **pool),
            case("com.microsoft.QLinearGlobalAveragePool", *x, *OUTPUT),
            case("com.microsoft.QLinearConcat", *OUTPUT, *x, *x, axis=1),
            case("com.microsoft.QLinearLeakyRelu", *x, *OUTPUT, alpha=0.1),
            case("com.microsoft.QLinearSigmoid", *x, F32(1 / 256), U8(0)),
            softmax,
        ):
            yield rounded(each)


def cases() -> Iterator[Case]:
    for group in (conversions, products, convolutions, on_codes):
        yield from group()

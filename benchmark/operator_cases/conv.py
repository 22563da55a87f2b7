"""Convolutions of every rank: dense, grouped, depthwise, transposed and deformable."""

from collections.abc import Iterator
from itertools import product

from operator_cases.case import F16, Case, Shape, case, channels_last, const, values, weights


def conv(
    shape: Shape, filters: int, kernel: Shape, stride: int = 1, dilation: int = 1, group: int = 1
) -> Case:
    """With a bias, and padded to keep its size."""
    rank = len(kernel)
    attributes = {
        "pads": [dilation * (size // 2) for size in kernel] * 2,
        "strides": [stride] * rank if stride > 1 else None,
        "dilations": [dilation] * rank if dilation > 1 else None,
        "group": group if group > 1 else None,
    }
    filter_bank, bias = weights(filters, shape[1] // group, *kernel), const(values(filters))
    return case("Conv", values(*shape), filter_bank, bias, **attributes)


def depthwise(shape: Shape, kernel: Shape, stride: int = 1, dilation: int = 1) -> Case:
    return conv(shape, shape[1], kernel, stride, dilation, group=shape[1])


def transposed(shape: Shape, filters: int, size: int, stride: int, group: int = 1) -> Case:
    rank = len(shape) - 2
    filter_bank = weights(shape[1], filters // group, *[size] * rank)
    attributes = {"strides": [stride] * rank, "pads": [(size - stride) // 2] * 2 * rank}
    return case("ConvTranspose", values(*shape), filter_bank, group=group, **attributes)


def dense() -> Iterator[Case]:
    images = [conv((1, 8, 8, 8), 8, (3, 3)), conv((1, 3, 224, 224), 32, (3, 3), stride=2)]
    images += [conv((1, 3, 224, 224), 64, (7, 7), stride=2), conv((1, 64, 40, 40), 64, (3, 3))]
    images += [conv((1, 96, 28, 28), 192, (1, 1)), conv((1, 128, 28, 28), 128, (3, 3), group=32)]
    for few in (1, 2, 3):
        images += [conv((1, few, 128, 128), 16, (3, 3)), conv((1, 16, 128, 128), few, (3, 3))]
        images += [conv((1, few, 200, 200), few, (5, 5)), conv((1, 32, 100, 100), few, (1, 1))]
    for each in images:
        yield each
        yield channels_last(each)
    yield conv((1, 256, 7, 7), 256, (3, 3))
    yield conv((16, 32, 10, 10), 32, (3, 3))
    yield conv((1, 64, 40, 40), 128, (3, 3), stride=2)
    yield conv((1, 32, 40, 40), 32, (5, 5))
    yield conv((1, 128, 17, 17), 128, (7, 1))
    yield conv((1, 64, 40, 40), 64, (3, 3), group=2)
    for dilation in (2, 6, 18):
        yield conv((1, 96, 33, 33), 96, (3, 3), dilation=dilation)
    yield conv((1, 1, 16000), 64, (10,), stride=5)
    yield case("Conv", values(1, 1, 16000), weights(512, 1, 10), strides=[5])
    yield conv((1, 256, 14, 14), 1024, (1, 1))
    yield conv((1, 384, 28, 28), 384, (1, 1))
    yield conv((1, 16, 96, 96), 16, (4, 4), stride=2)
    yield conv((1, 256, 1500), 256, (7,))
    yield conv((1, 2, 20000), 2, (31,))
    yield conv((1, 48, 10000), 1, (7,))
    yield conv((1, 128, 8), 128, (3,))
    yield conv((1, 192, 500), 192, (1,))
    yield conv((1, 192, 800), 192, (3,), stride=2)
    for size, dilation in [(3, 1), (5, 1), (7, 5), (11, 3)]:
        yield conv((1, 64, 2000), 64, (size,), dilation=dilation)
    yield conv((1, 1, 24, 48, 48), 8, (3, 3, 3))
    yield conv((1, 24, 8, 20, 20), 24, (3, 3, 3))
    yield conv((1, 64, 8, 14, 14), 64, (3, 1, 1))
    yield case("Conv", values(1, 48, 24, 24), values(48, 48, 3, 3))
    yield case("Conv", values(1, 32, 40, 40, dtype=F16), weights(32, 32, 3, 3, dtype=F16))


def per_channel() -> Iterator[Case]:
    shapes = [
        (1, 1, 256, 256),
        (1, 2, 200, 200),
        (1, 3, 200, 200),
        (1, 24, 56, 56),
        (1, 384, 14, 14),
    ]
    for shape, (size, stride) in product(shapes, [(3, 1), (3, 2), (7, 1)]):
        yield depthwise(shape, (size, size), stride)
        yield channels_last(depthwise(shape, (size, size), stride))
    yield depthwise((1, 16, 7, 7), (3, 3))
    yield depthwise((1, 32, 32, 32), (21, 21))
    yield depthwise((1, 192, 33, 33), (3, 3), dilation=4)
    yield depthwise((1, 32, 8, 28, 28), (3, 3, 3))
    for size in (3, 15):
        yield depthwise((1, 256, 400), (size,))
    yield conv((1, 16, 64, 64), 48, (3, 3), group=16)
    yield case("Conv", values(1, 64, 31, 31), values(64, 1, 7, 7), group=64)


def cases() -> Iterator[Case]:
    yield from dense()
    yield from per_channel()
    for each in (
        transposed((1, 8, 8, 8), 8, 2, 2),
        transposed((1, 96, 24, 24), 48, 2, 2),
        transposed((1, 64, 20, 20), 64, 4, 2),
        transposed((1, 32, 40, 40), 32, 3, 1),
        transposed((1, 16, 100, 100), 1, 2, 2),
        transposed((1, 32, 64, 64), 3, 4, 2),
        transposed((1, 2, 100, 100), 2, 4, 2),
        transposed((1, 64, 32, 32), 64, 4, 2, group=4),
        transposed((1, 48, 40, 40), 48, 4, 2, group=48),
        transposed((1, 19, 16, 16), 19, 16, 8, group=19),
    ):
        yield each
        yield channels_last(each)
    yield transposed((1, 128, 300), 64, 12, 6)
    yield transposed((1, 256, 16, 16), 128, 2, 2)
    yield case("ConvTranspose", values(16, 100, 1, 1), weights(100, 256, 4, 4))
    yield transposed((16, 256, 4, 4), 128, 4, 2)
    yield transposed((1, 256, 500), 1, 64, 32)
    yield transposed((1, 512, 2000), 1, 16, 8)
    yield transposed((1, 22, 3000), 1, 20, 5)
    yield transposed((1, 256, 200), 256, 3, 2, group=256)
    yield transposed((1, 32, 8, 12, 12), 16, 2, 2)
    yield case("Col2Im", values(1, 16 * 9, 1600), [40, 40], [3, 3], pads=[1] * 4)
    yield case("Col2Im", values(1, 3 * 256, 196), [224, 224], [16, 16], strides=[16, 16])
    for channels in (3, 48):
        operands = values(1, channels, 32, 32), weights(32, channels, 3, 3), values(1, 18, 32, 32)
        yield case("DeformConv", *operands, pads=[1] * 4)

"""The cases of the differential run: a layer or a few functions each, with seeded inputs."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

# A batch, a height and a width. The first is the one that is exported.
SIZES = [(2, 9, 12), (3, 7, 13), (1, 16, 5), (1, 1, 1), (0, 9, 12)]
CHANNELS = 8
NEWEST_TORCHSCRIPT_OPSET = 20


def normal(*shape: int, seed: int = 0) -> Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def integers(low: int, high: int, *shape: int, seed: int = 1) -> Tensor:
    return torch.randint(low, high, shape, generator=torch.Generator().manual_seed(seed))


def image(n: int, h: int, w: int) -> tuple[Tensor]:
    return (normal(n, CHANNELS, h, w),)


def signal(n: int, _: int, w: int) -> tuple[Tensor]:
    return (normal(n, CHANNELS, w),)


def volume(n: int, h: int, w: int) -> tuple[Tensor]:
    return (normal(n, CHANNELS, 5, h, w),)


def tokens(n: int, h: int, _: int) -> tuple[Tensor]:
    return (normal(n, h, CHANNELS),)


def pair(n: int, h: int, w: int) -> tuple[Tensor, Tensor]:
    return 3 * normal(n, h, w), normal(n, h, w, seed=1)


def integer_pair(n: int, h: int, w: int) -> tuple[Tensor, Tensor]:
    divisors = integers(-5, 5, n, h, w, seed=2)
    return integers(-50, 50, n, h, w), divisors + (divisors >= 0)


def indexed(n: int, h: int, w: int) -> tuple[Tensor, Tensor]:
    return normal(n, h, w), integers(0, w, n, h, 3)


def image_and_grid(n: int, h: int, w: int) -> tuple[Tensor, Tensor]:
    return *image(n, h, w), normal(n, w, 4, 2, seed=1)


def left_padded(n: int, h: int, w: int) -> tuple[Tensor, Tensor]:
    """Tokens, and which of them are real."""
    return *tokens(n, h, w), torch.arange(h) >= (2 * torch.arange(n)[:, None] + 1) % h


class Wrapper(nn.Module):
    def __init__(self, function: Callable[..., Any], layer: nn.Module | None) -> None:
        super().__init__()
        self.function, self.layer = function, layer

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        result = (
            self.function(*inputs) if self.layer is None else self.function(self.layer, *inputs)
        )
        return (result,) if isinstance(result, Tensor) else tuple(result)


@dataclass
class Case:
    """With a layer, `forward` takes that first."""

    name: str
    forward: Callable[..., Any]
    inputs: Callable[[int, int, int], tuple[Tensor, ...]] = image
    layer: nn.Module | None = None
    sizes: Sequence[tuple[int, int, int]] = tuple(SIZES)
    opset: int = NEWEST_TORCHSCRIPT_OPSET

    # Off where PyTorch makes NaN of an extreme value that it weighs by 0, and Linnet leaves it out.
    extremes: bool = True

    @property
    def is_old(self) -> bool:
        return self.opset < NEWEST_TORCHSCRIPT_OPSET

    @property
    def takes_extremes(self) -> bool:
        return self.extremes and self.inputs(*self.sizes[0])[0].is_floating_point()

    @functools.cached_property
    def module(self) -> nn.Module:
        """Weights are seeded here, so that they do not depend on which other cases there are."""
        module = Wrapper(self.forward, self.layer).eval()
        for seed, (name, weight) in enumerate(module.state_dict().items()):
            if weight.is_floating_point():
                values = 0.3 * normal(*weight.shape, seed=seed)
                weight.copy_(values.abs() + 0.5 if name.endswith("running_var") else values)
        return module


def layers(inputs: Callable[..., Any], *modules: nn.Module, **options: Any) -> Iterator[Case]:
    for module in modules:
        yield Case(
            " ".join(repr(module).split()), lambda layer, x: layer(x), inputs, module, **options
        )


def resized(x: Tensor, options: dict[str, Any]) -> list[Tensor]:
    scales = (1 / 3, 0.5, 0.7, 1.1, 1.5, 2.1, 7 / 3)
    return [F.interpolate(x, scale_factor=scale, **options) for scale in scales] + [
        F.interpolate(x, size=size, **options) for size in (1, 7, 46)[: 1 + 2 * (x.dim() < 5)]
    ]


def resizing() -> Iterator[Case]:
    sizes = [(2, 9, 12), (1, 7, 14), (1, 30, 90), (1, 3, 49), (0, 9, 12)]
    for inputs, smooth in ((signal, "linear"), (image, "bilinear"), (volume, "trilinear")):
        choices: list[dict[str, Any]] = [{"mode": "nearest"}, {"mode": "nearest-exact"}]
        for mode in (smooth, "bicubic") if inputs is image else (smooth,):
            choices += [{"mode": mode}, {"mode": mode, "align_corners": True}]
            choices += [{"mode": mode, "antialias": True}] if inputs is image else []
        choices += [{"mode": smooth, "recompute_scale_factor": True}] if inputs is signal else []
        for options in choices:
            name = f"interpolate {inputs.__name__} {options}"
            used = sizes[:2] if inputs is volume else sizes
            yield Case(
                name,
                lambda x, options=options: resized(x, options),
                inputs,
                sizes=used,
                extremes="nearest" in options["mode"],
            )
    for opset in (9, 10, 11):
        yield Case(
            f"interpolate at opset {opset}",
            lambda x: [F.interpolate(x, size=(63, 131)), F.interpolate(x, scale_factor=7 / 3)],
            sizes=sizes[2:3],
            opset=opset,
        )
    yield Case(
        "interpolate area", lambda x: F.interpolate(x, size=(3, 4), mode="area"), sizes=SIZES[:1]
    )
    for mode in ("bilinear", "nearest", "bicubic"):
        yield Case(
            f"grid_sample {mode}",
            lambda x, grid, mode=mode: [
                F.grid_sample(x, grid, mode, padding, corners)
                for padding in ("zeros", "border", "reflection")
                for corners in (False, True)
            ],
            image_and_grid,
            extremes=mode != "bicubic",
        )
    yield Case(
        "affine_grid", lambda x: F.affine_grid(x[:, :2, 0, :3], [x.shape[0], 1, 5, 4], False)
    )


def unpooled(x: Tensor, *window: int) -> Tensor:
    return F.max_unpool2d(*F.max_pool2d(x, *window, return_indices=True), *window, x.shape[2:])


def windows() -> Iterator[Case]:
    c = CHANNELS
    yield from layers(
        image,
        nn.Conv2d(c, 16, 3, padding=1),
        nn.Conv2d(c, 6, (3, 2), (2, 3), (0, 2), (2, 1), groups=2),
        nn.Conv2d(c, c, 4, padding="same", dilation=3, groups=c),
        nn.Conv2d(c, 3, 3, padding=1, padding_mode="circular"),
        nn.ConvTranspose2d(c, 4, 3, 2, 1, 1),
        nn.ConvTranspose2d(c, 6, (2, 3), (3, 1), (0, 2), (2, 0), groups=2, dilation=2),
        nn.Sequential(
            nn.ZeroPad2d((0, 1, 0, 1)), nn.Conv2d(c, c, 3, 2), nn.BatchNorm2d(c), nn.ReLU6()
        ),
        nn.Sequential(nn.Conv2d(c, c, 1), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(c, 4, 1)),
        nn.MaxPool2d(3, 2, 1, ceil_mode=True),
        nn.MaxPool2d(2, 3, 1, dilation=2, ceil_mode=True),
        nn.MaxPool2d(3, 2, 1, return_indices=True),
        nn.AvgPool2d(3, 2, 1, ceil_mode=True),
        nn.AvgPool2d((2, 3), 3, 1, ceil_mode=True, count_include_pad=False),
        nn.LPPool2d(2, 2, 2),
        nn.AdaptiveAvgPool2d(1),
        nn.AdaptiveMaxPool2d(1),
        nn.ReplicationPad2d((2, 0, 1, 3)),
        nn.ConstantPad2d((-1, 2, 1, -2), 1.5),
        nn.CircularPad2d((1, 2, 0, 3)),
        nn.PixelShuffle(2),
        nn.ChannelShuffle(2),
        nn.Unfold(3, 2, 1, 2),
    )
    # ONNX allows a reflection that is wider than its input, and PyTorch does not.
    yield from layers(
        image,
        nn.Conv2d(c, 3, 3, padding=2, padding_mode="reflect"),
        nn.ReflectionPad2d((1, 2, 3, 0)),
        sizes=SIZES[:3],
    )
    yield from layers(
        signal,
        nn.Conv1d(c, 5, 3, 2, 4, 3),
        nn.ConvTranspose1d(c, 3, 5, 3, 2, 1),
        nn.MaxPool1d(3, 2, ceil_mode=True),
        nn.AvgPool1d(4, 3, 2, ceil_mode=True),
    )
    yield from layers(
        volume,
        nn.Conv3d(c, 4, 3, 2, 1),
        nn.ConvTranspose3d(c, 2, 2, 2),
        nn.MaxPool3d(2, ceil_mode=True),
        nn.AvgPool3d(3, 2, 1, ceil_mode=True),
    )
    yield Case(
        "adaptive pools",
        lambda x: [F.adaptive_avg_pool2d(x, (3, 4)), F.adaptive_avg_pool2d(x, 5)],
        sizes=SIZES[:1],
    )
    yield Case("max_unpool2d", lambda x: [unpooled(x, 2, 2, 0), unpooled(x, 3, 2, 1)])
    yield Case("fold", lambda x: F.fold(F.unfold(x, 2, stride=2), x.shape[2:], 2, stride=2))


def attend(x: Tensor, real: Tensor) -> Tensor:
    heads = x.unflatten(2, (2, CHANNELS // 2)).transpose(1, 2)
    order = torch.arange(x.shape[1])
    mask = real[:, None, None] & (order <= order[:, None])
    return F.scaled_dot_product_attention(heads, heads, heads, mask)


def attend_by_hand(x: Tensor, real: Tensor) -> Tensor:
    scores = (x @ x.transpose(1, 2) / 3).masked_fill(~real[:, None], torch.finfo(x.dtype).min)
    return scores.softmax(-1) @ x


def norms_and_sequences() -> Iterator[Case]:
    c = CHANNELS
    yield from layers(
        image,
        nn.BatchNorm2d(c),
        nn.GroupNorm(2, c),
        nn.InstanceNorm2d(c, affine=True),
        nn.PReLU(c),
    )
    # Its export has a Reshape with both 0 and -1 for an empty batch, which ONNX forbids.
    yield from layers(image, nn.LocalResponseNorm(3, 0.5), sizes=SIZES[:-1])
    yield from layers(tokens, nn.LayerNorm(c), nn.RMSNorm(c), nn.Linear(c, 5), nn.GLU())
    for recurrent in (
        nn.LSTM(c, 5, 2, batch_first=True, bidirectional=True),
        nn.GRU(c, 5, batch_first=True, bidirectional=True),
        nn.RNN(c, 5, nonlinearity="relu", batch_first=True),
    ):
        yield Case(repr(recurrent), lambda layer, x: layer(x)[0], tokens, recurrent)
    yield Case("normalize", lambda x: [F.normalize(x), F.normalize(x, 1, -1)])
    yield Case("left-padded attention", attend, left_padded, extremes=False)
    yield Case("left-padded attention by hand", attend_by_hand, left_padded)
    yield Case(
        "causal attention", lambda x: F.scaled_dot_product_attention(x, x, x, is_causal=True)
    )
    yield Case(
        "padded MultiheadAttention",
        lambda layer, x, real: layer(x, x, x, key_padding_mask=~real)[0],
        left_padded,
        nn.MultiheadAttention(c, 2, batch_first=True),
        extremes=False,  # Scores overflow, in more rows or fewer by when they are scaled.
    )
    yield Case("Embedding", lambda layer, i, _: layer(i.abs()), integer_pair, nn.Embedding(51, 3))


def each_of(module: Any, names: str, inputs: Callable[..., Any], count: int) -> Iterator[Case]:
    for name in names.split():
        function = getattr(module, name)
        yield Case(f"{name} of {inputs.__name__}", lambda *x, f=function: f(*x[:count]), inputs)


def elementwise() -> Iterator[Case]:
    activations = (
        "relu relu6 elu selu celu silu mish softplus softsign hardtanh hardswish hardsigmoid "
        "leaky_relu logsigmoid tanhshrink softshrink hardshrink"
    )
    yield from each_of(F, activations, pair, 1)
    # PyTorch makes NaN of infinities, and Linnet gives the limits.
    yield Case(
        "gelu", lambda x, _: [F.gelu(x), F.gelu(x, approximate="tanh")], pair, extremes=False
    )
    functions = (
        "sigmoid tanh exp expm1 log log1p sqrt rsqrt reciprocal erf sin tan atan asinh sign round "
        "trunc frac nan_to_num isfinite logit"
    )
    yield from each_of(torch, functions, pair, 1)
    binary = "remainder fmod floor_divide maximum minimum true_divide"
    yield from each_of(torch, f"{binary} pow atan2 logaddexp", pair, 2)
    yield from each_of(torch, f"{binary} bitwise_and bitwise_xor", integer_pair, 2)
    for inputs in (pair, integer_pair):
        yield Case(
            f"truncating division of {inputs.__name__}",
            lambda x, y: torch.div(x, y, rounding_mode="trunc"),
            inputs,
        )
    yield Case("powers", lambda x, _: [x**2, x**3, x**-1, x**0.5, x**0, 2**x], pair)
    yield Case("integer powers", lambda x, y: [x**2, x ** y.abs(), x << 2, x >> 1], integer_pair)
    yield Case("clamp", lambda x, y: [x.clamp(-1, 2), x.clamp(min=y), x.clamp(2, 1)], pair)
    yield Case("where", lambda x, y: [torch.where(x > y, x, 0), x <= y, x != y], pair)
    yield Case("float casts", lambda x, _: [x.half(), x.double(), x.bool()], pair)
    yield Case(
        "casts to integers",
        lambda x, _: [x.nan_to_num().clamp(-99, 99).to(t) for t in (torch.int8, torch.int64)],
        pair,
    )
    yield Case(
        "narrowing",
        lambda x, _: [(x * 99).to(t) for t in (torch.int8, torch.uint8, torch.bool)],
        integer_pair,
    )


def reductions() -> Iterator[Case]:
    names = "sum mean prod amax amin argmax argmin logsumexp var std cumsum softmax log_softmax"
    for name in names.split():
        function = getattr(torch, name)
        yield Case(name, lambda x, _, f=function: [f(x, 1), f(x, -1)], pair)
    yield Case("whole reductions", lambda x, _: [x.sum(), x.mean(), x.norm(), (x > 0).any()], pair)
    yield Case("max and min", lambda x, _: [*x.max(1), *x.min(-1)], pair)
    yield Case(
        "integer reductions",
        lambda x, _: [x.sum(1), x.amax(2), x.cumsum(1), x.argmax(2), (x > 0).all(1)],
        integer_pair,
    )
    yield Case(
        "vector_norm",
        lambda x, _: [torch.linalg.vector_norm(x, p, 1) for p in (1, 2, 3, torch.inf)],
        pair,
    )
    yield Case("sort", lambda x, _: [*x.sort(1), *x.sort(-1, descending=True)], pair)
    yield Case("topk", lambda x, _: [*x.topk(3), *x.topk(2, 1, largest=False)], pair)
    yield Case(
        "products", lambda x, y: [x @ y.transpose(1, 2), torch.einsum("bij,bik->kj", x, y)], pair
    )
    yield Case(
        "cross_entropy",
        lambda x, i: F.cross_entropy(x.transpose(1, 2), i[..., 0], ignore_index=1),
        indexed,
    )


def assigned(x: Tensor, y: Tensor) -> Tensor:
    x = x.clone()
    x[:, 1::2, -2:] = y[:, 1::2, :2]
    return x


def movement() -> Iterator[Case]:
    yield Case("slices", lambda x: [x[:, 1:-1, ::2, -3:], x[..., 8:99], x[:, :, 5:2], x[:, -1, 0]])
    yield Case("assignment to a slice", assigned, pair)
    yield Case(
        "gather",
        lambda x, i: [x.gather(2, i), x[:, :, i[0, 0]], x.index_select(2, i[0, 0])],
        indexed,
    )
    yield Case(
        "scatter", lambda x, i: [x.scatter(2, i, 2.0), x.scatter_add(2, i, i.float())], indexed
    )
    yield Case(
        "scatter_reduce",
        lambda x, i: [x.scatter_reduce(2, i, i.float(), r) for r in ("amax", "amin", "prod")],
        indexed,
    )
    yield Case("masks", lambda x, y: [x[y > 0], (y > 1).nonzero(), x.masked_fill(y > 0, 2)], pair)
    yield Case("one_hot", lambda x, _: F.one_hot(x.abs(), 51), integer_pair)
    yield Case("flip and roll", lambda x: [x.flip(1, 3), x.roll((1, -2), (1, 3))])
    yield Case("triangles", lambda x: [x.tril(-1), x.triu(2)])
    yield Case(
        "repeats",
        lambda x: [x.repeat(1, 2, 1, 3), x.repeat_interleave(2, 2), x[:, :1].expand_as(x)],
    )
    yield Case(
        "pieces",
        lambda x: [*x.chunk(3, 1), torch.stack(x.split(4, 1), 2), torch.cat([x, x[..., :0]], 3)],
    )
    yield Case("flatten", lambda x: [x.flatten(1), x.flatten(2).transpose(1, 2).flatten(0, 1)])
    yield Case("view with -1", lambda x: x.view(x.shape[0], -1))
    yield Case("view that may not fit", lambda x: x.reshape(x.shape[0], -1, 3, x.shape[2]).sum(2))
    yield Case(
        "arithmetic on sizes",
        lambda x: x[..., : (x.shape[3] - 7) // 2] + torch.arange(x.shape[2])[:, None],
    )


def unpooled_along(rank: int, x: Tensor) -> Tensor:
    pool, unpool = getattr(F, f"max_pool{rank}d"), getattr(F, f"max_unpool{rank}d")
    return unpool(*pool(x, 2, return_indices=True), 2, output_size=x.shape[2:])


def quantized_resize(x: Tensor, mode: str) -> Tensor:
    def rounded(y: Tensor) -> Tensor:
        return torch.fake_quantize_per_tensor_affine(y, 1 / 32, 128, 0, 255)

    return rounded(F.interpolate(rounded(x), scale_factor=(1 / 3, 7 / 3), mode=mode))


def blocks() -> Iterator[Case]:
    c = CHANNELS
    yield Case("max_unpool1d", lambda x: unpooled_along(1, x), signal, sizes=SIZES[:3])
    yield Case("max_unpool3d", lambda x: unpooled_along(3, x), volume, sizes=SIZES[:3])
    yield Case("quantised interpolate", lambda x: quantized_resize(x, "nearest"), extremes=False)
    yield Case(
        "interpolate float64",
        lambda x: F.interpolate(x.double(), scale_factor=1.5, mode="bilinear"),
        extremes=False,
    )
    yield Case("pyramid", lambda x: x + F.interpolate(F.avg_pool2d(x, 2), size=x.shape[2:]))
    yield Case(
        "pyramid that may not fit", lambda x: x + F.interpolate(x[..., ::3, ::3], scale_factor=3)
    )
    yield Case(
        "squeeze and excitation",
        lambda layer, x: x * layer(x.mean((2, 3), True)).sigmoid(),
        layer=nn.Conv2d(c, c, 1),
    )
    yield Case(
        "convolution of halves",
        lambda layer, x: layer(x[:, :3].neg().split(6, 3)[1]),
        layer=nn.Conv2d(3, 4, 3),
        sizes=SIZES[:1],
    )
    yield Case("last token", lambda layer, x: layer(x).relu()[:, -1], tokens, nn.Linear(c, c))
    yield Case(
        "TransformerEncoderLayer",
        lambda layer, x, real: layer(x, src_key_padding_mask=~real),
        left_padded,
        nn.TransformerEncoderLayer(c, 2, 16, batch_first=True, norm_first=True),
        SIZES[:1],
        extremes=False,
    )
    yield from layers(image, nn.PixelUnshuffle(3), nn.Softmax2d(), nn.Threshold(0.2, 5.0))
    yield Case("cosine_similarity", lambda x, y: F.cosine_similarity(x, y, -1), pair)
    yield Case("cdist", lambda x, y: torch.cdist(x, y), pair, extremes=False)
    yield Case(
        "baddbmm",
        lambda x, y: torch.baddbmm(x[..., :1], x, y.transpose(1, 2), beta=2, alpha=0.5),
        pair,
    )
    yield Case("diagonal", lambda x, _: x.diagonal(1, 1, 2), pair)
    yield Case("unfold", lambda x, _: x.unfold(2, 3, 2), pair, sizes=SIZES[:1])
    yield Case(
        "index_put",
        lambda x, i: x.index_put((i[:, 0, 0] % 1, i[:, 0, 1] % 1), x[:, 0], accumulate=True),
        indexed,
    )
    yield Case("masked_scatter", lambda x, y: x.masked_scatter(y > 0, y), pair)
    yield Case(
        "unique",
        lambda x, _: torch.unique(x, return_inverse=True, return_counts=True),
        integer_pair,
    )
    yield Case("rfft", lambda x, _: torch.view_as_real(torch.fft.rfft(x)), pair, extremes=False)
    yield Case(
        "stft",
        lambda x: torch.stft(
            x.flatten(1), 16, 5, window=torch.hann_window(16), return_complex=False
        ),
        sizes=SIZES[:3],
        extremes=False,
    )
    yield Case(
        "ranges",
        lambda x: [
            torch.arange(0.5, x.shape[3], 0.7),
            torch.linspace(-1, 1, x.shape[2]),
            torch.eye(x.shape[2]),
        ],
    )


def cases() -> Iterator[Case]:
    for group in (
        resizing,
        windows,
        norms_and_sequences,
        elementwise,
        reductions,
        movement,
        blocks,
    ):
        yield from group()

"""Standard architectures with seeded weights: they show speed and agreement, not accuracy."""

import warnings
from pathlib import Path

import torch
import torchvision
import transformers
from torch import nn

from comparison import samples

Inputs = dict[str, torch.Tensor]


class Positional(nn.Module):
    """Gives a Transformers model positional inputs and one output, as the exporter wants."""

    def __init__(self, model: nn.Module, names: list[str]) -> None:
        super().__init__()
        self.model = model
        self.names = names

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.model(**dict(zip(self.names, inputs, strict=True)))[0]


def encoder_sizes(width: int, layers: int, heads: int) -> dict[str, object]:
    return {
        "hidden_size": width,
        "intermediate_size": 4 * width,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "attn_implementation": "eager",
    }


def build(name: str) -> tuple[nn.Module, Inputs]:
    if name == "minilm_l6":
        tokens = torch.randint(30000, (1, 128))
        inputs = {
            "input_ids": tokens,
            "attention_mask": torch.ones_like(tokens),
            "token_type_ids": torch.zeros_like(tokens),
        }
        config = transformers.BertConfig(**encoder_sizes(384, 6, 12))
        bert = transformers.BertModel(config, add_pooling_layer=False)
        return Positional(bert, list(inputs)), inputs
    inputs = {"pixel_values": torch.randn(1, 3, 224, 224)}
    if name == "vit_tiny":
        config = transformers.ViTConfig(num_labels=1000, **encoder_sizes(192, 12, 3))
        return Positional(transformers.ViTForImageClassification(config), list(inputs)), inputs
    return torchvision.models.get_model(name), inputs


@torch.no_grad()
def make_lifelike(model: nn.Module) -> None:
    """Fresh biases are zero, which a runtime could skip, and fresh norms let activations vanish."""
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):
            parameter += 0.05 * torch.randn_like(parameter)
    norms = [module for module in model.modules() if isinstance(module, nn.BatchNorm2d)]
    for norm in norms:
        norm.bias += 0.5  # With half of the units off, a deep random network magnifies rounding.
        norm.momentum = 1.0
        norm.train()
    if norms:
        model(torch.randn(4, 3, 224, 224))


def export(name: str, path: Path, dynamic_axes: dict[str, dict[int, str]] | None = None) -> None:
    warnings.simplefilter("ignore")  # The tracer warns of each shape that it fixes.
    torch.manual_seed(0)
    model, inputs = build(name)
    make_lifelike(model.eval())
    path.parent.mkdir(parents=True, exist_ok=True)
    samples.save_inputs(path, [tensor.numpy() for tensor in inputs.values()])
    unfinished = path.with_suffix(".part")
    torch.onnx.export(
        model.eval(),
        tuple(inputs.values()),
        unfinished,
        input_names=list(inputs),
        output_names=["output"],
        opset_version=17,
        dynamic_axes=dynamic_axes,
        dynamo=False,
    )
    unfinished.rename(path)

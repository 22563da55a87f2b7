"""Tiny seeded language models, and their GGUF files as llama.cpp's converter would write them.

Settings and weights have the names and the layout that `transformers` gives them.
"""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import gguf
import numpy as np

VOCABULARY = 70
LAYERS = 2
CONTEXT = 256
EPSILON = 1e-3  # Large enough that a wrong one shows.

BLOCK_FORMATS = ["Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q4_K", "Q5_K", "Q6_K"]

# The gguf package cannot quantise to these, so their blocks are random bytes but for the fp16
# scales. Each offset in a block has the scale that gives weights of about 1, around 0.
K_SCALES = {"Q4_K": {0: 1 / 240, 2: 1 / 32}, "Q5_K": {0: 1 / 496, 2: 1 / 32}, "Q6_K": {208: 7e-4}}

YARN_KEYS = {
    "original_max_position_embeddings": "original_context_length",
    "attention_factor": "yarn_attn_factor",
    "beta_fast": "yarn_beta_fast",
    "beta_slow": "yarn_beta_slow",
    "truncate": "yarn_truncate",
}


def random_matrix(random, rows, depth, form):
    """As a file stores it."""
    kind = gguf.GGMLQuantizationType[form]
    if form not in K_SCALES:
        return gguf.quantize(random.normal(0, depth**-0.5, (rows, depth)).astype(np.float32), kind)
    weights, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = random.integers(0, 256, (rows, depth // weights, size), np.uint8)
    for offset, scale in K_SCALES[form].items():
        scales = scale * depth**-0.5 * random.uniform(0.9, 1.1, (*blocks.shape[:2], 1))
        blocks[..., offset : offset + 2] = scales.astype(np.float16).view(np.uint8)
    return blocks.reshape(rows, -1)


@dataclass
class Decoder:
    architecture: str = "llama"
    form: str = "F32"
    width: int = 48
    feed_forward: int = 80
    heads: int = 4
    kv_heads: int = 2
    key_size: int = 12
    value_size: int = 12
    rotated: int | None = None  # How much of a head turns, if not all.
    base: float = 10_000.0
    scaling: dict[str, Any] = field(default_factory=dict)
    tied: bool = False
    biases: bool = False  # On all projections, where Qwen2 has them on Q, K and V.
    joins_qkv: bool = False

    @cached_property
    def stored(self):
        random = np.random.default_rng(0)
        tensors = {}

        def norm(name, size):
            tensors[f"{name}.weight"] = random.uniform(0.5, 1.5, size).astype(np.float32)

        def projection(name, rows, depth, bias=False):
            tensors[f"{name}.weight"] = random_matrix(random, rows, depth, self.form)
            if bias:
                tensors[f"{name}.bias"] = random.normal(0, 0.5, rows).astype(np.float32)

        projection("model.embed_tokens", VOCABULARY, self.width)
        for index in range(LAYERS):
            layer, attention = f"model.layers.{index}", f"model.layers.{index}.self_attn"
            norm(f"{layer}.input_layernorm", self.width)
            bias = self.biases or self.architecture == "qwen2"
            projection(f"{attention}.q_proj", self.heads * self.key_size, self.width, bias)
            projection(f"{attention}.k_proj", self.kv_heads * self.key_size, self.width, bias)
            projection(f"{attention}.v_proj", self.kv_heads * self.value_size, self.width, bias)
            projection(f"{attention}.o_proj", self.width, self.heads * self.value_size, self.biases)
            if self.architecture == "qwen3":
                norm(f"{attention}.q_norm", self.key_size)
                norm(f"{attention}.k_norm", self.key_size)
            norm(f"{layer}.post_attention_layernorm", self.width)
            projection(f"{layer}.mlp.gate_proj", self.feed_forward, self.width, self.biases)
            projection(f"{layer}.mlp.up_proj", self.feed_forward, self.width, self.biases)
            projection(f"{layer}.mlp.down_proj", self.width, self.feed_forward, self.biases)
        norm("model.norm", self.width)
        if not self.tied:
            projection("lm_head", VOCABULARY, self.width)
        return tensors

    @cached_property
    def weights(self):
        """What the stored tensors stand for, according to the gguf package."""
        kind = gguf.GGMLQuantizationType[self.form]
        return {
            name: gguf.dequantize(tensor, kind) if tensor.ndim == 2 else tensor
            for name, tensor in self.stored.items()
        }

    def unscaled_frequencies(self):
        pairs = (self.rotated or self.key_size) // 2
        return self.base ** -(np.arange(pairs) / pairs)

    def llama3_divisors(self):
        turns = self.unscaled_frequencies() / (2 * np.pi)
        turns *= self.scaling["original_max_position_embeddings"]
        bounds = [self.scaling["low_freq_factor"], self.scaling["high_freq_factor"]]
        return 1 / np.interp(turns, bounds, [1 / self.scaling["factor"], 1])

    def key_order(self):
        """Where each element of a head of Q or K in the file lies in the original."""
        order = np.arange(self.key_size)
        if self.architecture == "llama":
            rotated = self.rotated or self.key_size
            order[:rotated] = order[:rotated].reshape(2, -1).T.ravel()
        return order

    def keys(self):
        keys = {
            "block_count": LAYERS,
            "context_length": CONTEXT,
            "embedding_length": self.width,
            "feed_forward_length": self.feed_forward,
            "attention.head_count": self.heads,
            "attention.layer_norm_rms_epsilon": EPSILON,
        }
        for name, given, default in [
            ("attention.head_count_kv", self.kv_heads, self.heads),
            ("attention.key_length", self.key_size, self.width // self.heads),
            ("attention.value_length", self.value_size, self.width // self.heads),
            ("rope.dimension_count", self.rotated, None),
            ("rope.freq_base", self.base, 10_000),
        ]:
            if given != default:
                keys[name] = given
        if self.scaling.get("rope_type") in ("linear", "yarn"):
            for name, value in self.scaling.items():
                keys[f"rope.scaling.{(YARN_KEYS | {'rope_type': 'type'}).get(name, name)}"] = value
        return keys

    def tensors(self):
        names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[self.architecture.upper()], LAYERS)
        tensors = {}
        for name, tensor in self.stored.items():
            if "q_proj" in name or "k_proj" in name:
                by_head = tensor.reshape(-1, self.key_size, *tensor.shape[1:])
                tensor = by_head[:, self.key_order()].reshape(tensor.shape)
            tensors[names.get_name(name, (".weight", ".bias"))] = tensor
        if self.scaling.get("rope_type") == "llama3":
            tensors["rope_freqs.weight"] = self.llama3_divisors().astype(np.float32)
        for name in [name for name in tensors if self.joins_qkv and ".attn_q." in name]:
            parts = [tensors.pop(name.replace("attn_q", f"attn_{part}")) for part in "qkv"]
            tensors[name.replace("attn_q", "attn_qkv")] = np.concatenate(parts)
        return tensors

    def write(self, path: Path, keys=None, metadata=None, **options) -> Path:
        """`keys` replace the architecture's own, and `metadata` the tokenizer's.

        `options` are those of GGUFWriter.
        """
        writer = gguf.GGUFWriter(path, self.architecture, **options)
        for name, value in (keys or self.keys()).items():
            kind = gguf.GGUFValueType.get_type(value)
            writer.add_key_value(f"{self.architecture}.{name}", value, kind)
        tokenizer = metadata or {
            "tokenizer.ggml.model": "llama",
            "tokenizer.ggml.scores": [0.0] * VOCABULARY,
            "tokenizer.ggml.bos_token_id": 0,
            "tokenizer.ggml.tokens": [f'"{index}"\n' for index in range(VOCABULARY)],
        }
        for name, value in tokenizer.items():
            writer.add_key_value(name, value, gguf.GGUFValueType.get_type(value))
        for name, tensor in self.tensors().items():
            form = self.form if tensor.ndim == 2 else "F32"
            writer.add_tensor(name, tensor, raw_dtype=gguf.GGMLQuantizationType[form])
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return path

    def empty_past(self, batch, length=0):
        sizes = [self.key_size, self.value_size] * LAYERS
        return [np.zeros((batch, self.kv_heads, length, size), np.float32) for size in sizes]


YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
LLAMA3 = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
SCALINGS = {
    "unscaled": {},
    "linear": {"rope_type": "linear", "factor": 4.0},
    "llama3": LLAMA3,
    "yarn": YARN,
    "yarn with betas": YARN | {"beta_fast": 2.0, "beta_slow": 0.1},
    "yarn with an attention factor": YARN | {"attention_factor": 1.5},
    "yarn untruncated": YARN | {"truncate": False},
}
WIDE = {"width": 256, "feed_forward": 512, "key_size": 64, "value_size": 64}

# Those that `transformers` can express.
STANDARD_DECODERS = {
    **{
        f"{architecture}, {name}": Decoder(architecture, scaling=scaling)
        for architecture in ("llama", "qwen2", "qwen3")
        for name, scaling in SCALINGS.items()
    },
    **{
        f"{architecture}, {form}": Decoder(architecture, form, tied=architecture != "qwen2", **WIDE)
        for architecture in ("llama", "qwen2", "qwen3")
        for form in ["F32", "F16", "BF16", *BLOCK_FORMATS]
    },
    "biases everywhere": Decoder(biases=True),
    "no shared heads, another base": Decoder(kv_heads=4, base=500.0),
    "heads wider than the model": Decoder("qwen3", key_size=32, value_size=32, kv_heads=1),
    "joined Q, K and V": Decoder("qwen2", joins_qkv=True),
    "joined Q, K and V in blocks": Decoder(form="Q8_0", joins_qkv=True, **WIDE),
}
OTHER_DECODERS = {
    "llama, partly rotated": Decoder(rotated=8, scaling=YARN),
    "qwen3, partly rotated": Decoder("qwen3", rotated=4),
    "values of another size": Decoder(value_size=20),
}

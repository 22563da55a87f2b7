"""SmolLM2 as GGUF files, and as the folders that ONNX Runtime GenAI's builder writes.

Imports are local, as most runs find their models made already.
"""

import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

GGUF_KEYS = {
    "block_count": "num_hidden_layers",
    "context_length": "max_position_embeddings",
    "embedding_length": "hidden_size",
    "feed_forward_length": "intermediate_size",
    "attention.head_count": "num_attention_heads",
    "attention.head_count_kv": "num_key_value_heads",
    "attention.layer_norm_rms_epsilon": "rms_norm_eps",
}


@dataclass(frozen=True)
class LanguageModel:
    folder: Path
    size: str
    form: str

    @property
    def is_gguf(self) -> bool:
        return self.form not in ("fp32", "int4")

    @property
    def path(self) -> Path:
        return self.folder / f"smollm2_{self.size}_{self.form}{'.gguf' if self.is_gguf else ''}"

    @property
    def repository(self) -> str:
        return f"HuggingFaceTB/SmolLM2-{self.size.upper()}-Instruct"

    def download(self, name: str) -> Path:
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(self.repository, name))

    def settings(self, name: str = "config.json") -> dict[str, Any]:
        return json.loads(self.download(name).read_bytes())

    def encode(self, text: str) -> list[int]:
        from tokenizers import Tokenizer

        return Tokenizer.from_file(str(self.download("tokenizer.json"))).encode(text).ids

    def file_bytes(self) -> int:
        files = [self.path] if self.is_gguf else self.path.glob("model.onnx*")
        return sum(file.stat().st_size for file in files)

    def cache_bytes(self, tokens: int) -> int:
        """At each form's default precision: 16 bits for GGUF, and otherwise 32."""
        config = self.settings()
        width = head_size(config) * config["num_key_value_heads"]
        return 2 * config["num_hidden_layers"] * tokens * width * (2 if self.is_gguf else 4)


def head_size(config: dict[str, Any]) -> int:
    return config["hidden_size"] // config["num_attention_heads"]


def add_vocabulary(writer: Any, model: LanguageModel) -> None:
    import gguf

    tokenizer, config = model.settings("tokenizer.json"), model.settings()
    tokens = {number: token for token, number in tokenizer["model"]["vocab"].items()}
    types = [gguf.TokenType.NORMAL] * len(tokens)
    for added in tokenizer["added_tokens"]:
        types[added["id"]] = gguf.TokenType.CONTROL
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([tokens[number] for number in range(len(tokens))])
    writer.add_token_types(types)
    writer.add_add_bos_token(False)
    # This adds the merges, the special tokens and the chat template.
    folder = model.download("tokenizer_config.json").parent
    gguf.SpecialVocab(folder, load_merges=True, n_vocab=config["vocab_size"]).add_to_gguf(writer)


def write_gguf(model: LanguageModel, target: Path) -> None:
    import gguf
    import safetensors

    config = model.settings()
    writer = gguf.GGUFWriter(target, "llama")
    for key, setting in GGUF_KEYS.items():
        add = writer.add_float32 if isinstance(config[setting], float) else writer.add_uint32
        add(f"llama.{key}", config[setting])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    add_vocabulary(writer, model)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    # In GGUF, the two rows of a head that are rotated together are neighbours.
    interleaved = np.arange(head_size(config)).reshape(2, -1).T.ravel()
    tensors = dict(safetensors.deserialize(model.download("model.safetensors").read_bytes()))
    for name, tensor in sorted(tensors.items()):
        shape, kind = tensor["shape"], gguf.GGMLQuantizationType[tensor["dtype"]]
        weights = gguf.dequantize(np.frombuffer(tensor["data"], np.uint8), kind)
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            weights = weights.reshape(-1, len(interleaved), shape[1])[:, interleaved]
        stored = weights.reshape(shape).astype(np.float16 if len(shape) == 2 else np.float32)
        writer.add_tensor(names.get_name(name, [".weight"]), stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def quantize_gguf(model: LanguageModel, target: Path) -> None:
    import llama_cpp

    original = replace(model, form="f16")
    make(original)
    parameters = llama_cpp.llama_model_quantize_default_params()
    parameters.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{model.form.upper()}")
    if llama_cpp.llama_model_quantize(bytes(original.path), bytes(target), parameters) != 0:
        raise RuntimeError(f"llama.cpp could not quantise {original.path}")


def build_with_genai(model: LanguageModel, target: Path) -> None:
    from huggingface_hub import snapshot_download

    source = snapshot_download(model.repository, allow_patterns=["*.json", "model.safetensors"])
    command = [sys.executable, "-m", "onnxruntime_genai.models.builder"]
    command += ["--input", source, "--output", str(target), "--cache_dir", f"{target}.scratch"]
    command += ["--precision", model.form, "--execution_provider", "cpu"]
    command += ["--extra_options", "hf_token=false"]
    # A conda PyTorch needs its own C++ runtime, but the builder's first import loads the system's.
    libraries = [f"{sys.prefix}/lib", *filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
    variables = os.environ | {"LD_LIBRARY_PATH": os.pathsep.join(libraries)}
    subprocess.run(command, stdout=sys.stderr, env=variables, check=True)


def make(model: LanguageModel) -> None:
    """Unless it exists. It appears whole or not at all."""
    if model.path.exists():
        return
    print(f"Making {model.path}", file=sys.stderr)
    model.folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=model.folder) as scratch:
        target = Path(scratch) / model.path.name
        if model.is_gguf:
            (write_gguf if model.form == "f16" else quantize_gguf)(model, target)
        else:
            build_with_genai(model, target)
        target.rename(model.path)


def make_all(models: list[LanguageModel]) -> None:
    """In another process, whose memory and threads are gone before anything is measured."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        list(pool.map(make, models))

"""Decoders as their exporters write them keep their caches in place, and step without planning."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import tokenizers
import torch
import transformers

from model_case import ModelCase

LAYERS = 2
SIZES = {
    "vocab_size": 64,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "max_position_embeddings": 128,
    "initializer_range": 0.1,
}
TOKENS = {"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0}


def seeded(config):
    torch.manual_seed(0)
    if config.model_type == "whisper":
        return transformers.AutoModelForSpeechSeq2Seq.from_config(config).eval()
    if config.is_encoder_decoder:
        return transformers.AutoModelForSeq2SeqLM.from_config(config).eval()
    return transformers.AutoModelForCausalLM.from_config(config).eval()


class Step(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, tokens, mask, positions, past):
        cache = transformers.DynamicCache(config=self.model.config)
        for layer in range(LAYERS):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = self.model(tokens, mask, position_ids=positions, past_key_values=cache).logits
        return logits, *[each for layer in cache.layers for each in (layer.keys, layer.values)]


class DecodersTest(ModelCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def assert_steps_in_place(self, model, tolerance=1e-4):
        command = [os.environ["DECODER_STEPS"], model, str(tolerance)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode, 0, done.stderr)

    def assert_generates(self, folder, config):
        """`linnet generate` gives the greedy tokens of transformers."""
        tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE({"a": 3, "b": 4}, []))
        tokenizer.decoder = tokenizers.decoders.ByteLevel()
        tokenizer.save(str(folder / "tokenizer.json"))
        flags = ["--max-tokens=20", "--temperature=0", "--ignore-end", "--chunk-size=4", "--json"]
        report = json.loads(self.linnet("generate", folder, "--prompt", "abbabaaabb", *flags))
        whole = torch.tensor([report["prompt_tokens"] + report["tokens"][:-1]])
        self.assertEqual(report["tokens"], seeded(config)(whole).logits[0, -20:].argmax(1).tolist())

    def export_with_optimum(self, config, task, dtype="fp32"):
        source, target = self.folder / config.model_type, self.folder / f"{config.model_type}_onnx"
        seeded(config).save_pretrained(source)
        exporter = Path(__file__).with_name("export_with_optimum.py")
        subprocess.check_call([sys.executable, "-B", exporter, source, task, target, dtype])
        return target

    def test_optimum(self):
        for config in (
            transformers.LlamaConfig(**SIZES),
            transformers.MistralConfig(sliding_window=8, **SIZES),
            transformers.OPTConfig(ffn_dim=96, **SIZES),
            transformers.GPT2Config(
                vocab_size=64, n_positions=100, n_embd=64, n_layer=LAYERS, n_head=4, **TOKENS
            ),
            transformers.BloomConfig(vocab_size=64, hidden_size=64, n_layer=LAYERS, n_head=4),
            transformers.MptConfig(
                vocab_size=64, d_model=64, n_heads=4, n_layers=LAYERS, max_seq_len=100
            ),
            transformers.GPTNeoConfig(
                vocab_size=64,
                hidden_size=64,
                num_layers=LAYERS,
                num_heads=4,
                attention_types=[[["global", "local"], 1]],
                window_size=8,
                max_position_embeddings=100,
                **TOKENS,
            ),
            transformers.GptOssConfig(
                num_local_experts=4, num_experts_per_tok=2, sliding_window=8, **SIZES
            ),
        ):
            with self.subTest(config.model_type):
                folder = self.export_with_optimum(config, "text-generation-with-past")
                self.assert_steps_in_place(folder / "model.onnx")
                self.assert_generates(folder, config)

    def test_optimum_in_16_bits(self):
        config = transformers.LlamaConfig(**SIZES)
        folder = self.export_with_optimum(config, "text-generation-with-past", "fp16")
        self.assert_steps_in_place(folder / "model.onnx", tolerance=0.02)

    def test_whisper(self):
        sizes = {"vocab_size": 64, "d_model": 48, "encoder_layers": 1, "decoder_layers": LAYERS}
        config = transformers.WhisperConfig(decoder_start_token_id=1, **sizes, **TOKENS)
        folder = self.export_with_optimum(config, "automatic-speech-recognition-with-past")
        self.assert_steps_in_place(folder / "decoder_with_past_model.onnx")
        self.assert_steps_in_place(folder / "decoder_model_merged.onnx")

    def test_t5(self):
        sizes = {"vocab_size": 64, "d_model": 64, "d_kv": 16, "d_ff": 64, "num_layers": LAYERS}
        config = transformers.T5Config(num_heads=4, decoder_start_token_id=0, **sizes)
        folder = self.export_with_optimum(config, "text2text-generation-with-past")
        self.assert_steps_in_place(folder / "decoder_model_merged.onnx")

    def test_pytorch(self):
        caches = [f"{layer}.{kind}" for layer in range(LAYERS) for kind in ("key", "value")]
        rows = {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}
        for config, opset, positions in (
            (transformers.LlamaConfig(**SIZES), 23, None),
            (transformers.Qwen3Config(**SIZES), 23, torch.arange(5, 8).repeat(2, 1)),
            (transformers.LlamaConfig(**SIZES), 18, torch.arange(5, 8).repeat(2, 1)),
        ):
            names = ["input_ids", "attention_mask", "position_ids"][: 2 if positions is None else 3]
            tokens, mask = (torch.ones(2, length, dtype=torch.int64) for length in (3, 8))
            torch.onnx.export(
                Step(seeded(config)).eval(),
                (tokens, mask, positions, [torch.randn(2, 2, 5, 16) for _ in caches]),
                self.folder / "model.onnx",
                opset_version=opset,
                input_names=names + [f"past_key_values.{name}" for name in caches],
                output_names=["logits"] + [f"present.{name}" for name in caches],
                dynamic_shapes=(
                    rows,
                    rows,
                    None if positions is None else rows,
                    [{0: rows[0], 2: rows[1]}] * len(caches),
                ),
                verbose=False,
            )
            with self.subTest(config.model_type, opset=opset):
                self.assert_steps_in_place(self.folder / "model.onnx")
                self.assert_generates(self.folder, config)

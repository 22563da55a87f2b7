"""Files that the gguf package writes, beside a plain decoder."""

import json
from dataclasses import replace

import gguf
import numpy as np

from decoder_case import TOKENS, DecoderCase
from plain_decoder import PlainDecoder
from tiny_decoders import (
    OTHER_DECODERS,
    SCALINGS,
    STANDARD_DECODERS,
    VOCABULARY,
    WIDE,
    YARN,
    Decoder,
)

# Ten times fp16's rounding error.
HALF_CACHE_TOLERANCE = 10 * 2**-11


class GgufTest(DecoderCase):
    def setUp(self):
        super().setUp()
        self.path = self.folder / "model.gguf"

    def test_each_architecture_scaling_and_format_gives_the_right_scores(self):
        for name, decoder in (STANDARD_DECODERS | OTHER_DECODERS).items():
            with self.subTest(name):
                self.assert_gives(decoder, PlainDecoder(decoder).logits(TOKENS))

    def test_a_session_that_holds_the_cache_gives_the_same_scores(self):
        prompt = self.array("prompt.npy", TOKENS[0])
        flags = ["--tokens", prompt, "--max-tokens", 5, "--temperature", 0, "--ignore-end"]
        for name, decoder in (STANDARD_DECODERS | OTHER_DECODERS).items():
            if decoder.form != "F32":
                continue
            with self.subTest(name):
                model = decoder.write(self.path)
                report = self.succeed("generate", model, *flags, "--logits", "scores.npy", "--json")
                tokens = np.array([[*TOKENS[0], *json.loads(report)["tokens"][:-1]]])
                expected = PlainDecoder(decoder).logits(tokens)[0, -5:]
                self.assert_near(
                    np.load(self.folder / "scores.npy"), expected, HALF_CACHE_TOLERANCE
                )

    def test_other_ways_to_state_a_scaling(self):
        for scaling, keys in [
            (SCALINGS["linear"], {"rope.scale_linear": 4.0}),
            (SCALINGS["linear"], {"rope.scaling.factor": 4.0, "rope.scale_linear": 2.0}),
            ({}, {"rope.scaling.type": "none", "rope.scaling.factor": 4.0}),
            ({}, {"rope.scaling.type": "linear", "rope.scaling.factor": 0.0}),
            (YARN, {"rope.scaling.type": "yarn", "rope.scaling.factor": 4.0, "context_length": 64}),
            (
                YARN | {"attention_factor": 0.5 * (1 + 0.1 * np.log(4))},
                Decoder(scaling=YARN).keys() | {"rope.scaling.attn_factor": 0.5},
            ),
        ]:
            with self.subTest(keys):
                Decoder().write(self.path, Decoder().keys() | keys)
                expected = PlainDecoder(Decoder(scaling=scaling)).logits(TOKENS)
                self.assert_near(self.logits(self.path, Decoder()), expected)

    def test_angles_stay_exact_far_into_a_context(self):
        decoder, position, tokens = Decoder(kv_heads=1), 60_000, TOKENS[:1, :2]
        keys = self.step(decoder.write(self.path), tokens, decoder.empty_past(1, position))[1]
        plain = PlainDecoder(decoder)
        expected = plain.heads("model.layers.0", "k", plain.embed(tokens), position)
        self.assert_near(keys[:, :, position:], expected[..., decoder.key_order()])

    def test_conversion_keeps_the_metadata_and_stores_tied_weights_once(self):
        for form in ("F32", "F16", "Q4_K"):
            decoder = Decoder(form=form, tied=True, **WIDE)
            self.succeed("convert", decoder.write(self.path), "model.lnn")
            original, converted = (
                json.loads(self.succeed("info", model, "--json"))
                for model in (self.path, "model.lnn")
            )
            self.assertEqual((original["format"], converted["format"]), ("gguf", "lnn"))
            for part in ("metadata", "inputs", "outputs"):
                self.assertEqual(original[part], converted[part])
            tokens = json.loads(converted["metadata"]["tokenizer.ggml.tokens"])
            self.assertEqual(tokens, [f'"{index}"\n' for index in range(VOCABULARY)])
            # The rest are the rotary frequencies and a few sizes.
            count = sum(each.size for each in decoder.weights.values())
            size = sum(each.nbytes for each in decoder.stored.values())
            self.assertAlmostEqual(converted["weight_count"], count, delta=100)
            self.assertAlmostEqual(converted["weight_bytes"], size, delta=800)

    def test_info_shortens_a_vocabulary_and_bench_finds_the_file(self):
        text = self.succeed("info", Decoder().write(self.path))
        self.assertIn("tokenizer.ggml.tokens", text)
        self.assertNotIn(f'"{VOCABULARY - 1}\\"', text)
        report = json.loads(self.succeed("bench", ".", "--warmup", 0, "--runs", 1, "--json"))
        self.assertGreater(report[0]["median_ms"], 0)

    def test_only_float32_weights_can_be_quantised(self):
        decoder = Decoder(**WIDE)
        arguments = ["quantize", self.path, "model.lnn", "--to", "int8-weights"]
        for form in ("F16", "Q8_0"):
            replace(decoder, form=form).write(self.path)
            self.assert_refused(arguments, "no layer with float32 weights")
        decoder.write(self.path)
        self.succeed(*arguments)
        self.assertLess((self.folder / "model.lnn").stat().st_size, self.path.stat().st_size / 3)
        expected = PlainDecoder(decoder).logits(TOKENS)
        self.assert_near(self.logits("model.lnn", decoder), expected, tolerance=0.05)
        report = json.loads(self.succeed("info", "model.lnn", "--json"))
        self.assertIn("tokenizer.ggml.tokens", report["metadata"])

    def test_every_other_tensor_type_is_refused_by_name(self):
        supported = {each.form for each in STANDARD_DECODERS.values()}
        for kind, (weights, size) in gguf.GGML_QUANT_SIZES.items():
            if kind.name not in supported:
                decoder = Decoder(form=kind.name)
                decoder.stored = {"lm_head.weight": np.zeros((1, size * 256 // weights), np.uint8)}
                self.assert_refused(["info", decoder.write(self.path)], f": {kind.name}.")

    def test_big_endian_and_split_files_are_refused(self):
        Decoder().write(self.path, endianess=gguf.GGUFEndian.BIG)
        self.assert_refused(["info", self.path], "big-endian")
        Decoder().write(self.path, split_max_tensors=16)
        for part in (1, 2):
            self.assert_refused(["info", f"model-0000{part}-of-00002.gguf"], "split model")

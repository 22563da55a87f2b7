"""`linnet generate`, on a tiny seeded GGUF model and on ONNX decoders that count."""

import json
import math
import os
import pty
import signal
import subprocess

import numpy as np
from onnx import TensorProto

from command_case import COMMAND
from counting_decoder import CLOSE, LETTERS, OPEN, counting_decoder, tokenizer_json
from decoder_case import DecoderCase
from plain_decoder import PlainDecoder
from tiny_decoders import CONTEXT, VOCABULARY, Decoder

GREEDY = ["--temperature", 0]
# The cache is in 16 bits, which hold about three digits.
CACHE_TOLERANCE = 3e-3


class GenerateCase(DecoderCase):
    def report(self, model, *flags, **options):
        return json.loads(self.succeed("generate", model, *flags, "--json", **options))


class GgufGenerationTest(GenerateCase):
    def setUp(self):
        super().setUp()
        self.decoder = Decoder()
        spellings = ["<s>", "<|im_start|>", "<|im_end|>", "\u2581", "\n", "\u2581a"]
        spellings += [chr(ord("9") + index) for index in range(VOCABULARY - len(spellings))]
        self.ids = {spelling: index for index, spelling in enumerate(spellings)}
        self.tokenizer = {
            "tokenizer.ggml.model": "llama",
            "tokenizer.ggml.tokens": spellings,
            "tokenizer.ggml.scores": [0.0] * VOCABULARY,
            "tokenizer.ggml.token_type": [3] * 3 + [1] * (VOCABULARY - 3),
            "tokenizer.ggml.bos_token_id": 0,
        }
        self.gguf = self.write_model()

    def write_model(self, changes=()):
        metadata = self.tokenizer | dict(changes)
        return self.decoder.write(self.folder / "model.gguf", metadata=metadata)

    def test_the_scores_are_those_of_the_plain_decoder(self):
        prompt = np.random.default_rng(2).integers(0, VOCABULARY, 45)
        flags = ["--tokens", self.array("ids.npy", prompt), "--max-tokens", 30, *GREEDY]
        for more in ([], ["--chunk-size", 16, "--threads", 3]):
            report = self.report(self.gguf, *flags, *more, "--logits", "scores.npy")
            scores = np.load(self.folder / "scores.npy")
            self.assertEqual(report["prompt_tokens"], prompt.tolist())
            self.assertEqual(report["tokens"], scores.argmax(axis=1).tolist())
            whole = np.array([[*prompt, *report["tokens"][:-1]]])
            self.assert_near(
                scores, PlainDecoder(self.decoder).logits(whole)[0, -30:], CACHE_TOLERANCE
            )
            self.assertGreater(
                min(report[f"{part}_ms"] for part in ("load", "prompt", "decode")), 0
            )

    def test_a_converted_file_keeps_its_tokenizer(self):
        self.succeed("convert", self.gguf, "model.lnn")
        flags = ["--prompt", "ab<|im_end|>", "--max-tokens", 9, "--seed", 1]
        original, converted = (self.report(model, *flags) for model in (self.gguf, "model.lnn"))
        spellings = ["<s>", "\u2581a", "b", "<|im_end|>"]
        self.assertEqual(original["prompt_tokens"], [self.ids[each] for each in spellings])
        for key in ("prompt_tokens", "tokens", "text"):
            self.assertEqual(converted[key], original[key])

    def test_the_seed_and_the_sampling_flags_count(self):
        def tokens(*flags):
            return self.report(self.gguf, "--prompt", "a", "--max-tokens", 40, *flags)["tokens"]

        greedy = tokens(*GREEDY)
        self.assertEqual(tokens("--seed", 1), tokens("--seed", 1))
        self.assertNotEqual(tokens("--seed", 1), tokens("--seed", 2))
        self.assertNotEqual(tokens(), tokens())
        for flag in (["--top-k", 1], ["--top-p", 0], ["--min-p", 1]):
            self.assertEqual(tokens(*flag), greedy)
        self.assertLess(len(set(greedy[:20])), 20)
        unrepeated = tokens(*GREEDY, "--repetition-penalty", 1e6, "--penalty-window", 0)
        self.assertEqual(len(set(unrepeated[:20])), 20)

    def test_the_end_token_and_the_context_come_from_the_file(self):
        free = self.report(self.gguf, "--prompt", "a", *GREEDY)
        self.assertEqual((free["stop_reason"], len(free["tokens"])), ("context_full", CONTEXT - 1))
        self.write_model({"tokenizer.ggml.eos_token_id": free["tokens"][0]})
        ended = self.report(self.gguf, "--prompt", "a", *GREEDY)
        self.assertEqual((ended["stop_reason"], ended["tokens"]), ("end_token", free["tokens"][:1]))
        ignoring = self.report(self.gguf, "--prompt", "a", *GREEDY, "--ignore-end")
        self.assertEqual(ignoring["tokens"], free["tokens"])

    def test_refusals(self):
        command = ["generate", self.gguf]
        self.assert_refused([*command, "--prompt", "b" * CONTEXT], "258 tokens", "holds 256")
        self.assert_refused([*command, "--prompt", os.fsdecode(b"a\xff")], "not UTF-8", "byte 1")
        for ids, words in [([VOCABULARY], "token 70"), ([[1], [2]], "one row"), ([1.5], "ids.npy")]:
            self.assert_refused([*command, "--tokens", self.array("ids.npy", ids)], words)
        self.write_model({"tokenizer.chat_template": "{{ '[INST]' }}"})
        self.assert_refused([*command, "--chat"], "neither ChatML nor Llama 3")
        for flags in (
            [],
            ["--prompt", "a", "--tokens", "ids.npy"],
            ["--prompt", "a", "--system", "b"],
            ["--prompt", "a", "--top-p", 2],
            ["--prompt", "a", "--max-tokens", 0],
            ["--chat", "--logits", "scores.npy"],
        ):
            self.assert_refused([*command, *flags], status=2)


class OnnxGenerationTest(GenerateCase):
    def model_folder(self, configs=(), name="model.onnx", letters=LETTERS, **settings):
        (self.folder / "model" / name).parent.mkdir(parents=True, exist_ok=True)
        self.write(f"model/{name}", counting_decoder(**settings).SerializeToString())
        for file, content in ({"tokenizer.json": tokenizer_json(letters)} | dict(configs)).items():
            self.write(f"model/{file}", json.dumps(content).encode())
        return "model"

    def test_each_input_that_exporters_leave_is_filled(self):
        for settings in [
            {},
            {"inputs": ["attention_mask"]},
            {"inputs": ["attention_mask", "position_ids"], "ids": TensorProto.INT32},
            {"inputs": ["cache_position"], "scores": TensorProto.FLOAT16},
            {"inputs": ["attention_mask", "position_ids", "use_cache_branch"]},
        ]:
            with self.subTest(settings):
                flags = ["--prompt", "zzzzz", "--max-tokens", 600, "--chunk-size", 2, *GREEDY]
                report = self.report(self.model_folder(**settings), *flags)
                self.assertEqual(report["text"], (LETTERS * 30)[5:605])

    def test_the_text_goes_to_standard_output_and_the_speed_to_standard_error(self):
        done = self.call("generate", self.model_folder(), "--prompt", "ab", "--max-tokens", 3)
        self.assertEqual(done.stdout, "cde\n")
        self.assertRegex(done.stderr, r"prompt 2 at [\d.]+ tokens/s; answer 3 at [\d.]+ tokens/s")

    def test_each_configuration_file_gives_the_context_and_the_end(self):
        for configs, text in [
            ({"genai_config.json": {"model": {"context_length": 3}}}, "bcd"),
            ({"genai_config.json": {"model": {"eos_token_id": [9, 3]}}}, "bc"),
            ({"config.json": {"max_position_embeddings": 4, "eos_token_id": None}}, "bcde"),
            ({"generation_config.json": {"eos_token_id": 2}}, "b"),
            ({"config.json": {'"NaN\\': [math.nan, -math.inf], "eos_token_id": 3}}, "bc"),
            ({"tokenizer_config.json": {"model_max_length": 1e30, "eos_token": "f"}}, "bcde"),
        ]:
            with self.subTest(configs):
                model = self.model_folder(configs)
                self.assertEqual(self.succeed("generate", model, "--prompt", "a"), text + "\n")
                (self.folder / model / next(iter(configs))).unlink()

    def test_the_decoder_is_found_in_a_folder_or_named(self):
        flags = ["--prompt", "a", "--max-tokens", 2]
        self.model_folder(name="onnx/small.onnx")
        self.succeed("convert", "model/onnx/small.onnx", "small.lnn")
        self.assert_refused(["generate", "small.lnn", *flags], "no tokenizer.json beside it")
        for model in ("model", "model/onnx/small.onnx"):
            self.assertEqual(self.report(model, *flags)["text"], "bc")
        (self.folder / "small.lnn").rename(self.folder / "model/onnx/small.lnn")
        self.assertEqual(self.report("model/onnx/small.lnn", *flags)["text"], "bc")
        self.assert_refused(["generate", "model", *flags], "holds 2 models")

        def name_decoder(name):
            config = {"model": {"decoder": {"filename": name}}}
            self.write("model/genai_config.json", json.dumps(config).encode())

        name_decoder("onnx/small.onnx")
        self.assertEqual(self.report("model", *flags)["text"], "bc")
        for name in ("../model/onnx/small.onnx", str(self.folder / "model/onnx/small.onnx")):
            name_decoder(name)
            self.assert_refused(["generate", "model", *flags], "outside the model's folder")

    def test_other_models_are_refused(self):
        command = ["generate", self.model_folder(inputs=["token_type_ids"]), "--prompt", "a"]
        self.assert_refused(command, "'token_type_ids'")
        self.write("model/config.json", b"{")
        self.assert_refused(command, "config.json", "not valid JSON")
        (self.folder / "model/config.json").unlink()
        (self.folder / self.identity([1])).rename(self.folder / "model/model.onnx")
        self.assert_refused(command, "not a decoder with a KV cache")

    def test_a_chat_keeps_its_turns_and_its_cache(self):
        flags = ["--chat", "--system", "be", "--max-tokens", 2, "--json"]
        output = self.succeed("generate", self.model_folder(), *flags, input="hi\r\n\n<|im_end|>\n")
        first, second = json.loads("[" + output.replace("}\n{", "},{") + "]")

        def turn(role, text):
            return [OPEN, *map(LETTERS.index, f"{role}\n{text}"), CLOSE, LETTERS.index("\n")]

        answer = turn("assistant", "")[:-2]
        start = turn("system", "be") + turn("user", "hi")
        self.assertEqual(first["prompt_tokens"], start + answer)
        later = turn("assistant", first["text"]) + turn("user", "<|im_end|>")
        self.assertEqual(second["prompt_tokens"], start + later + answer)
        self.assertEqual(second["reused_tokens"], len(first["prompt_tokens"]) + 1)

    def test_the_example_chats(self):
        model = self.model_folder({"generation_config.json": {"eos_token_id": LETTERS.index("z")}})
        command = [*COMMAND[:-1], f"{os.environ['EXAMPLES']}/chat", model]
        shown = subprocess.check_output(command, cwd=self.folder, input="hi\n", text=True)
        self.assertEqual(shown, "> vwxy\n> ")  # The prompt has 21 tokens.

    def test_control_characters_are_harmless_on_a_terminal(self):
        model = self.model_folder(letters="a\x1b\t\r" + LETTERS[4:])
        arguments = ["generate", model, "--prompt", "a", "--max-tokens", 4]
        master, terminal = pty.openpty()
        self.addCleanup(os.close, master)
        self.addCleanup(os.close, terminal)
        self.succeed(*arguments, stdout=terminal)
        shown = b""
        while not shown.endswith(b"\n"):
            shown += os.read(master, 100)
        self.assertEqual(shown, b"\\x1b\t\\x0de\r\n")
        self.assertTrue(self.succeed(*arguments).startswith("\x1b\t"))

    def test_ctrl_c_ends_the_answer_and_not_the_chat(self):
        with subprocess.Popen(
            [*COMMAND, "generate", self.model_folder(), "--chat"],
            cwd=self.folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as chat:
            try:
                for _ in range(2):
                    os.write(chat.stdin.fileno(), b"hi\n")
                    self.assertTrue(chat.stdout.read(1))
                    chat.send_signal(signal.SIGINT)
                    speed = next(line for line in chat.stdout if b"tokens/s" in line)
                    self.assertIn(b"cancelled", speed)
                chat.stdin.close()
                self.assertEqual(chat.wait(60), 0)
            finally:
                chat.kill()

"""Puts a tokenizer beside a model or into its metadata, and holds Linnet to the original."""

import json
import os
import random
import subprocess
import tempfile
import unittest
from pathlib import Path

import onnx
from onnx import TensorProto, helper

PROBE = [*os.environ.get("EMULATOR", "").split(), os.environ["TEXT_PROBE"]]

# What pre-tokenisers and normalisers tell apart.
FRAGMENTS = [
    "the", " the", "The", " THE", "camelCase", "def f(x):", "x+=1", "a/b/\n", "...", " ?!", "$^`~",
    "'s", "'S", "'ll", "'LL", " don't", "'", "'\u017f", "1", " 42", "1234567", "3.14", "٣٤", "½Ⅷ",
    " ", "  ", "     ", "\t", "\n", "\n\n", "\r\n", " \n ", "\v\f", "\0", "\x1c", "\x1b[0m", "\x7f",
    "\x85", "\xa0", "\xad", "\u180e", "\u2003", "\u200b", "\u2028", "\u3000", "\ufeff", "\ufffd",
    "naïve", "cafe\u0301", "\u0301", "a\u0323\u0307", "q\u0307\u0323", "\u212b", "\ufb01", "\u0958",
    "한글", "\u1112\u1161\u11ab", "\uac00\u11a7", "東京", "ひらがな", "Привет", "مرحبا", "नमस्ते",
    "ǅ", "🙂", "👩\u200d💻", "🇫🇷", "\U0010ffff", "\u2581", "Ġ", "<0x41>", "<", "<|", "|>",
]  # fmt: skip


def varied_texts(extra=(), count=400):
    choose = random.Random(0)
    fragments = [*FRAGMENTS, *extra]
    mixed = ["".join(choose.choices(fragments, k=choose.randint(2, 12))) for _ in range(count)]
    return ["", *fragments, *mixed]


def metadata_text(value):
    return value if isinstance(value, str) else json.dumps(value)


def byte_level_keys(tokenizer, pre):
    """As llama.cpp's converter writes them."""
    file = json.loads(tokenizer.to_str())
    ids = tokenizer.get_vocab()
    kinds = {added["id"]: 3 if added["special"] else 4 for added in file["added_tokens"]}
    keys = {
        "model": "gpt2",
        "pre": pre,
        "tokens": sorted(ids, key=ids.get),
        "token_type": [kinds.get(index, 1) for index in range(len(ids))],
        "merges": [" ".join(pair) for pair in file["model"]["merges"]],
    }
    begin = tokenizer.encode("").ids
    return keys | {"add_bos_token": bool(begin)} | ({"bos_token_id": begin[0]} if begin else {})


class TextCase(unittest.TestCase):
    maxDiff = None

    def model_folder(self, metadata=()):
        """Holds a model that does nothing."""
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        values = [helper.make_tensor_value_info(name, TensorProto.FLOAT, [1]) for name in "xy"]
        node = helper.make_node("Identity", ["x"], ["y"])
        model = helper.make_model(helper.make_graph([node], "test", values[:1], values[1:]))
        helper.set_model_props(model, dict(metadata))
        onnx.save(model, folder / "model.onnx")
        return folder

    def beside_model(self, tokenizer):
        folder = self.model_folder()
        tokenizer.save(str(folder / "tokenizer.json"))
        return folder

    def in_metadata(self, keys, chat_template=""):
        texts = {f"tokenizer.ggml.{name}": metadata_text(value) for name, value in keys.items()}
        return self.model_folder(texts | {"tokenizer.chat_template": chat_template})

    def call(self, model, requests):
        return subprocess.run(
            [*PROBE, model], input=json.dumps(requests), capture_output=True, encoding="utf-8"
        )

    def ask(self, model, requests):
        done = self.call(model, requests)
        self.assertEqual(done.returncode, 0, done.stderr)
        return json.loads(done.stdout)

    def assert_answers(self, model, cases):
        """Each case is a request and the answer to expect."""
        answers = self.ask(model, [request for request, _ in cases])
        for (request, expected), answer in zip(cases, answers, strict=True):
            self.assertEqual(answer, expected, ascii(request))

    def assert_same_as(self, tokenizer, model):
        added = [token.content for token in tokenizer.get_added_tokens_decoder().values()]
        cases = []
        for special in (False, True):
            tokenizer.encode_special_tokens = not special
            for text in varied_texts(added[:8] * 2):
                ids = tokenizer.encode(text, add_special_tokens=special).ids
                cases.append(({"encode": text, "special": special}, ids))
                decoded = tokenizer.decode(ids, skip_special_tokens=not special)
                cases.append(({"decode": ids, "special": special}, decoded))
        self.assert_answers(model, cases)

    def assert_chats_as(self, tokenizer, model, **settings):
        """`tokenizer` is one of transformers, and `settings` are variables of its template."""
        system = {"role": "system", "content": " Be brief.\n"}
        texts = ["Hello ", "<think>\nHm.\n</think>\n\n Hi!\n", "\n\n2+2 in 東京?", "4", ""]
        turns = [
            {"role": "assistant" if index % 2 else "user", "content": text}
            for index, text in enumerate(texts)
        ]
        cases = []
        for messages in [
            [*start, *turns[:count]] for start in ([], [system]) for count in (1, 3, 5)
        ]:
            ids = tokenizer.apply_chat_template(
                messages, add_generation_prompt=True, return_dict=False, **settings
            )
            cases.append(({"chat": messages} | settings, ids))
        self.assert_answers(model, cases)

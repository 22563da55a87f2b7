"""Linnet's tokens and texts are those of the `tokenizers` and `sentencepiece` packages."""

import json
import random

from tokenizers import AddedToken, Tokenizer, models, normalizers, pre_tokenizers, processors

import trained_tokenizers as trained
from text_case import TextCase, byte_level_keys, varied_texts


class TokenizersTest(TextCase):
    def assert_file_is_read(self, tokenizer):
        self.assert_same_as(tokenizer, self.beside_model(tokenizer))

    def test_each_byte_level_family_from_its_file_and_from_gguf(self):
        for name, tokenizer in trained.byte_level_families().items():
            with self.subTest(name):
                self.assert_file_is_read(tokenizer)
                self.assert_same_as(tokenizer, self.in_metadata(byte_level_keys(tokenizer, name)))

    def test_any_bytes_decode_alike(self):
        tokenizer, choose = trained.byte_level_families()["gpt-2"], random.Random(1)
        lists = [choose.choices(range(94, 256), k=choose.randint(1, 9)) for _ in range(3000)]
        cases = [({"decode": ids}, tokenizer.decode(ids)) for ids in lists]
        self.assert_answers(self.beside_model(tokenizer), cases)

    def test_merges_as_single_texts(self):
        tokenizer = trained.byte_level_families()["gpt-2"]
        file = json.loads(tokenizer.to_str())
        file["model"]["merges"] = [" ".join(pair) for pair in file["model"]["merges"]]
        del file["model"]["type"]
        folder = self.model_folder()
        (folder / "tokenizer.json").write_text(json.dumps(file, sort_keys=True))
        self.assert_same_as(tokenizer, folder)

    def test_sentencepiece_style_files(self):
        for settings in [
            (None,),
            ("first",),
            ("always", True),
            ("never",),
            ("first", False, False),
            ("always", True, False),
            ("never", True, False),
        ]:
            with self.subTest(settings):
                self.assert_file_is_read(trained.sentencepiece_style(*settings))

    def test_sentencepiece_scores_in_gguf(self):
        for prefix in (True, False):
            original = trained.real_sentencepiece(prefix)
            ids = range(original.vocab_size())
            keys = {
                "model": "llama",
                "tokens": [original.id_to_piece(each) for each in ids],
                "scores": [original.get_score(each) for each in ids],
                "token_type": [2, 3, 3] + [6 if original.is_byte(each) else 1 for each in ids[3:]],
                "add_space_prefix": prefix,
                "bos_token_id": 1,
            }
            cases = []
            for text in varied_texts():
                tokens = original.encode(text, add_bos=True)
                cases.append(({"encode": text}, tokens))
                cases.append(({"decode": tokens, "special": False}, original.decode(tokens)))
            self.assert_answers(self.in_metadata(keys), cases)

    def test_each_way_to_split(self):
        behaviors = [
            "removed",
            "isolated",
            "merged_with_previous",
            "merged_with_next",
            "contiguous",
        ]
        for behavior in behaviors:
            for invert in (False, True):
                with self.subTest(behavior=behavior, invert=invert):
                    steps = trained.split_by(r"[e\s]", behavior, invert)
                    self.assert_file_is_read(trained.byte_level(*steps))

    def test_steps_around_the_byte_level_one(self):
        steps = [
            pre_tokenizers.Punctuation("contiguous"),
            trained.gpt2_words(add_prefix_space=True),
            pre_tokenizers.Digits(),
            pre_tokenizers.Split("h", "isolated"),
        ]
        self.assert_file_is_read(trained.byte_level(*steps))

    def test_normal_forms(self):
        for form in (normalizers.NFD, normalizers.NFKC, normalizers.NFKD):
            with self.subTest(form.__name__):
                self.assert_file_is_read(
                    trained.byte_level(trained.gpt2_words(), normalizer=form())
                )

    def test_added_tokens_that_trim_overlap_or_are_normalised(self):
        special = [AddedToken("<left>", lstrip=True), AddedToken("<right>", rstrip=True), "<a>"]
        added = [AddedToken("<a>>", normalized=False), "<a", "ffi", "    "]
        tokenizer = trained.byte_level(
            trained.gpt2_words(), special=special, added=added, normalizer=normalizers.NFKC()
        )
        tokenizer.post_processor = processors.TemplateProcessing(
            single="<a> $A <a> <a>", special_tokens=[("<a>", tokenizer.token_to_id("<a>"))]
        )
        self.assert_file_is_read(tokenizer)

    def test_other_models_are_refused_by_name(self):
        for model in (models.WordPiece({"a": 0}), models.Unigram([("a", -1.0)])):
            done = self.call(self.beside_model(Tokenizer(model)), [])
            self.assertIn(f"model '{type(model).__name__}' is not supported", done.stderr)

"""The tokenizers and the chat template of trained models, beside the packages that made them."""

import shutil

import tokenizers
import transformers

import sources
from text_case import TextCase, byte_level_keys

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


class RealTokenizersTest(TextCase):
    def folder_with(self, repository, *names):
        folder = self.model_folder()
        for name in names:
            shutil.copy(sources.hub_file(repository, name), folder / name)
        return folder

    def test_from_their_files_and_from_gguf(self):
        for repository, pre in ((SMOLLM2, "smollm"), (sources.GPT2, "gpt-2")):
            with self.subTest(repository):
                folder = self.folder_with(repository, "tokenizer.json")
                original = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
                self.assert_same_as(original, folder)
                self.assert_same_as(original, self.in_metadata(byte_level_keys(original, pre)))

    def test_a_chat(self):
        folder = self.folder_with(SMOLLM2, "tokenizer.json", "tokenizer_config.json")
        # AutoTokenizer would put GPT-2's pre-tokeniser in the place of the file's own.
        self.assert_chats_as(transformers.PreTrainedTokenizerFast.from_pretrained(folder), folder)

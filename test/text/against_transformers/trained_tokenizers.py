"""Small tokenizers with the steps of each family of models, trained on the spot."""

import functools
import io
import json
from pydoc_data.topics import topics

import sentencepiece
from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

from text_case import varied_texts

# Rare characters are left out, so that byte fallback and the unknown token have work.
CORPUS = [
    *topics["execmodel"].splitlines(),
    *(text for text in varied_texts() if all("\0" < each < "\u3000" for each in text)),
]
SIZE = 1500
MARK = "\u2581"

CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
LEAD, SPACES = r"[^\r\n\p{L}\p{N}]?", r"\s*[\r\n]+|\s+(?!\S)|\s+"
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
SIGNS = r" ?[^\s\p{L}\p{N}]+"
LLAMA3_WORDS = rf"{CONTRACTIONS}|{LEAD}\p{{L}}+|\p{{N}}{{1,3}}|{SIGNS}[\r\n]*|{SPACES}"
QWEN2_WORDS = LLAMA3_WORDS.replace("{1,3}", "")
TEKKEN_WORDS = rf"{LEAD}{UPPER}*{LOWER}+|{LEAD}{UPPER}+{LOWER}*|\p{{N}}|{SIGNS}[\r\n/]*|{SPACES}"

CHATML = ["<|im_start|>", "<|im_end|>", "<|endoftext|>"]
LLAMA3 = ["<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"]


def train(tokenizer, **options):
    trainer = trainers.BpeTrainer(vocab_size=SIZE, show_progress=False, **options)
    tokenizer.train_from_iterator(CORPUS, trainer)


def begin_with(tokenizer, token):
    special_tokens = [(token, tokenizer.token_to_id(token))]
    return processors.TemplateProcessing(single=f"{token} $A", special_tokens=special_tokens)


def byte_level(*steps, special=CHATML, added=(), normalizer=None, like_llama3=False):
    tokenizer = Tokenizer(models.BPE(ignore_merges=like_llama3))
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(list(steps))
    tokenizer.decoder = decoders.ByteLevel()
    train(tokenizer, initial_alphabet=pre_tokenizers.ByteLevel.alphabet())
    if like_llama3:  # Only a word that is looked up whole can become one of the last tokens.
        file = json.loads(tokenizer.to_str())
        del file["model"]["merges"][SIZE // 3 :]
        tokenizer = Tokenizer.from_str(json.dumps(file))
    tokenizer.add_special_tokens(list(special))
    tokenizer.add_tokens(list(added))
    if like_llama3:
        steps = [processors.ByteLevel(), begin_with(tokenizer, special[0])]
        tokenizer.post_processor = processors.Sequence(steps)
    return tokenizer


def gpt2_words(add_prefix_space=False):
    return pre_tokenizers.ByteLevel(add_prefix_space=add_prefix_space)


def split_by(expression, behavior="isolated", invert=False):
    split = pre_tokenizers.Split(Regex(expression), behavior, invert)
    return split, pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)


@functools.cache
def byte_level_families():
    """By the names that GGUF gives them."""
    thinking = [AddedToken(text, normalized=False) for text in ("<think>", "</think>")]
    return {
        "gpt-2": byte_level(gpt2_words()),
        "olmo": byte_level(gpt2_words(), normalizer=normalizers.NFC()),
        "smollm": byte_level(pre_tokenizers.Digits(individual_digits=True), gpt2_words()),
        "llama-bpe": byte_level(*split_by(LLAMA3_WORDS), special=LLAMA3, like_llama3=True),
        "dbrx": byte_level(*split_by(LLAMA3_WORDS, "removed", invert=True)),
        "qwen2": byte_level(*split_by(QWEN2_WORDS), added=thinking, normalizer=normalizers.NFC()),
        "tekken": byte_level(*split_by(TEKKEN_WORDS), special=["<s>"], like_llama3=True),
    }


def sentencepiece_style(prepend_scheme=None, split=False, byte_fallback=True):
    """Without a scheme, the spaces are marked by normalisers, as in the first Llama 2 files."""
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>", fuse_unk=not split))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    train(tokenizer, special_tokens=["<unk>", "<s>", "</s>"])
    file = json.loads(tokenizer.to_str())
    vocabulary = file["model"]["vocab"]
    if byte_fallback:
        file["model"]["byte_fallback"] = True
        for byte in range(256):
            vocabulary.setdefault(f"<0x{byte:02X}>", len(vocabulary))
    tokenizer = Tokenizer.from_str(json.dumps(file))
    tokenizer.post_processor = begin_with(tokenizer, "<s>")
    if prepend_scheme:
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(MARK, prepend_scheme, split)
    else:
        tokenizer.pre_tokenizer = None
        steps = [normalizers.Prepend(MARK), normalizers.Replace(" ", MARK)]
        tokenizer.normalizer = normalizers.Sequence(steps)
    steps = [decoders.Replace(MARK, " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = (
        decoders.Sequence([*steps, decoders.Strip(" ", 1, 0)])
        if byte_fallback
        else decoders.Metaspace(MARK, prepend_scheme)
    )
    return tokenizer


def real_sentencepiece(add_dummy_prefix):
    """With the settings of Llama 2."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS),
        model_writer=model,
        model_type="bpe",
        vocab_size=SIZE,
        byte_fallback=True,
        split_digits=True,
        allow_whitespace_only_pieces=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        add_dummy_prefix=add_dummy_prefix,
        minloglevel=2,
    )
    return sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())

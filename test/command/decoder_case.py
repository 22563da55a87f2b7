"""Runs a tiny decoder's GGUF file through the command."""

import numpy as np

from command_case import CommandCase
from plain_decoder import PlainDecoder
from tiny_decoders import BLOCK_FORMATS, VOCABULARY

TOKENS = np.random.default_rng(1).integers(0, VOCABULARY, (2, 19))

EXACT_TOLERANCE = 1e-5


def worst_error(actual, expected):
    """Of any one row, so that a wrong token cannot hide among the rest."""
    return np.max(np.linalg.norm(actual - expected, axis=-1) / np.linalg.norm(expected, axis=-1))


def tolerance_for(decoder, expected):
    """Rounding by blocks may cost about what it costs the plain decoder, though in other places."""
    if decoder.form not in BLOCK_FORMATS:
        return EXACT_TOLERANCE
    return 1.5 * worst_error(PlainDecoder(decoder, rounds=True).logits(TOKENS), expected)


class DecoderCase(CommandCase):
    def step(self, model, tokens, past):
        """The scores, and then the caches."""
        files = [self.array(f"{index}.npy", each) for index, each in enumerate([tokens, *past])]
        return self.outputs(model, "--input", *files)

    def logits(self, model, decoder):
        """Of TOKENS, taken as a prompt, a few more tokens and a last one."""
        scores, past = [], decoder.empty_past(len(TOKENS))
        for tokens in np.split(TOKENS, [15, 18], axis=1):
            latest, *past = self.step(model, tokens, past)
            scores.append(latest)
        return np.concatenate(scores, axis=1)

    def assert_near(self, actual, expected, tolerance=EXACT_TOLERANCE):
        self.assertEqual(actual.shape, expected.shape)
        self.assertLess(worst_error(actual, expected), tolerance)

    def assert_gives(self, decoder, expected):
        """From its GGUF file, and with the same bits from that file's conversion."""
        model = decoder.write(self.folder / "model.gguf")
        actual = self.logits(model, decoder)
        self.assert_near(actual, expected, tolerance_for(decoder, expected))
        self.succeed("convert", model, "model.lnn")
        self.assert_same(self.logits("model.lnn", decoder), actual)

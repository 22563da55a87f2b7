"""Runs a tiny decoder's GGUF file through the command."""

import numpy as np

from command_case import CommandCase
from tiny_decoders import BLOCK_FORMATS, VOCABULARY

TOKENS = np.random.default_rng(1).integers(0, VOCABULARY, (2, 19))

EXACT_TOLERANCE = 1e-5
# Rounding to 8 bits costs a product about 0.6%, and the scores lie behind nine of them in a row.
BLOCK_TOLERANCE = 3e-2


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
        """Holds each row to the tolerance, so that one wrong token cannot hide among the rest."""
        self.assertEqual(actual.shape, expected.shape)
        errors = np.linalg.norm(actual - expected, axis=-1) / np.linalg.norm(expected, axis=-1)
        self.assertLess(errors.max(), tolerance)

    def assert_gives(self, decoder, expected):
        """From its GGUF file, and with the same bits from that file's conversion."""
        model = decoder.write(self.folder / "model.gguf")
        actual = self.logits(model, decoder)
        in_blocks = decoder.form in BLOCK_FORMATS
        self.assert_near(actual, expected, BLOCK_TOLERANCE if in_blocks else EXACT_TOLERANCE)
        self.succeed("convert", model, "model.lnn")
        self.assert_same(self.logits("model.lnn", decoder), actual)

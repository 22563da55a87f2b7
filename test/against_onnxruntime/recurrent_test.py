"""Recurrent layers that are large enough for each way of dividing their work."""

import numpy as np

from comparison.graphs import node
from peer_case import PeerCase


class RecurrentTest(PeerCase):
    def test_threads_agree_bit_for_bit(self):
        for name, gates, batch, hidden, attributes in [
            ("LSTM", 4, 1, 301, {}),
            ("LSTM", 4, 17, 200, {"direction": "bidirectional"}),
            ("GRU", 3, 7, 70, {}),
            ("GRU", 3, 1, 20, {}),
            ("GRU", 3, 1, 420, {}),
            ("GRU", 3, 2, 301, {"direction": "reverse", "linear_before_reset": 1}),
            ("RNN", 1, 5, 130, {"direction": "bidirectional"}),
        ]:
            ways = 2 if attributes.get("direction") == "bidirectional" else 1
            weights = {
                "w": self.normal(ways, gates * hidden, 9),
                "r": self.normal(ways, gates * hidden, hidden) / 20,
                "b": self.normal(ways, 2 * gates * hidden),
            }
            inputs = {
                "x": self.normal(5, batch, 9),
                "lengths": self.integers(3, 6, batch, dtype=np.int32),
                "h": self.normal(ways, batch, hidden),
            }
            layer = node(name, "x w r b lengths h", "y last", hidden_size=hidden, **attributes)
            with self.subTest(name, batch=batch):
                self.assert_agrees([layer], inputs, weights, outputs="y last", opset=21)
                flags = self.input_flags(inputs)
                one, *others = (
                    self.outputs("model.lnn", *flags, f"--threads={n}") for n in (1, 2, 5)
                )
                np.testing.assert_equal(others, [one, one])

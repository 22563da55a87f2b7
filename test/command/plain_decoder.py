"""A tiny decoder's scores in float64. test/real_models holds this reference to `transformers`."""

import numpy as np

from tiny_decoders import EPSILON, LAYERS


def rotation(decoder):
    """Each pair's radians per position, and the factor on sines and cosines."""
    frequencies, scaling = decoder.unscaled_frequencies(), decoder.scaling
    if scaling.get("rope_type") == "llama3":
        return frequencies / decoder.llama3_divisors(), 1
    slowed = frequencies / scaling.get("factor", 1)
    if scaling.get("rope_type") != "yarn":
        return slowed, 1
    turns = np.array([scaling.get("beta_fast", 32), scaling.get("beta_slow", 1)])
    periods = scaling["original_max_position_embeddings"] / (2 * np.pi * turns)
    low, high = len(frequencies) * np.log(periods) / np.log(decoder.base)
    if scaling.get("truncate", True):
        low, high = np.floor(low), np.ceil(high)
    ramp = np.interp(range(len(frequencies)), [max(low, 0), high], [0, 1])
    amplitude = scaling.get("attention_factor", 1 + 0.1 * np.log(scaling["factor"]))
    return frequencies + ramp * (slowed - frequencies), amplitude


def rounded_to_8_bits(x):
    blocks = x.reshape(-1, 32)
    scales = np.abs(blocks).max(axis=1, keepdims=True) / 127
    return (np.round(blocks / scales) * scales).reshape(x.shape)


class PlainDecoder:
    def __init__(self, decoder, rounds=False):
        """If it `rounds`, it treats the rows of a product as one by blocks of weights may."""
        self.decoder = decoder
        self.rounds = rounds
        self.weights = {name: each.astype(float) for name, each in decoder.weights.items()}

    def project(self, name, x):
        x = rounded_to_8_bits(x) if self.rounds else x
        return x @ self.weights[f"{name}.weight"].T + self.weights.get(f"{name}.bias", 0)

    def normalize(self, name, x):
        squares = np.mean(x * x, axis=-1, keepdims=True)
        return x / np.sqrt(squares + EPSILON) * self.weights[f"{name}.weight"]

    def rotate(self, x, first_position):
        frequencies, amplitude = rotation(self.decoder)
        pairs = len(frequencies)
        angles = np.outer(first_position + np.arange(x.shape[2]), frequencies)
        turned = (x[..., :pairs] + 1j * x[..., pairs : 2 * pairs]) * amplitude * np.exp(1j * angles)
        return np.concatenate([turned.real, turned.imag, x[..., 2 * pairs :]], axis=-1)

    def heads(self, layer, part, hidden, first_position=0):
        """Q, K or V as [batch, heads, tokens, size]."""
        count = self.decoder.heads if part == "q" else self.decoder.kv_heads
        x = self.normalize(f"{layer}.input_layernorm", hidden)
        x = self.project(f"{layer}.self_attn.{part}_proj", x)
        x = x.reshape(*x.shape[:2], count, -1).swapaxes(1, 2)
        if f"{layer}.self_attn.{part}_norm.weight" in self.weights:
            x = self.normalize(f"{layer}.self_attn.{part}_norm", x)
        return x if part == "v" else self.rotate(x, first_position)

    def attend(self, layer, hidden):
        query, key, value = (self.heads(layer, part, hidden) for part in "qkv")
        key, value = (x.repeat(query.shape[1] // x.shape[1], axis=1) for x in (key, value))
        shares = np.tril(np.exp(query @ key.swapaxes(2, 3) / np.sqrt(query.shape[3])))
        mixed = (shares / shares.sum(axis=-1, keepdims=True) @ value).swapaxes(1, 2)
        return self.project(f"{layer}.self_attn.o_proj", mixed.reshape(*hidden.shape[:2], -1))

    def feed_forward(self, layer, hidden):
        x = self.normalize(f"{layer}.post_attention_layernorm", hidden)
        gate, up = (self.project(f"{layer}.mlp.{part}_proj", x) for part in ("gate", "up"))
        return self.project(f"{layer}.mlp.down_proj", gate / (1 + np.exp(-gate)) * up)

    def embed(self, tokens):
        return self.weights["model.embed_tokens.weight"][tokens]

    def logits(self, tokens):
        hidden = self.embed(tokens)
        for index in range(LAYERS):
            hidden = hidden + self.attend(f"model.layers.{index}", hidden)
            hidden = hidden + self.feed_forward(f"model.layers.{index}", hidden)
        output = "model.embed_tokens" if self.decoder.tied else "lm_head"
        return self.project(output, self.normalize("model.norm", hidden))

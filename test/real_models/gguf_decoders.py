"""Tiny seeded language models in GGUF files, beside the same weights in `transformers`."""

import torch
import transformers

from decoder_case import TOKENS, DecoderCase
from plain_decoder import PlainDecoder
from tiny_decoders import CONTEXT, EPSILON, LAYERS, STANDARD_DECODERS, VOCABULARY


def in_transformers(decoder):
    config = transformers.AutoConfig.for_model(
        decoder.architecture,
        vocab_size=VOCABULARY,
        num_hidden_layers=LAYERS,
        max_position_embeddings=CONTEXT,
        rms_norm_eps=EPSILON,
        hidden_size=decoder.width,
        intermediate_size=decoder.feed_forward,
        num_attention_heads=decoder.heads,
        num_key_value_heads=decoder.kv_heads,
        head_dim=decoder.key_size,
        rope_parameters={"rope_type": "default", "rope_theta": decoder.base} | decoder.scaling,
        tie_word_embeddings=decoder.tied,
        attention_bias=decoder.biases,
        mlp_bias=decoder.biases,
    )
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    weights = {name: torch.tensor(each) for name, each in decoder.weights.items()}
    model.load_state_dict({"lm_head.weight": weights["model.embed_tokens.weight"]} | weights)
    return model


class GgufDecodersTest(DecoderCase):
    def test_linnet_and_the_plain_decoder_give_the_scores_of_transformers(self):
        for name, decoder in STANDARD_DECODERS.items():
            with self.subTest(name), torch.no_grad():
                expected = in_transformers(decoder)(torch.tensor(TOKENS)).logits.numpy()
                self.assert_near(PlainDecoder(decoder).logits(TOKENS), expected)
                self.assert_gives(decoder, expected)

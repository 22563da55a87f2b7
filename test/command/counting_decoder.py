"""An ONNX decoder that recites its alphabet: after N tokens, it gives letter N.

It counts the tokens in its cache, and adds the error of each of its other inputs. So a wrong mask,
position or cache gives a wrong letter.
"""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from command_case import value

LETTERS = "abcdefghijklmnopqrstuvwxyz\n<|_>"
OPEN, CLOSE = len(LETTERS), len(LETTERS) + 1
SHAPES = {"attention_mask": [1, "total"], "cache_position": ["tokens"], "use_cache_branch": [1]}


def tokenizer_json(letters):
    markers = {OPEN: "<|im_start|>", CLOSE: "<|im_end|>"}
    return {
        "added_tokens": [
            {"id": id, "content": text, "special": True} for id, text in markers.items()
        ],
        "decoder": {"type": "Metaspace", "replacement": "\u2581"},
        "model": {"vocab": {each: index for index, each in enumerate(letters)}, "merges": []},
    }


def counting_decoder(inputs=(), ids=TensorProto.INT64, scores=TensorProto.FLOAT):
    nodes = []

    def node(op, *operands, name=None, **attributes):
        nodes.append(helper.make_node(op, operands, [name or f"v{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def constant(values, dtype=np.float32):
        return node("Constant", value=numpy_helper.from_array(np.array(values, dtype)))

    def real(name):
        return node("Cast", name, to=TensorProto.FLOAT)

    ones = node("Add", node("Mul", real("input_ids"), constant(0)), constant(1))
    new = node("Unsqueeze", ones, constant([1, 3], np.int64))
    for part in ("key", "value"):
        node("Concat", f"past_key_values.0.{part}", new, axis=2, name=f"present.0.{part}")
    past = node("ReduceSum", "past_key_values.0.key", keepdims=0)
    lengths = node("Add", node("CumSum", ones, constant(1, np.int64)), past)

    def error_of(name):
        if name == "attention_mask":
            total = node("ReduceSum", "present.0.value", keepdims=0)
            return node("Sub", node("ReduceSum", real(name), keepdims=0), total)
        if name == "use_cache_branch":
            return node("Sub", real(name), node("Sign", past))
        return node("Sub", node("Add", real(name), constant(1)), lengths)

    counts = node("Sum", lengths, *map(error_of, inputs))
    letter = node("Mod", node("Cast", counts, to=TensorProto.INT64), constant(OPEN, np.int64))
    rows = node("Gather", constant(100 * np.eye(OPEN, CLOSE + 1)), letter)
    node("Cast", rows, to=scores, name="logits")

    given = [
        value(
            name,
            SHAPES.get(name, [1, "tokens"]),
            TensorProto.BOOL if name == "use_cache_branch" else ids,
        )
        for name in ("input_ids", *inputs)
    ]
    given += [value(f"past_key_values.0.{part}", [1, 1, "past", 1]) for part in ("key", "value")]
    results = [value("logits", [1, "tokens", CLOSE + 1], scores)]
    results += [value(f"present.0.{part}", [1, 1, "total", 1]) for part in ("key", "value")]
    graph = helper.make_graph(nodes, "counting", given, results)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)

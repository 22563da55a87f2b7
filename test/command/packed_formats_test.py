"""DequantizePacked on random blocks of each format, beside ONNX's own reference."""

import numpy as np
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS

from command_case import CommandCase, value


class PackedFormatsTest(CommandCase):
    def test_each_format_is_right_or_refused_by_name(self):
        random = np.random.default_rng(0)
        for name, kind in GGUF_FORMATS.items():
            elements, size = GGUF_BLOCK_SIZES[kind]
            blocks = random.integers(0, 256, 40 * size, np.uint8)
            node = helper.make_node(
                "DequantizePacked", ["x"], ["y"], format=name, shape=[20, 2 * elements]
            )
            graph = helper.make_graph(
                [node], "test", [value("x", None, TensorProto.UINT8)], [value("y", None)]
            )
            model = helper.make_model(graph)
            arguments = [
                self.write("model.onnx", model.SerializeToString()),
                "--input",
                self.array("x.npy", blocks),
            ]
            with self.subTest(name), np.errstate(all="ignore"):
                if name.startswith(("gguf:iq1", "gguf:iq2", "gguf:iq3")):
                    self.assert_refused(["run", *arguments], name)
                else:
                    expected = ReferenceEvaluator(model).run(None, {"x": blocks})[0]
                    self.assert_same(self.outputs(*arguments)[0], expected)

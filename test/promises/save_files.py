"""Adds a release's .lnn files to the set that later releases must open.

Usage: save_files.py build/linnet test/promises/files/VERSION

Between them the models use every table of the format and every family of operators. Expected
outputs come from ONNX Runtime, which this script needs, with a current ONNX.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

RANDOM = np.random.default_rng(1)
HEADER = '<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1, "sample" : 1]>'


def floats(*shape):
    return RANDOM.uniform(-1, 1, shape).astype(np.float32)


def codes(dtype, *shape):
    return RANDOM.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)


MODELS = {
    "vision": (
        """(float[batch, 3, 8, 8] image) => (float[] scores, float[] mask, int64[] best) {
          a = Conv<pads = [1, 1, 1, 1]>(image, stem)
          b = BatchNormalization<epsilon = 0.001>(a, gain, shift, shift, gain)
          c = HardSwish(b)
          d = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(c)
          e = ConvTranspose<strides = [2, 2]>(d, up)
          twice = Constant<value_floats = [1.0, 1.0, 2.0, 2.0]>()
          mask = Resize<mode = "linear">(e, , twice)
          f = GlobalAveragePool(d)
          g = Flatten(f)
          h = Gemm<transB = 1, alpha = 0.5>(g, head)
          scores = Softmax(h)
          best = ArgMax<axis = 1>(scores)
        }""",
        {
            "stem": floats(4, 3, 3, 3),
            "gain": floats(4) + 2,
            "shift": floats(4),
            "up": floats(4, 1, 2, 2),
            "head": floats(5, 4),
        },
        [floats(2, 3, 8, 8)],
    ),
    "sequence": (
        """(int64[length, 1] tokens) => (float[] states, float[] top, int64[] places) {
          wide = Cast<to = 1>(table)
          a = Gather(wide, tokens)
          b = LayerNormalization(a, gain)
          c = LSTM<hidden_size = 4, activations = ["Sigmoid", "Tanh", "Tanh"]>(b, w, r)
          states = Einsum<equation = "tdbh,sdbh->ts">(c, c)
          two = Constant<value_ints = [2]>()
          top, places = TopK(states, two)
        }""",
        {
            "table": floats(10, 6).astype(np.float16),
            "gain": floats(6),
            "w": floats(1, 16, 6),
            "r": floats(1, 16, 4),
        },
        [np.array([[3], [9], [0], [4]])],
    ),
    "control": (
        """(float[n] x, int64 count, bool negate) => (float[] y, int64[] positive) {
          sum = Loop(count, , x) <body = g (int64 i, bool go, float[n] a) => (bool on, float[n] b) {
            on = Identity(go)
            b = Add(a, x)
          }>
          y = If(negate) <
            then_branch = t () => (float[n] u) { u = Neg(sum) },
            else_branch = e () => (float[n] v) { v = Abs(sum) }
          >
          size = Shape(y)
          limit = ConstantOfShape<value = float[1] {0.25}>(size)
          above = Greater(y, limit)
          positive = NonZero(above)
        }""",
        {},
        [floats(7), np.array(3), np.array(True)],
    ),
    "integers": (
        """(uint8[1, 4, 5, 5] x) => (uint8[] y, int32[] z) {
          y = QLinearConv(x, step, zero, kernel, step, none, coarse, zero)
          z = MatMulInteger(x, matrix, zero)
        }""",
        {
            "step": np.float32(0.02),
            "coarse": np.float32(0.11),
            "zero": np.uint8(120),
            "none": np.int8(0),
            "kernel": codes(np.int8, 3, 4, 2, 2) // 2,
            "matrix": codes(np.int8, 5, 2) // 2,
        },
        [codes(np.uint8, 1, 4, 5, 5)],
    ),
    "blocks": (
        """(float[rows, 32] x) => (float[] y, float[] z) {
          y = com.microsoft.MatMulNBits<K = 32, N = 3, bits = 4, block_size = 16>(x, packed, steps)
          matrix = DequantizeLinear<axis = 0, block_size = 16>(nibbles, scales)
          z = MatMul(x, matrix)
        }""",
        {
            "packed": codes(np.uint8, 3, 2, 8),
            "steps": floats(6),
            "nibbles": helper.make_tensor(
                "nibbles", TensorProto.INT4, [32, 2], [*range(-8, 8)] * 4
            ),
            "scales": floats(2, 2),
        },
        [floats(2, 32)],
    ),
}

# program_0_1.cpp knows the results of this one.
DENSE = """(float[rows, 2] x) => (float[rows, 2] y) {
  product = MatMul(x, weights)
  y = Relu(product)
}"""
DENSE_WEIGHTS = {"weights": np.array([[1, 2], [3, -4]], np.float32)}


def parse(text, weights):
    model = onnx.parser.parse_model(f"{HEADER} model {text}")
    for name, value in weights.items():
        made = isinstance(value, TensorProto)
        model.graph.initializer.append(value if made else numpy_helper.from_array(value, name))
    return model


def convert(linnet, model, path):
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        onnx.save(model, file.name)
        subprocess.run([linnet, "convert", file.name, path], check=True)


def main(linnet, folder):
    folder.mkdir(parents=True)
    exact = onnxruntime.SessionOptions()
    exact.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    for name, (text, weights, inputs) in MODELS.items():
        model = parse(text, weights)
        convert(linnet, model, folder / f"{name}.lnn")
        session = onnxruntime.InferenceSession(model.SerializeToString(), exact)
        names = [each.name for each in session.get_inputs()]
        outputs = session.run(None, dict(zip(names, inputs, strict=True)))
        record = {f"input_{index}": each for index, each in enumerate(inputs)}
        record |= {f"output_{index}": each for index, each in enumerate(outputs)}
        np.savez(folder / f"{name}.npz", **record)
    convert(linnet, parse(DENSE, DENSE_WEIGHTS), folder / "dense.lnn")
    onnx.save(parse(DENSE.replace("Relu", "sample.Rectify"), DENSE_WEIGHTS), folder / "custom.onnx")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))

#!/usr/bin/env python3
"""Shows that loading grows in proportion to the graph, and that a .lnn file can pass 2 GiB.

Run it with a Python that has NumPy and ONNX. It needs 5 GB in the temporary folder.
"""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

LINNET = str(Path(__file__).resolve().parents[1] / "build/linnet")


def save(path: Path, nodes: list[onnx.NodeProto], weights: list[TensorProto], shape: list) -> None:
    ends = [nodes[0].input[0], nodes[-1].output[0]]
    values = [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name in ends]
    graph = helper.make_graph(nodes, "graph", values[:1], values[1:], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)


def report(label: str, path: Path) -> None:
    command = [LINNET, "bench", str(path), "--threads", "1", "--runs", "1", "--json"]
    times = json.loads(subprocess.check_output(command))[0]
    print(f"{label}: load {times['load_ms']:.0f} ms, first run {times['first_run_ms']:.0f} ms")


def residual_blocks(path: Path, count: int) -> None:
    random = np.random.default_rng(0)
    nodes, weights = [], []
    for block in range(count // 5):
        x, y, name = f"x{block}", f"x{block + 1}", f"{block}_"
        weights.append(numpy_helper.from_array(random.random((4, 4, 1, 1), np.float32), name + "w"))
        nodes += [
            helper.make_node("Conv", [x, name + "w"], [name + "a"]),
            helper.make_node("Sigmoid", [name + "a"], [name + "b"]),
            helper.make_node("Mul", [name + "a", name + "b"], [name + "c"]),
            helper.make_node("Add", [name + "c", x], [name + "d"]),
            helper.make_node("Softmax", [name + "d"], [y], axis=1),
        ]
    save(path, nodes, weights, [1, 4, 3, 3])


def wide_layers(path: Path, side: int, count: int) -> None:
    nodes, weights = [], []
    for layer in range(count):
        np.full((side, side), (layer + 1) / side, np.float32).tofile(path.with_name(f"w{layer}"))
        tensor = TensorProto(name=f"w{layer}", data_type=TensorProto.FLOAT, dims=[side, side])
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value=tensor.name)
        weights.append(tensor)
        nodes.append(helper.make_node("MatMul", [f"x{layer}", tensor.name], [f"x{layer + 1}"]))
    save(path, nodes, weights, [1, side])


def main(folder: Path) -> None:
    source, native = folder / "model.onnx", folder / "model.lnn"
    for count in (5_000, 50_000):
        residual_blocks(source, count)
        report(f"{count} nodes", source)

    wide_layers(source, 8192, 9)
    subprocess.check_output([LINNET, "convert", source, native])
    report(f".lnn of {native.stat().st_size / 2**30:.2f} GiB", native)
    np.save(folder / "x.npy", np.ones((1, 8192), np.float32))
    subprocess.check_output(
        [LINNET, "run", native, f"--input={folder}/x.npy", "--output-dir", folder]
    )
    np.testing.assert_allclose(np.load(folder / "output_0.npy"), 362880, rtol=1e-3)  # 9!


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))

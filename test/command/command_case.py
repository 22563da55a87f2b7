"""What the command's tests share: a scratch folder, small ONNX models, and ways to call it."""

import os
import subprocess
import tempfile
import unittest
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

DIGITS = Path(__file__).resolve().parents[2] / "examples" / "digits"
COMMAND = [*os.environ.get("EMULATOR", "").split(), os.environ["LINNET"]]

Sizes = Sequence[int | str] | None


def value(name: str, shape: Sizes, element: int = TensorProto.FLOAT) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, element, shape)


class CommandCase(unittest.TestCase):
    """Each test has a scratch folder, in which the command runs."""

    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def write(self, name: str, content: bytes) -> str:
        (self.folder / name).write_bytes(content)
        return name

    def array(self, name: str, values: Any) -> str:
        np.save(self.folder / name, values)
        return name

    def model(
        self,
        nodes: Sequence[onnx.NodeProto],
        inputs: Sequence[onnx.ValueInfoProto],
        outputs: Sequence[onnx.ValueInfoProto],
        name: str = "model.onnx",
    ) -> str:
        graph = helper.make_graph(nodes, "test", inputs, outputs)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        return self.write(name, model.SerializeToString())

    def identity(self, shape: Sizes, element: int = TensorProto.FLOAT) -> str:
        node = helper.make_node("Identity", ["x"], ["y"])
        return self.model([node], [value("x", shape, element)], [value("y", shape, element)])

    def difference(self, name: str = "model.onnx") -> str:
        """Gives a - b and then b - a, for vectors of any one length."""
        nodes = [
            helper.make_node("Sub", ["a", "b"], ["forward"], name="first"),
            helper.make_node("Sub", ["b", "a"], ["backward"], name="second"),
        ]
        values = [value(each, ["length"]) for each in ("a", "b", "forward", "backward")]
        return self.model(nodes, values[:2], values[2:], name)

    def call(self, *arguments: object, **options: Any) -> subprocess.CompletedProcess[str]:
        """Output that is not UTF-8 fails the test."""
        settings = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": 120} | options
        command = [*COMMAND, *map(str, arguments)]
        return subprocess.run(command, cwd=self.folder, encoding="utf-8", check=False, **settings)

    def succeed(self, *arguments: object, **options: Any) -> str:
        done = self.call(*arguments, **options)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout

    def outputs(self, model: object, *arguments: object, **options: Any) -> list[np.ndarray]:
        with tempfile.TemporaryDirectory() as folder:
            self.succeed("run", model, *arguments, "--output-dir", folder, **options)
            count = len(os.listdir(folder))
            return [np.load(f"{folder}/output_{index}.npy") for index in range(count)]

    def assert_refused(
        self, arguments: Sequence[object], *phrases: str, status: int = 1, **options: Any
    ) -> None:
        """The command says why, prints no result, and neither makes nor changes a file."""
        before = self.files()
        done = self.call(*arguments, **options)
        self.assertEqual(done.returncode, status, done.stderr)
        self.assertFalse(done.stdout)
        for phrase in ("linnet: ", *phrases):
            self.assertIn(phrase, done.stderr)
        self.assertEqual(self.files(), before)

    def assert_same(self, actual: np.ndarray, expected: np.ndarray) -> None:
        self.assertEqual((actual.dtype, actual.shape), (expected.dtype, expected.shape))
        np.testing.assert_array_equal(actual, expected)

    def files(self) -> dict[Path, bytes]:
        return {path: path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}

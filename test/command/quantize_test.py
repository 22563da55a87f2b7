import shutil

import numpy as np
from onnx import helper, numpy_helper

from command_case import DIGITS, CommandCase, value

MODEL = DIGITS / "digits.onnx"
SEVEN = DIGITS / "seven.png"


class QuantizeTest(CommandCase):
    def samples(self):
        (self.folder / "samples").mkdir()
        shutil.copy(SEVEN, self.folder / "samples")
        self.write("samples/.DS_Store", b"\0")
        for seed in range(4):
            self.array(f"samples/{seed}.npy", np.random.default_rng(seed).random((1, 1, 8, 8)))
        return "samples"

    def test_each_type_is_smaller_and_reads_the_digit(self):
        samples = self.samples()
        shares = {"fp16-weights": 0.6, "int8-weights": 0.35, "int4-weights": 0.3, "int8": 0.35}
        for kind, share in shares.items():
            with self.subTest(kind):
                flags = ["--to", kind, "--samples", samples]
                report = self.succeed("quantize", MODEL, "small.lnn", *flags)
                self.assertRegex(report, r"Conv +\w+ +\d+\.\d\d% +\d+\.\d\d%")
                size = (self.folder / "small.lnn").stat().st_size
                self.assertLess(size, share * MODEL.stat().st_size)
                self.assertEqual(self.outputs("small.lnn", "--input", SEVEN)[0].argmax(), 7)

    def test_a_layer_is_kept_by_the_name_in_the_report(self):
        name = self.succeed("quantize", MODEL, "a.lnn", "--to", "int8-weights").split("\n")[1]
        flags = ["--to", "int8-weights", "--keep", name.split()[0]]
        lines = self.succeed("quantize", MODEL, "b.lnn", *flags).splitlines()
        self.assertEqual([line.split()[2] for line in lines[1:3]], ["float32", "int8"])

    def test_samples_of_several_inputs_are_folders(self):
        weights = numpy_helper.from_array(np.eye(2, dtype=np.float32))
        nodes = [
            helper.make_node("Constant", [], ["w"], value=weights),
            helper.make_node("MatMul", ["b", "w"], ["product"]),
            helper.make_node("Add", ["a", "product"], ["y"]),
        ]
        model = self.model(nodes, [value("b", [1, 2]), value("a", [2])], [value("y", [1, 2])])
        (self.folder / "samples/first").mkdir(parents=True)
        a, b = (
            self.array("samples/first/a.npy", [1, 2]),
            self.array("samples/first/b.npy", [[0, 4]]),
        )
        command = ["quantize", model, "small.lnn", "--to", "int8", "--samples"]
        self.succeed(*command, "samples")
        np.testing.assert_allclose(self.outputs("small.lnn", "--input", b, a)[0], [[1, 6]], 1e-6)
        self.assert_refused([*command, "samples/first"], "a file for each of the model's 2 inputs")

    def test_mistakes_leave_no_file(self):
        command = ["quantize", MODEL, "small.lnn", "--to", "int8"]
        self.assert_refused(command, "samples", status=2)
        self.assert_refused([*command, "--samples", "nowhere"], "nowhere")
        samples = self.samples()
        self.assert_refused([*command, "--samples", samples, "--keep", "head"], "head", status=2)
        self.write("samples/notes.txt", b"calibration set")
        self.assert_refused([*command, "--samples", samples], "notes.txt")

"""`convert`, `info`, `cpu`, help, and wrong usage."""

import os

from command_case import DIGITS, CommandCase


class SubcommandsTest(CommandCase):
    def test_a_converted_model_gives_the_same_bits(self) -> None:
        self.succeed("convert", DIGITS / "digits.onnx", "digits.lnn")
        self.succeed("convert", "digits.lnn", "digits.lnn")
        image = ["--input", DIGITS / "seven.png"]
        expected = self.outputs(DIGITS / "digits.onnx", *image)[0]
        self.assert_same(self.outputs("digits.lnn", *image)[0], expected)

    def test_info(self) -> None:
        text = self.succeed("info", DIGITS / "digits.onnx")
        for pattern in (
            r"format +onnx",
            r"image +float32 +\[1, 1, 8, 8\]",
            r"probabilities +float32 +\[1, 10\]",
            r"Conv +3",
            r"arena +[1-9][\d.]* KB",
        ):
            self.assertRegex(text, pattern)
        text = self.succeed("info", self.difference(), "--shape", "a=1000")
        self.assertIn("memory for [1000], [1000]", text)

    def test_cpu_obeys_the_cap_and_the_affinity_mask(self) -> None:
        def use_one_cpu() -> None:
            os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])

        capped = os.environ | {"LINNET_ISA": "portable"}
        text = self.succeed("cpu", env=capped, preexec_fn=use_one_cpu)
        self.assertRegex(text, r"^tier +portable\n")
        self.assertRegex(text, r"default threads +1\n")

    def test_help(self) -> None:
        overview = self.succeed("--help")
        for name in ("run", "bench", "convert", "info", "cpu"):
            self.assertIn(f"  {name} ", overview)
            self.assertIn(f"linnet {name}", self.succeed(name, "--help"))
        self.assertRegex(self.succeed("--version"), r"^linnet \d+\.\d+\.\d+\n$")

    def test_wrong_usage(self) -> None:
        self.identity([1])
        self.assertEqual(self.call().returncode, 2)
        for line in [
            "fly",
            "run",
            "run model.onnx --colour",
            "run model.onnx --top 0",
            "bench model.onnx --runs 0",
            "bench model.onnx --threads -1",
            "bench model.onnx --threads many",
            "bench model.onnx --precision fp8",
            "bench model.onnx --memory-limit -5",
            "bench model.onnx --seed -1",
            "bench model.onnx --seed 99999999999999999999999",
            "bench model.onnx --cpus 99999",
            "bench model.onnx --shape 1xx2",
            "bench model.onnx model.onnx --trace trace.json",
            "convert model.onnx",
            "convert other.lnn model.onnx",
        ]:
            with self.subTest(line):
                self.assert_refused(line.split(), status=2)

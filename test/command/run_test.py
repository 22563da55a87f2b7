"""`linnet run`: matching inputs, reporting outputs, and refusing without leaving anything."""

import resource

import numpy as np
from onnx import helper

from command_case import DIGITS, CommandCase, value


class RunTest(CommandCase):
    def setUp(self) -> None:
        super().setUp()
        self.array("five.npy", np.full(300, 5, "f4"))
        self.array("two.npy", np.full(300, 2, "f4"))
        self.whole = ["run", self.difference(), "--input", "five.npy", "two.npy"]

    def test_inputs_go_by_name_and_then_in_order(self) -> None:
        self.array("b=odd.npy", np.full(300, 1, "f4"))
        for arguments, expected in [
            (["five.npy", "two.npy"], 3),
            (["five.npy", "--input", "two.npy"], 3),
            (["b=five.npy", "a=two.npy"], -3),
            (["five.npy", "a=two.npy"], -3),
            (["five.npy", "./b=odd.npy"], 4),
        ]:
            forward, backward = self.outputs("model.onnx", "--input", *arguments)
            self.assert_same(forward, np.full(300, expected, "f4"))
            self.assert_same(backward, -forward)

    def test_summary(self) -> None:
        text = self.succeed("run", self.identity([3]), "--input", self.array("x.npy", [1, -4, 9]))
        self.assertEqual(" ".join(text.splitlines()[1].split()), "y float32 [3] -4 2 9 1 -4 9")

    def test_top_scores_of_each_row(self) -> None:
        scores = self.array("x.npy", [[1, 3, 2], [np.nan, 4, 4]])
        labels = self.write("labels.txt", b"\xef\xbb\xbfant\r\nbee\r\ncat\r\n")
        run = ["run", self.identity([2, 3]), "--input", scores, "--top", 2, "--labels", labels]
        rows = [line.split() for line in self.succeed(*run).splitlines() if "." in line]
        self.assertEqual([row[2] for row in rows], ["bee", "cat", "bee", "cat"])
        self.assertEqual(rows[0], ["1", "3.0000", "bee"])
        self.write(labels, b"ant\nbee\n")
        self.assert_refused([*run, "--output-dir", "out"], "2 labels", "3 classes")

    def test_a_blank_line_is_a_label_only_if_a_class_needs_it(self) -> None:
        run = ["run", self.identity([3]), "--input", self.array("x.npy", [3, 2, 1])]
        for text, expected in [
            (b"ant\nbee\ncat\n   \n", ["ant", "bee", "cat"]),
            (b" \r\nant\r\n\t\r\nbee\r\n\r\ncat", ["ant", "bee", "cat"]),
            (b"ant\n \ncat\n  \n", ["ant", "", "cat"]),
            (b"ant\nbee\n \n", ["ant", "bee", ""]),
        ]:
            with self.subTest(text):
                table = self.succeed(*run, "--labels", self.write("labels.txt", text))
                rows = [line.split() for line in table.splitlines() if "." in line]
                self.assertEqual(["".join(row[2:]) for row in rows], expected)
        self.write("labels.txt", b"ant\n \n \nbee\n")
        self.assert_refused([*run, "--labels", "labels.txt"], "2 labels on 4 lines", "3 classes")

    def test_the_demo_reads_its_digit(self) -> None:
        arguments = ["--input", DIGITS / "seven.png", "--top", 1, "--labels", DIGITS / "labels.txt"]
        _, score, label = self.succeed("run", DIGITS / "digits.onnx", *arguments).split()[-3:]
        self.assertEqual(label, "seven")
        self.assertGreater(float(score), 0.9)

    def test_session_flags_keep_the_result(self) -> None:
        run = [DIGITS / "digits.onnx", "--input", DIGITS / "seven.png"]
        expected = self.outputs(*run)[0]
        for flags in [
            "--threads 3 --power high --decrease-rate 30",
            "--memory low --memory-limit 64 --check-nan",
            "--weight-cache .",
            "--weight-cache .",
            "--weight-dir . --activation-dir .",
            "--no-optimize",
        ]:
            with self.subTest(flags):
                np.testing.assert_allclose(
                    self.outputs(*run, *flags.split())[0], expected, atol=1e-5
                )

    def test_wrong_inputs(self) -> None:
        self.array("square.npy", np.zeros((2, 2)))
        for inputs, *phrases in [
            (["five.npy"], "'b'", "missing"),
            (["five.npy", "absent.npy"], "absent.npy", "no such file"),
            (["five.npy", "."], "folder"),
            (["c=five.npy"], "'c'", "'a' (float32 [length])"),
            (["a=five.npy", "a=two.npy"], "twice"),
            (["five.npy", "two.npy", "two.npy"], "no input is left"),
            (["five.npy", "square.npy"], "[2, 2]", "[length]"),
            (["five.npy", self.array("short.npy", [1, 2])], "300"),
        ]:
            run = ["run", "model.onnx", "--input", *inputs, "--output-dir", "out"]
            self.assert_refused(run, *phrases)

    def test_wrong_models(self) -> None:
        nodes = [helper.make_node("Fold", ["x"], ["t"]), helper.make_node("Spindle", ["t"], ["y"])]
        for model, *phrases in [
            ("absent.onnx", "absent.onnx"),
            (self.write("a.onnx", b""), "empty"),
            (self.write("b.onnx", b"<!DOCTYPE html><html></html>"), "HTML"),
            (self.write("c.onnx", b"version https://git-lfs.github.com/spec/v1\n"), "LFS"),
            (self.write("d.onnx", (DIGITS / "digits.onnx").read_bytes()[:9000]), "cut"),
            (self.model(nodes, [value("x", [1])], [value("y", [1])]), "Fold", "Spindle"),
        ]:
            for arguments in (["run", model], ["bench", model], ["convert", model, "out.lnn"]):
                self.assert_refused(arguments, *phrases)

    def test_the_nan_check_names_the_node(self) -> None:
        self.array("two.npy", np.full(300, np.nan, "f4"))
        self.assert_refused([*self.whole, "--check-nan", "--output-dir", "out"], "first")

    def test_the_memory_limit_refuses(self) -> None:
        bench = ["bench", "model.onnx", "--shape", "a=1000000", "--memory-limit", 1]
        self.assert_refused(bench, "limit")

    def test_no_input_is_made_up_past_the_memory_limit(self) -> None:
        bench = ["bench", "model.onnx", "--shape", "a=99999999999999", "--memory-limit", 100]
        self.assert_refused(bench, "'a' of shape [99999999999999]", "limit")

    def test_no_output_appears_unless_all_can(self) -> None:
        (self.folder / "out" / "output_1.npy").mkdir(parents=True)
        self.write("out/output_0.npy", b"an earlier result")
        self.assert_refused([*self.whole, "--output-dir", "out"], "output_1.npy")
        self.assert_refused([*self.whole, "--output-dir", "five.npy"], "five.npy")

    def test_a_failed_write_leaves_nothing(self) -> None:
        def limit_file_size() -> None:
            resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))

        for arguments in (
            [*self.whole, "--output-dir", "."],
            ["convert", DIGITS / "digits.onnx", "out.lnn"],
        ):
            self.assert_refused(arguments, "cannot write", preexec_fn=limit_file_size)

    def test_a_full_standard_output_is_reported(self) -> None:
        with open("/dev/full", "w") as full:
            self.assert_refused(self.whole, "cannot write", stdout=full)

"""Names in a model or a path cannot break JSON, choose where files go, or drive a terminal."""

import json
import os
import pty

from onnx import helper

from command_case import CommandCase, value

# The question marks become bytes that are not UTF-8.
NAME = '../"é\\\x1b[31m\x07\r\x9b\u202e%s%n??'
HARMFUL = "[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]"


class HostileNamesTest(CommandCase):
    def setUp(self) -> None:
        super().setUp()
        self.path = self.hostile_model("Relu")
        self.input = self.array("x.npy", [1.0])

    def hostile_model(self, op: str) -> str:
        node = helper.make_node(op, [f"{NAME}in"], [f"{NAME}out"], name=NAME)
        values = [value(f"{NAME}in", [NAME]), value(f"{NAME}out", [NAME])]
        path = self.model([node], values[:1], values[1:], '\x1b[31m"\udcff.onnx')
        return self.write(path, (self.folder / path).read_bytes().replace(b"??", b"\xff\xc0"))

    def assert_harmless(self, *arguments: object, status: int = 0) -> None:
        done = self.call(*arguments)
        self.assertEqual(done.returncode, status, done.stderr)
        self.assertNotRegex(done.stdout + done.stderr, HARMFUL)
        self.assertIn('"é\\\\x1b[31m\\x07\\x0d', done.stdout + done.stderr)

    def test_results_and_messages(self) -> None:
        labels = self.write("labels.txt", NAME.replace("\r", "\\x0d").encode())
        self.assert_harmless("info", self.path)
        self.assert_harmless("run", self.path, "--input", self.input)
        self.assert_harmless("run", self.path, "--input", self.input, "--labels", labels)
        self.assert_harmless("bench", self.path, "--profile", "--runs", 1)
        self.assert_harmless("run", self.path, status=1)
        self.assert_harmless("info", NAME[3:], status=1)
        self.assert_harmless(NAME, status=2)
        self.assert_harmless("info", self.hostile_model(NAME), status=1)

    def test_json_and_traces_parse(self) -> None:
        text = self.succeed("bench", self.path, "--json", "--runs", 1, "--trace", "trace.json")
        self.assertNotRegex(text, HARMFUL)
        self.assertEqual(json.loads(text)[0]["inputs"][0]["name"], NAME[:-2] + "\ufffd\ufffdin")
        self.assertTrue(json.loads((self.folder / "trace.json").read_text())["traceEvents"])

    def test_outputs_are_named_by_position(self) -> None:
        before = self.files().keys()
        self.succeed("run", self.path, "--input", self.input, "--output-dir", "a/b")
        self.assertEqual(self.files().keys() - before, {self.folder / "a/b/output_0.npy"})

    def test_progress_shows_only_on_a_terminal(self) -> None:
        bench = ["bench", self.path, "--input", self.input, "--runs", 1]
        self.assertEqual(self.call(*bench).stderr, "")
        reader, terminal = pty.openpty()
        self.addCleanup(os.close, reader)
        self.addCleanup(os.close, terminal)
        self.succeed(*bench, stderr=terminal)
        os.write(terminal, b"$")
        shown = b""
        while not shown.endswith(b"$"):
            shown += os.read(reader, 4096)
        self.assertIn(b"\\xff.onnx: first run", shown)
        self.assertNotIn(b"\x1b[31m", shown)
        self.assertTrue(shown.endswith(b"\r\x1b[K$"))

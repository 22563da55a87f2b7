"""What the files that the command writes keep of a model, and who can read them."""

import json
import os
import shutil
import stat

import onnx

from command_case import DIGITS, CommandCase

IMAGE = ("--input", DIGITS / "seven.png")


class ModelFilesTest(CommandCase):
    def setUp(self) -> None:
        super().setUp()
        self.addCleanup(os.umask, os.umask(0o022))

    def digits(self, mode: int) -> str:
        shutil.copy(DIGITS / "digits.onnx", self.folder)
        (self.folder / "digits.onnx").chmod(mode)
        return "digits.onnx"

    def mode(self, name: object) -> int:
        return stat.S_IMODE((self.folder / str(name)).stat().st_mode)

    def existing(self, name: str, mode: int) -> str:
        (self.folder / self.write(name, b"old")).chmod(mode)
        return name

    def test_a_new_model_is_no_more_readable_than_its_source(self) -> None:
        for mode, expected in (0o600, 0o600), (0o640, 0o640), (0o444, 0o644):
            for subcommand in "convert", "quantize":
                name = f"{subcommand}{mode}.lnn"
                self.succeed(subcommand, self.digits(mode), name)
                self.assertEqual(self.mode(name), expected)

    def test_private_external_data_makes_the_model_private(self) -> None:
        model = onnx.load(DIGITS / "digits.onnx")
        onnx.save(model, str(self.folder / "net.onnx"), save_as_external_data=True, location="data")
        (self.folder / "data").chmod(0o600)
        self.succeed("convert", "net.onnx", "net.lnn")
        self.assertEqual(self.mode("net.lnn"), 0o600)

    def test_a_replaced_file_keeps_its_permissions(self) -> None:
        model = self.digits(0o644)
        for mode in 0o600, 0o664:
            names = [self.existing(name, mode) for name in ("a.lnn", "b.lnn", "output_0.npy", "t")]
            self.succeed("convert", model, "a.lnn")
            self.succeed("quantize", model, "b.lnn")
            self.succeed("run", model, *IMAGE, "--output-dir", ".")
            self.succeed("bench", model, "--runs", 1, "--trace", "t")
            self.assertEqual([self.mode(name) for name in names], [mode] * 4)
        self.succeed("convert", self.digits(0o600), "a.lnn")
        self.assertEqual(self.mode("a.lnn"), 0o600)
        self.succeed("run", model, *IMAGE, "--output-dir", "new")
        self.assertEqual(self.mode("new/output_0.npy"), 0o644)

    def test_a_weight_cache_is_private_and_serves_with_or_without_mapping(self) -> None:
        model = self.digits(0o644)
        expected = self.outputs(model, *IMAGE)[0]
        for cache, flags in ("a/read", []), ("a/mapped", ["--map-files"]):
            self.outputs(model, *IMAGE, "--weight-cache", cache, *flags)
            files = {path: path.stat().st_ino for path in (self.folder / cache).iterdir()}
            self.assertEqual({self.mode(path) for path in files}, {0o600})
            self.assertEqual([self.mode("a"), self.mode(cache)], [0o700, 0o700])
            for later in [], ["--map-files"]:
                actual = self.outputs(model, *IMAGE, "--weight-cache", cache, *later)[0]
                self.assert_same(actual, expected)
                self.assertEqual({path: path.stat().st_ino for path in files}, files)

    def test_metadata_is_shown_and_survives(self) -> None:
        model = onnx.load(DIGITS / "digits.onnx")
        metadata = {"names": "{0: 'zéro'}\n" * 100, 'a"\x1b[2J\0': "", "format": "??"}
        onnx.helper.set_model_props(model, metadata)
        model.doc_string, model.domain, model.model_version = "Reads digits", "org.example", 7
        model.graph.name, model.graph.doc_string = "main", "Three layers"
        self.write("net.onnx", model.SerializeToString().replace(b"\x12\x02??", b"\x12\x02\xff!"))
        self.succeed("convert", "net.onnx", "net.lnn")
        self.succeed("quantize", "net.lnn", "small.lnn")
        expected = {
            "metadata": metadata | {"format": "\ufffd!"},
            "doc_string": "Reads digits",
            "domain": "org.example",
            "model_version": 7,
            "graph_name": "main",
            "graph_doc_string": "Three layers",
            "inputs": [{"name": "image", "type": "float32", "shape": [1, 1, 8, 8]}],
        }
        for name in "net.onnx", "net.lnn", "small.lnn":
            described = json.loads(self.succeed("info", name, "--json"))
            self.assertEqual({key: described[key] for key in expected}, expected)
            text = self.succeed("info", name)
            self.assertRegex(text, r"format +\\xff!")
            self.assertNotIn("\x1b", text)

    def test_a_model_without_metadata_has_an_empty_object(self) -> None:
        described = json.loads(self.succeed("info", self.identity(None), "--json"))
        self.assertEqual((described["metadata"], described["memory"]), ({}, None))

"""`linnet quantize` loses no more than ONNX Runtime's quantiser, on inputs new to both."""

import logging
import os
import pydoc_data.topics
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np
import onnx.version_converter
import onnxruntime
import tokenizers
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from PIL import Image

import sources
from comparison import samples

logging.disable(logging.WARNING)  # Importing the quantiser turns on every library's log.


def crops(names, count):
    """Normalised, seeded crops of the photos that scikit-image ships."""
    random = np.random.default_rng(0)
    for index in range(count):
        path = sources.package_file("scikit-image", f"skimage/data/{names[index % len(names)]}.*")
        with Image.open(path) as photo:
            side = int(min(photo.size) * random.uniform(0.5, 1))
            left, top = (random.integers(size - side + 1) for size in photo.size)
            part = photo.convert("RGB").resize((224, 224), box=(left, top, left + side, top + side))
        pixels = (np.asarray(part) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        yield {"image": pixels.transpose(2, 0, 1)[None].astype(np.float32, order="C")}


class Reader(quantization.CalibrationDataReader):
    def __init__(self, feeds):
        self.feeds = iter(feeds)

    def get_next(self):
        return next(self.feeds, None)


class QuantizingTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.theirs = self.folder / "theirs.onnx"

    def linnet(self, *arguments):
        subprocess.run(
            [os.environ["LINNET"], *map(str, arguments)], check=True, capture_output=True
        )

    def save(self, feeds, name):
        folders = [self.folder / name / f"{index:03}" for index in range(len(feeds))]
        for folder, feed in zip(folders, feeds, strict=True):
            folder.mkdir(parents=True, exist_ok=True)
            for key, values in feed.items():
                np.save(folder / f"{key}.npy", values)
        return folders

    def assert_no_worse(self, model, kind, seen, unseen):
        def in_onnxruntime(path):
            session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
            return np.concatenate([session.run(None, feed)[0].ravel() for feed in unseen])

        self.save(seen, "seen")
        small = self.folder / "ours.lnn"
        self.linnet("quantize", model, small, "--to", kind, "--samples", self.folder / "seen")
        outputs = []
        for folder in self.save(unseen, "unseen"):
            inputs = [f"{path.stem}={path}" for path in folder.iterdir()]
            self.linnet("run", small, "--input", *inputs, "--output-dir", self.folder / "out")
            outputs.append(samples.load_outputs(self.folder / "out")[0].ravel())
        exact = in_onnxruntime(model)
        ours, theirs = (
            np.linalg.norm(values - exact) / np.linalg.norm(exact)
            for values in (np.concatenate(outputs), in_onnxruntime(self.theirs))
        )
        print(f"\n{model.stem} {kind}: error {ours:.2%}; ONNX Runtime's {theirs:.2%}")
        self.assertLessEqual(ours, theirs)

    def calibrate_theirs(self, model, seen):
        quantization.quantize_static(
            model,
            self.theirs,
            Reader(seen),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
        )

    def test_resnet(self):
        model = sources.resnet(18)
        seen = list(crops(["astronaut", "rocket", "motorcycle_left", "ihc"], 48))
        self.calibrate_theirs(model, seen)
        self.assert_no_worse(model, "int8", seen, list(crops(["coffee", "chelsea", "camera"], 24)))

    def test_minilm(self):
        name = "Xenova/all-MiniLM-L6-v2"
        model = sources.copied("all_minilm_l6_v2", sources.hub_file(name, "onnx/model.onnx"))
        tokenizer = tokenizers.Tokenizer.from_file(str(sources.hub_file(name, "tokenizer.json")))
        tokenizer.no_padding()
        feeds = []
        for _, text in sorted(pydoc_data.topics.topics.items())[:48]:
            ids = np.array([tokenizer.encode(text.replace("*", "")[:300]).ids])
            feeds.append(
                {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
            )
        seen, unseen = feeds[::2], feeds[1::2]

        # Scales for each channel need opset 13.
        newer = self.folder / "newer.onnx"
        onnx.save(onnx.version_converter.convert_version(onnx.load(model), 13), newer)
        self.calibrate_theirs(newer, seen)
        self.assert_no_worse(model, "int8", seen, unseen)

        quantization.quantize_dynamic(model, self.theirs, per_channel=True)
        self.assert_no_worse(model, "int8-weights", seen, unseen)

        blocks = MatMulNBitsQuantizer(onnx.load(model), block_size=32, is_symmetric=False)
        blocks.process()
        onnx.save(blocks.model.model, self.theirs)
        self.assert_no_worse(model, "int4-weights", seen, unseen)

"""Trained models do their real jobs in Linnet, and agree with ONNX Runtime at every step.

Each model is left in the cache folder beside one set of its inputs, for `linnet bench`.
"""

import json
import os
import subprocess
import tempfile
import unittest
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime
import timm.data
import tokenizers
import torch
import transformers
from PIL import Image, ImageDraw, ImageFont

import sources
from comparison import samples

TOLERANCE = 1e-4

SENTENCE = "a little bird is singing in the morning"
PHONEMES = "ɐ lˈɪɾəl bˈɜːd ɪz sˈɪŋɪŋ ɪnðə mˈɔːɹnɪŋ."  # noqa: RUF001
VOICE = ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
VOICE_RATE = 22050


def reference(model: Path, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    names = [each.name for each in session.get_inputs()]
    return session.run(None, dict(zip(names, inputs, strict=True)))


def voice() -> tuple[Path, list[np.ndarray]]:
    """The model, and the inputs that have it say the sentence without noise."""
    settings = json.loads(sources.hub_file(VOICE[0], f"{VOICE[1]}.json").read_text())
    symbols = f"^_{'_'.join(PHONEMES)}_$"
    ids = np.array([[settings["phoneme_id_map"][symbol][0] for symbol in symbols]])
    noise_length_noise = np.array([0, 1, 0], np.float32)
    model = sources.copied("piper_ljspeech", sources.hub_file(*VOICE))
    return model, [ids, np.array([len(symbols)]), noise_length_noise]


def as_ocr_input(picture: Image.Image) -> np.ndarray:
    return (np.asarray(picture, np.float32) / 127.5 - 1).transpose(2, 0, 1)[None].copy()


class TasksTest(unittest.TestCase):
    def linnet(self, *arguments: object) -> str:
        command = [os.environ["LINNET"], *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout

    def infer(self, model: Path, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        samples.save_inputs(model, inputs)
        with tempfile.TemporaryDirectory() as folder:
            files = samples.input_files(model)
            self.linnet("run", model, "--input", *files, "--output-dir", folder)
            return samples.load_outputs(Path(folder))

    def assert_agree(self, actual: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> None:
        self.assertEqual([each.shape for each in actual], [each.shape for each in expected])
        self.assertLess(samples.relative_error(actual, expected), TOLERANCE)

    def checked(self, model: Path, *inputs: np.ndarray) -> np.ndarray:
        """Linnet's first output."""
        outputs = self.infer(model, inputs)
        self.assert_agree(outputs, reference(model, inputs))
        return outputs[0]

    def test_sentence_embeddings(self) -> None:
        name = "Xenova/all-MiniLM-L6-v2"
        model = sources.copied("all_minilm_l6_v2", sources.hub_file(name, "onnx/model.onnx"))
        tokenizer = tokenizers.Tokenizer.from_file(str(sources.hub_file(name, "tokenizer.json")))
        tokenizer.enable_padding()
        tokenizer.no_truncation()

        def embed(*sentences: str) -> np.ndarray:
            ids = np.array([each.ids for each in tokenizer.encode_batch(sentences)])
            mask = np.sign(ids)
            sums = (self.checked(model, ids, mask, np.zeros_like(ids)) * mask[..., None]).sum(1)
            return sums / np.linalg.norm(sums, axis=1, keepdims=True)

        bird, finch, tax = embed(
            "A bird sings.", "A small finch is chirping nearby.", "Tax is due."
        )
        self.assertGreater(bird @ finch, bird @ tax + 0.3)
        np.testing.assert_allclose(embed("A bird sings.")[0], bird, atol=1e-5)
        embed("", f"{SENTENCE}. " * 30)
        embed(f"{SENTENCE}. " * 14)

    def test_photo(self) -> None:
        photo, labels = sources.FOLDER / "photo.jpg", sources.FOLDER / "labels.txt"
        labels.write_text("\n".join(timm.data.ImageNetInfo().label_descriptions()))
        with Image.open(sources.package_file("scikit-image", "skimage/data/coffee.png")) as picture:
            picture.save(photo, quality=90)
            pixels = np.asarray(picture.resize((224, 224), Image.Resampling.BILINEAR)) / 255
        normalized = (pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        planes = normalized.transpose(2, 0, 1)[None].astype(np.float32, order="C")

        flags = ["--mean", "0.485,0.456,0.406", "--std", "0.229,0.224,0.225", "--top", 5]
        for model in (sources.resnet(18), sources.resnet(50)):
            self.checked(model, planes)
            printed = self.linnet("run", model, "--input", photo, *flags, "--labels", labels)
            self.assertIn("espresso", printed.splitlines()[1])

    def test_reading_text(self) -> None:
        detector, recognizer = (
            sources.copied(
                f"ocr_{part}", sources.package_file("rapidocr", f"rapidocr/models/*_{part}_*")
            )
            for part in ("det", "rec")
        )
        line = "Linnets sing 42 songs"
        page = Image.new("RGB", (640, 320), "white")
        ImageDraw.Draw(page).text((90, 130), line, "black", ImageFont.load_default(40))

        rows, columns = np.nonzero(self.checked(detector, as_ocr_input(page))[0, 0] > 0.3)
        margin = (rows.max() - rows.min()) // 2  # The detector marks the core of a line.
        box = (columns.min(), rows.min(), columns.max(), rows.max()) + margin * np.array(
            [-1, -1, 1, 1]
        )
        strip = page.crop(tuple(box))
        strip = strip.resize((48 * strip.width // strip.height, 48))

        best = self.checked(recognizer, as_ocr_input(strip))[0].argmax(1)
        metadata = onnxruntime.InferenceSession(recognizer).get_modelmeta().custom_metadata_map
        alphabet = ["", *metadata["character"].splitlines(), " "]
        changes = best[np.diff(best, prepend=0) != 0]
        self.assertEqual("".join(alphabet[index] for index in changes).strip(), line)

    def test_speaking(self) -> None:
        model, inputs = voice()
        sound = self.checked(model, *inputs)
        self.assertTrue(1.5 < sound.size / VOICE_RATE < 6)

    def test_listening(self) -> None:
        model = sources.cached("whisper_tiny_encoder", sources.write_whisper_encoder)
        processor = sources.fetch(transformers.WhisperProcessor.from_pretrained, sources.WHISPER)
        sound = reference(*voice())[0].ravel()
        sound = np.interp(np.arange(0, sound.size, VOICE_RATE / 16000), range(sound.size), sound)
        features = processor(sound, sampling_rate=16000, return_tensors="np").input_features

        states = torch.from_numpy(self.checked(model, features))
        encoded = transformers.modeling_outputs.BaseModelOutput(states)
        tokens = sources.whisper().generate(encoder_outputs=encoded, language="en")
        self.assertIn(SENTENCE, processor.decode(tokens[0], skip_special_tokens=True).lower())

    def test_greedy_decoding(self) -> None:
        model = sources.cached("distilgpt2", sources.write_gpt2)
        vocabulary = sources.hub_file(sources.GPT2, "tokenizer.json")
        prompt = np.array([tokenizers.Tokenizer.from_file(str(vocabulary)).encode(SENTENCE).ids])
        session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
        names = [each.name for each in session.get_inputs()]

        # Each runtime is fed its own cache, so that errors could build up.
        ours = theirs = [prompt, *[np.zeros((1, 12, 0, 64), np.float32)] * (len(names) - 1)]
        for _ in range(32):
            ours = self.infer(model, ours)
            theirs = session.run(None, dict(zip(names, theirs, strict=True)))
            self.assert_agree(ours, theirs)
            ours[0], theirs[0] = ours[0][:, -1:].argmax(2), theirs[0][:, -1:].argmax(2)
            self.assertEqual(ours[0].item(), theirs[0].item())

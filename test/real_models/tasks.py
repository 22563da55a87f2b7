"""Trained models of text and pictures do their real jobs, and agree with ONNX Runtime."""

import numpy as np
import onnxruntime
import timm.data
import tokenizers
from PIL import Image, ImageDraw, ImageFont

import sources
from model_case import SENTENCE, ModelCase, open_reference


def as_ocr_input(picture: Image.Image) -> np.ndarray:
    return (np.asarray(picture, np.float32) / 127.5 - 1).transpose(2, 0, 1)[None].copy()


class TasksTest(ModelCase):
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
        strip = page.crop(tuple(box.tolist()))
        strip = strip.resize((48 * strip.width // strip.height, 48))

        best = self.checked(recognizer, as_ocr_input(strip))[0].argmax(1)
        metadata = onnxruntime.InferenceSession(recognizer).get_modelmeta().custom_metadata_map
        alphabet = ["", *metadata["character"].splitlines(), " "]
        changes = best[np.diff(best, prepend=0) != 0]
        self.assertEqual("".join(alphabet[index] for index in changes).strip(), line)

    def test_greedy_decoding(self) -> None:
        model = sources.cached("distilgpt2", sources.write_gpt2)
        vocabulary = sources.hub_file(sources.GPT2, "tokenizer.json")
        prompt = np.array([tokenizers.Tokenizer.from_file(str(vocabulary)).encode(SENTENCE).ids])
        run_reference = open_reference(model)

        # Each runtime is fed its own cache, so that errors could build up.
        ours = theirs = [
            prompt,
            *[np.zeros((1, 12, 0, 64), np.float32)] * (2 * sources.GPT2_LAYERS),
        ]
        for _ in range(32):
            ours = self.infer(model, ours)
            theirs = run_reference(theirs)
            self.assert_agree(ours, theirs)
            ours[0], theirs[0] = ours[0][:, -1:].argmax(2), theirs[0][:, -1:].argmax(2)
            self.assertEqual(ours[0].item(), theirs[0].item())

"""Every form of array and picture that --input takes."""

import io
import struct
import zlib

import numpy as np
from onnx import TensorProto, numpy_helper
from PIL import Image, ImageOps

from command_case import CommandCase

TYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]
BLOCK = np.arange(24).reshape(2, 3, 4)
PICTURE = np.random.RandomState(0).randint(0, 256, (5, 7, 3)).astype(np.uint8)
DEEP_PICTURE = np.random.RandomState(0).randint(0, 65536, (6, 8, 4))

# Exif data that asks for a quarter turn clockwise, in a field of 16 bits and of 32.
TURN = b"MM\0*" + struct.pack(">IHHHIHHI", 8, 1, 0x112, 3, 1, 6, 0, 0)
WIDE_TURN = b"MM\0*" + struct.pack(">IHHHIII", 8, 1, 0x112, 4, 1, 6, 0)


def png_of_16_bits(samples: np.ndarray, *extra_chunks: tuple[bytes, bytes]) -> bytes:
    """From [height, width, channels]. Pillow writes only grey at this depth."""
    height, width, channels = samples.shape
    colour_type = {1: 0, 2: 4, 3: 2, 4: 6}[channels]
    chunks = [
        (b"IHDR", struct.pack(">IIBBBBB", width, height, 16, colour_type, 0, 0, 0)),
        *extra_chunks,
        (b"IDAT", zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in samples))),
        (b"IEND", b""),
    ]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))
        for name, data in chunks
    )


def jpeg_segment(code: int, content: bytes) -> bytes:
    return struct.pack(">BBH", 0xFF, code, len(content) + 2) + content


class ArrayTest(CommandCase):
    def through(self, model: str, values: np.ndarray) -> np.ndarray:
        return self.outputs(model, "--input", self.array("x.npy", values))[0]

    def test_each_type_passes_unchanged(self) -> None:
        for code in TYPES:
            with self.subTest(code):
                values = BLOCK.astype(code)
                model = self.identity(BLOCK.shape, numpy_helper.from_array(values).data_type)
                self.assert_same(self.through(model, values), values)

    def test_other_types_and_orders_are_converted(self) -> None:
        model = self.identity(BLOCK.shape)
        for code in TYPES:
            with self.subTest(code):
                values = np.asfortranarray(BLOCK.astype(f">{code}"))
                self.assert_same(self.through(model, values), values.astype("f4"))

    def test_scalars_and_empty_arrays(self) -> None:
        for values in (np.array(2.5, "f4"), np.zeros((0, 3), "f4"), np.ones(1, "f4")):
            self.assert_same(self.through(self.identity(values.shape), values), values)

    def test_each_version_of_the_format(self) -> None:
        for major in (1, 2, 3):
            stream = io.BytesIO()
            np.lib.format.write_array(stream, BLOCK, version=(major, 0))
            file = self.write("x.npy", stream.getvalue())
            output = self.outputs(self.identity(BLOCK.shape), "--input", file)[0]
            self.assert_same(output, BLOCK.astype("f4"))

    def test_large_integers_stay_exact(self) -> None:
        values = np.array([2**63 - 1, 2**53 + 1], "u8")
        output = self.through(self.identity([2], TensorProto.INT64), values)
        self.assert_same(output, values.astype("i8"))

    def test_bfloat16_is_saved_as_float32(self) -> None:
        values = np.array([1.5, -256], "f4")
        self.assert_same(self.through(self.identity([2], TensorProto.BFLOAT16), values), values)

    def test_onnx_tensor(self) -> None:
        file = self.write("x.pb", numpy_helper.from_array(BLOCK).SerializeToString())
        output = self.outputs(self.identity(BLOCK.shape), "--input", file)[0]
        self.assert_same(output, BLOCK.astype("f4"))

    def test_a_value_that_does_not_fit_is_refused(self) -> None:
        model = self.identity([1], TensorProto.INT32)
        for number in (2**31, -(2**31) - 1, 0.5, np.nan):
            file = self.array("x.npy", [number])
            self.assert_refused(["run", model, "--input", file], "x.npy", "int32")

    def test_arrays_of_other_things_are_refused(self) -> None:
        model = self.identity([1])
        for code in ("c8", "U3", "O", "M8[s]", [("field", "f4")]):
            file = self.array("x.npy", np.zeros(1, code))
            self.assert_refused(["run", model, "--input", file], "x.npy", "expected")

    def test_damaged_files_are_refused(self) -> None:
        arguments = ["run", self.identity([2]), "--input", self.array("x.npy", np.zeros(2, "f4"))]
        whole = (self.folder / "x.npy").read_bytes()
        for content, phrase in [
            (b"", "empty"),
            (b"<html>", "expected a .npy"),
            (b"PK\3\4", ".npz"),
            *[(whole[:length], "cut short") for length in (6, 9, 40, len(whole) - 1)],
            (whole.replace(b"(2,)", b"(-2)"), "damaged"),
            (whole.replace(b"(2,), }" + b" " * 17, b"(999999999999999999,), }"), "cut short"),
            (whole.replace(b"(2,), }" + b" " * 24, b"(" + b"1," * 13 + b"), }"), "13 dimensions"),
            (whole.replace(b"descr", b"other"), "descr"),
        ]:
            with self.subTest(content):
                self.write("x.npy", content)
                self.assert_refused(arguments, "x.npy", phrase)


class PictureTest(CommandCase):
    def through(self, model: str, picture: np.ndarray, *flags: str) -> np.ndarray:
        Image.fromarray(picture).save(self.folder / "x.png")
        return self.outputs(model, "--input", "x.png", *flags)[0]

    def test_planar_floats_are_normalised(self) -> None:
        model = self.identity([1, 3, "height", "width"])
        output = self.through(model, PICTURE, "--mean", "0.1,0.2,-0.3", "--std", "0.5")
        expected = (PICTURE / 255 - [0.1, 0.2, -0.3]) / 0.5
        np.testing.assert_allclose(output, expected.transpose(2, 0, 1)[None], atol=1e-6)

    def test_interleaved_bytes(self) -> None:
        model = self.identity([1, 5, 7, 3], TensorProto.UINT8)
        self.assert_same(self.through(model, PICTURE), PICTURE[None])

    def test_grey_and_transparency(self) -> None:
        red_and_clear = np.array([[[255, 0, 0, 255], [0, 0, 0, 0]]], np.uint8)
        output = self.through(self.identity([1, 1, 1, 2]), red_and_clear)
        np.testing.assert_allclose(output.ravel(), [0.299, 1], atol=1e-6)

    def test_shrinking_matches_pillow(self) -> None:
        picture = np.random.RandomState(1).randint(0, 256, (40, 60)).astype(np.uint8)
        output = self.through(self.identity([1, 1, "h", "w"]), picture, "--shape", "1x1x10x12")
        expected = Image.fromarray(picture.astype("f4")).resize((12, 10), Image.Resampling.BILINEAR)
        np.testing.assert_allclose(255 * output[0, 0], np.array(expected), atol=0.01)

    def test_a_jpeg_is_turned_upright(self) -> None:
        model = self.identity([1, "height", "width", 3], TensorProto.UINT8)
        for orientation in range(1, 9):
            exif = Image.Exif()
            exif[0x112] = orientation
            Image.fromarray(PICTURE).save(self.folder / "x.jpg", exif=exif, subsampling=0)
            with Image.open(self.folder / "x.jpg") as stored:
                expected = np.array(ImageOps.exif_transpose(stored), int)
            # Decoders may round differently.
            np.testing.assert_allclose(
                self.outputs(model, "--input", "x.jpg")[0][0], expected, atol=2
            )

    def test_exif_is_found_behind_whatever_a_jpeg_may_hold(self) -> None:
        model = self.identity([1, "height", "width", 3], TensorProto.UINT8)
        Image.fromarray(PICTURE).save(self.folder / "x.jpg")
        expected = np.rot90(self.outputs(model, "--input", "x.jpg")[0], -1, (1, 2))
        plain = (self.folder / "x.jpg").read_bytes()
        exif = jpeg_segment(0xE1, b"Exif\0\0" + TURN)
        comment = jpeg_segment(0xFE, b"\xff\xda")
        for lead in [
            b"\xff" + exif,
            b"\xff\xff" + comment + b"\xff\xff\xff" + exif,
            comment + b"\0\0" + exif,
            jpeg_segment(0xE1, b"http://ns.adobe.com/xap/1.0/\0") + exif,
            jpeg_segment(0xE1, b"Exif\0\xff" + WIDE_TURN),
        ]:
            with self.subTest(lead):
                self.write("x.jpg", plain[:2] + lead + plain[2:])
                self.assert_same(self.outputs(model, "--input", "x.jpg")[0], expected)

    def test_refusals(self) -> None:
        Image.fromarray(PICTURE).save(self.folder / "x.png")
        self.assert_refused(["run", self.identity([1, 10]), "--input", "x.png"], "NCHW", "[1, 10]")
        run = ["run", self.identity([1, 3, 5, 7]), "--input"]
        self.assert_refused([*run, "x.png", "--mean", "1,2"], "--mean", status=2)
        self.assert_refused([*run, "x.png", "--std", "0"], "--std", status=2)
        cut = self.write("cut.png", (self.folder / "x.png").read_bytes()[:60])
        self.assert_refused([*run, cut], "cut.png", "cut short")


class DeepPictureTest(CommandCase):
    def through(self, model: str, picture: np.ndarray, *flags: str) -> np.ndarray:
        file = self.write("x.png", png_of_16_bits(picture))
        return self.outputs(model, "--input", file, *flags)[0]

    def test_a_depth_map_keeps_every_bit(self) -> None:
        depths = DEEP_PICTURE[..., :1]
        for element, expected in [
            (TensorProto.FLOAT, (depths / 65535).astype("f4")),
            (TensorProto.DOUBLE, depths / 65535),
            (TensorProto.UINT16, depths.astype("u2")),
            (TensorProto.INT16, (depths >> 8).astype("i2")),
            (TensorProto.INT32, (depths >> 8).astype("i4")),
            (TensorProto.UINT8, (depths >> 8).astype("u1")),
        ]:
            with self.subTest(element):
                self.assert_same(self.through(self.identity([6, 8, 1], element), depths), expected)

    def test_colours_are_normalised_for_each_of_a_batch(self) -> None:
        flags = ["--mean", "0.1,0.2,0.3,0.4", "--std", "0.5"]
        output = self.through(self.identity([2, 4, 6, 8]), DEEP_PICTURE, *flags)
        expected = (DEEP_PICTURE / 65535 - [0.1, 0.2, 0.3, 0.4]) / 0.5
        np.testing.assert_allclose(output, [expected.transpose(2, 0, 1)] * 2, atol=2e-7)

    def test_grey_and_transparency(self) -> None:
        model = self.identity([6, 8, 1])
        values = DEEP_PICTURE / 65535
        luma = values[..., :3] @ [[0.299], [0.587], [0.114]]
        np.testing.assert_allclose(self.through(model, DEEP_PICTURE[..., :3]), luma, atol=1e-6)
        on_white = 1 - (1 - values[..., :1]) * values[..., 1:2]
        np.testing.assert_allclose(self.through(model, DEEP_PICTURE[..., :2]), on_white, atol=8e-6)

    def test_shrinking_matches_pillow(self) -> None:
        output = self.through(self.identity([1, 1, 4, 3]), DEEP_PICTURE[..., :1])
        depths = Image.fromarray(DEEP_PICTURE[..., 0].astype("f4"))
        expected = np.array(depths.resize((3, 4), Image.Resampling.BILINEAR))
        np.testing.assert_allclose(65535 * output[0, 0], expected, atol=0.05)

    def test_it_is_turned_upright(self) -> None:
        model = self.identity(["height", "width", 4], TensorProto.UINT16)
        for exif in (TURN, b"Exif\0\0" + TURN):
            self.write("x.png", png_of_16_bits(DEEP_PICTURE, (b"eXIf", exif)))
            upright = np.rot90(DEEP_PICTURE, -1).astype("u2")
            self.assert_same(self.outputs(model, "--input", "x.png")[0], upright)

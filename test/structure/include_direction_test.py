"""Includes run one way, as docs/architecture.md lays the folders out."""

import re
import unittest
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# A folder of source/ may include from itself and from those before it.
LAYERS = [
    "base",
    "system",
    "threading",
    "memory",
    "graph",
    "ops",
    "formats",
    "passes",
    "core",
    "backend",
    "api",
    "quantize",
    "image",
    "compat",
    "text",
]
KERNELS = "backend/cpu/kernels/"
# Programs written for MNN rely on its headers to include these.
C_HEADERS = {"assert.h", "math.h", "stddef.h", "stdint.h", "stdio.h", "string.h"}


def includes(folder: str) -> Iterator[tuple[str, str]]:
    """Each file's path within the folder, with each header that it includes."""
    files = [path for path in (ROOT / folder).rglob("*") if path.suffix in (".h", ".hpp", ".cpp")]
    assert files, f"no code in {folder}"
    for path in files:
        for header in re.findall(r'^#\s*include ["<](.+)[">]', path.read_text(), re.MULTILINE):
            yield str(path.relative_to(ROOT / folder)), header


def is_private(header: str) -> bool:
    return (ROOT / "source" / header).is_file() or ".." in header


def layer_of(path: str) -> int:
    return LAYERS.index(path.split("/")[0])


class IncludeDirectionTest(unittest.TestCase):
    maxDiff = None

    def test_a_layer_includes_only_earlier_ones(self) -> None:
        wrong = [
            (file, header)
            for file, header in includes("source")
            if is_private(header) and layer_of(header) > layer_of(file)
        ]
        self.assertEqual(wrong, [])

    def test_kernels_know_only_base(self) -> None:
        wrong = [
            (file, header)
            for file, header in includes(f"source/{KERNELS}")
            if is_private(header) and not header.startswith(("base/", KERNELS))
        ]
        self.assertEqual(wrong, [])

    def test_only_kernels_use_vector_instructions(self) -> None:
        wrong = [
            (file, header)
            for file, header in includes("source")
            if header.startswith(("hwy/", "immintrin", "arm_neon")) and not file.startswith(KERNELS)
        ]
        self.assertEqual(wrong, [])

    def test_public_headers_need_only_the_standard_library(self) -> None:
        wrong = [
            (file, header)
            for file, header in includes("include")
            if "." in header
            and header not in C_HEADERS
            and Path(header).parent not in (Path(file).parent, Path(file).parent.parent)
        ]
        self.assertEqual(wrong, [])

    def test_the_mnn_and_c_interfaces_use_only_the_public_api(self) -> None:
        wrong = [
            (file, header)
            for file, header in includes("source/compat")
            if is_private(header) and not header.startswith("compat/")
        ]
        self.assertEqual(wrong, [])

    def test_the_text_library_reaches_the_engine_only_through_the_public_api(self) -> None:
        wrong = [
            (file, header)
            for file, header in includes("source/text")
            if is_private(header) and not header.startswith(("base/", "text/"))
        ]
        self.assertEqual(wrong, [])

    def test_the_examples_use_only_the_public_api(self) -> None:
        wrong = [(file, header) for file, header in includes("examples") if is_private(header)]
        self.assertEqual(wrong, [])

    def test_the_command_reaches_the_engine_only_through_the_public_api(self) -> None:
        wrong = [
            (file, header)
            for file, header in includes("tools")
            if is_private(header) and not header.startswith(("base/", "system/"))
        ]
        self.assertEqual(wrong, [])

"""Only the folders within source/system/ know which operating system they run on."""

import re
import unittest
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SYSTEM = ROOT / "source" / "system"

# Any other header with a dot in its name is taken to be a system's, so a new one cannot slip in.
LIBRARY_HEADERS = re.compile(
    r"(linnet|MNN|hwy|simde|flatbuffers|protozero|nlohmann|CLI)/.*"
    r"|(xxhash|stb_image|zip|pcre2|utf8proc)\.h"
)
COMPILER_HEADERS = {"arm_neon.h", "cpuid.h", "immintrin.h"}
C_HEADERS = {"assert.h", "math.h", "stddef.h", "stdint.h", "stdio.h", "string.h"}

SYSTEM_MACROS = re.compile(
    r"\b(_+(linux|gnu_linux|unix|APPLE|MACH|ANDROID|BIONIC|GLIBC|EMSCRIPTEN|wasi|MINGW|CYGWIN"
    r"|\w+BSD|WIN32|WIN64|POSIX|XOPEN|GNU_SOURCE)\w*|TARGET_OS_\w+|WIN32)\b"
)


def portable_directives() -> Iterator[tuple[str, str]]:
    """Each preprocessor line outside the systems' own folders, after the path of its file."""
    for folder in ("source", "include", "tools", "examples"):
        for path in (ROOT / folder).rglob("*"):
            is_of_one_system = SYSTEM in path.parent.parents
            if path.suffix in (".h", ".hpp", ".c", ".cpp") and not is_of_one_system:
                text = path.read_text().replace("\\\n", " ")
                for line in re.findall(r"^\s*#\s*(.*)", text, re.MULTILINE):
                    yield str(path.relative_to(ROOT)), line


def is_system_header(directive: str) -> bool:
    if re.match(r'include "system/\w+/', directive):
        return True
    match = re.match(r"include <(.+?)>", directive)
    if match is None:
        return False
    header = match[1]
    if "." not in header:
        return header == "csignal"
    return header not in COMPILER_HEADERS | C_HEADERS and not LIBRARY_HEADERS.fullmatch(header)


def names_a_system(directive: str) -> bool:
    return SYSTEM_MACROS.search(directive) is not None


class SystemCallsTest(unittest.TestCase):
    maxDiff = None

    def test_portable_code_includes_no_system_header(self) -> None:
        wrong = [(file, line) for file, line in portable_directives() if is_system_header(line)]
        self.assertEqual(wrong, [])

    def test_portable_code_has_no_conditional_on_the_system(self) -> None:
        wrong = [(file, line) for file, line in portable_directives() if names_a_system(line)]
        self.assertEqual(wrong, [])

    def test_the_interface_counts_as_portable_code(self) -> None:
        files = {file for file, _ in portable_directives()}
        self.assertIn("source/system/files.h", files)
        self.assertNotIn("source/system/posix/posix.h", files)

    def test_the_rules_catch_what_they_should(self) -> None:
        for header in ("<unistd.h>", "<windows.h>", "<csignal>", '"system/linux/sysfs.h"'):
            self.assertTrue(is_system_header(f"include {header}"), header)
        for line in ("ifdef _WIN32", "if defined(__linux__)", "elif __APPLE__", "ifdef __GLIBC__"):
            self.assertTrue(names_a_system(line), line)

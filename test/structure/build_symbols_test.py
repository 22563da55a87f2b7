"""No build of the kernels defines a symbol that other code could define too.

The linker keeps one copy of an inline function. If it kept the AVX2 build's copy of std::min, an
older CPU would crash in code that has nothing to do with AVX2.
"""

import os
import re
import subprocess
import unittest

# Highway puts each target's functions in a namespace of its own. A build for an extension, such as
# VNNI, shares the namespace of the build that it extends, and so may export none of them.
HIGHWAY_NAMESPACES = {
    "portable": "N_SCALAR",
    "sse4": "N_SSE4",
    "avx2": "N_AVX2",
    "avx512": "N_AVX3",
    "neon": "N_NEON",
}


def exported_functions(path: str) -> list[str]:
    command = [os.environ["NM"], "--defined-only", "--extern-only", "--demangle", path]
    lines = subprocess.check_output(command, text=True).splitlines()
    symbols = [line.split(maxsplit=2) for line in lines]
    return [name for _, kind, name in symbols if kind in "TWi"]


class TierSymbolsTest(unittest.TestCase):
    def test_every_exported_function_names_its_tier(self) -> None:
        tiers_with_code = set()
        for path in filter(None, os.environ["KERNEL_OBJECTS"].split(":")):
            tier = re.findall(r"/linnet_(\w+)\.dir/", path)[-1]
            marks = (f"linnet::kernels::{tier}::", f"hwy::{HIGHWAY_NAMESPACES.get(tier, tier)}::")
            for name in exported_functions(path):
                tiers_with_code.add(tier)
                with self.subTest(object=path):
                    self.assertTrue(any(mark in name for mark in marks), name)
        self.assertIn("portable", tiers_with_code)

"""One binary picks the right tier on old and new CPUs, and runs there."""

import os
import subprocess
import unittest

from command_case import DIGITS

PROCESSOR = os.environ["PROCESSOR"]
TIERS = {
    "x86_64": {"qemu64": "portable", "Nehalem": "sse4", "Haswell": "avx2"},
    "aarch64": {"cortex-a53": "neon", "max": "neon_bf16"},
}


@unittest.skipUnless(PROCESSOR in TIERS, "this architecture has only the portable tier")
class EmulatedCpusTest(unittest.TestCase):
    def call(self, cpu: str, *arguments: object) -> list[str]:
        emulator = os.environ["EMULATOR"].split() or [f"qemu-{PROCESSOR}"]
        command = [*emulator, "-cpu", cpu, os.environ["LINNET"], *map(str, arguments)]
        uncapped = {name: text for name, text in os.environ.items() if name != "LINNET_ISA"}
        done = subprocess.run(command, capture_output=True, text=True, env=uncapped, check=False)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout.split()

    def test_each_cpu(self) -> None:
        run = ["run", DIGITS / "digits.onnx", "--input", DIGITS / "seven.png", "--top", 1]
        for cpu, tier in TIERS[PROCESSOR].items():
            with self.subTest(cpu):
                self.assertEqual(self.call(cpu, "cpu")[:2], ["tier", tier])
                self.assertEqual(self.call(cpu, *run)[-2], "7")

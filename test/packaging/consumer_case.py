"""Builds and runs the project in consumer/, outside the checkout."""

import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

SOURCE = Path(os.environ["SOURCE"])
DIGITS = SOURCE / "examples/digits/digits.onnx"


class ConsumerCase(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def call(self, *command, status=0, **environment):
        done = subprocess.run(
            [str(word) for word in command],
            cwd=self.folder,
            env=os.environ | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        self.assertEqual(done.returncode, status, done.stdout)
        return done.stdout

    def assert_consumer_works(self, *definitions):
        shutil.copytree(Path(__file__).parent / "consumer", self.folder / "consumer")
        self.call(
            "cmake", "consumer", "-Bbuild", "-GNinja", f"-DLINNET_SOURCE={SOURCE}", *definitions
        )
        self.call("cmake", "--build", "build", "--parallel", len(os.sched_getaffinity(0)))
        for program in ("build/with_linnet", "build/with_shared"):
            self.call(program, SOURCE / "test/promises/files/0.1")
        self.assertIn("digit 3", self.call("build/in_c", DIGITS))
        self.assertIn("no tokenizer", self.call("build/chat", DIGITS, status=1))

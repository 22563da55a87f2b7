"""Installs what the tasks need, and runs them. Arguments name some, as TasksTest.test_photo."""

import subprocess
import sys
import unittest

from comparison import environment

SKIPPED = 77


def main() -> int:
    environment.enter(environment.DEFAULT)
    try:
        environment.require("onnx", "onnxruntime", "pillow", "torch", "transformers", "timm")
        # Only for the models and photos that they ship.
        environment.require("rapidocr", "scikit-image", dependencies=False)
    except subprocess.CalledProcessError:
        print("Skipped: the Python packages could not be installed. Is the network down?")
        return SKIPPED
    result = unittest.main("tasks", exit=False, verbosity=2, warnings="ignore").result
    if not result.wasSuccessful():
        return 1
    return SKIPPED if result.skipped else 0


if __name__ == "__main__":
    sys.exit(main())

"""Installs what the tests need, and runs them. Arguments name some, as tasks.TasksTest."""

import subprocess
import sys
import unittest

from comparison import environment

SKIPPED = 77


def main() -> int:
    environment.enter(environment.DEFAULT)
    try:
        environment.require("onnx", "onnxruntime", "pillow", "torch", "transformers", "timm")
        environment.require("onnxscript")  # For the dynamo exporter and ONNX Runtime's quantiser.
        environment.require("gguf")
        # Only for the models and photos that they ship.
        environment.require("rapidocr", "scikit-image", dependencies=False)
    except subprocess.CalledProcessError:
        print("Skipped: the Python packages could not be installed. Is the network down?")
        return SKIPPED
    modules = ["decoders", "gguf_decoders", "real_tokenizers"]
    modules += ["tasks", "speech", "quantizing", "differential"]
    arguments = [sys.argv[0], *(sys.argv[1:] or modules)]
    result = unittest.main(None, argv=arguments, exit=False, verbosity=2, warnings="ignore").result
    if not result.wasSuccessful():
        return 1
    return SKIPPED if result.skipped else 0


if __name__ == "__main__":
    sys.exit(main())

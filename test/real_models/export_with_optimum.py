"""Exports a model as its users do. Usage: export_with_optimum.py NAME TASK FOLDER [DTYPE]

Optimum needs an older `transformers` than the tests do, so it has an environment of its own.
"""

import functools
import sys
import sysconfig
from pathlib import Path

from comparison import environment

FOLDER = environment.CACHE / "optimum_env"
PACKAGES = ["optimum==2.1.0", "optimum-onnx==0.1.0", "transformers==4.57.6", "accelerate"]


def install() -> None:
    """PyTorch is large, so it is borrowed from the tests' environment."""
    borrowed = Path(sysconfig.get_path("purelib", vars={"base": environment.DEFAULT}))
    Path(sysconfig.get_path("purelib"), "borrowed.pth").write_text(f"{borrowed}\n")
    if not environment.is_installed("optimum-onnx"):
        sys.path.append(str(borrowed))  # The file counts only from the next start.
        environment.install(*PACKAGES)


def main() -> None:
    environment.enter(FOLDER)
    install()
    import torch
    from optimum.exporters.onnx import main_export

    torch.onnx.export = functools.partial(torch.onnx.export, dynamo=False)
    name, task, folder, dtype = [*sys.argv[1:], "fp32"][:4]
    options = {"do_validation": False, "library_name": "transformers"}
    main_export(name, output=folder, task=task, dtype=dtype, **options)


if __name__ == "__main__":
    main()

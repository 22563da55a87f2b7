#!/usr/bin/env python3
"""Times `linnet generate` on SmolLM2, beside llama.cpp or ONNX Runtime GenAI on the same file.

A Python that lacks the packages installs them into a virtual environment. That compiles llama.cpp
for this CPU, which takes some minutes.
"""

import argparse
import sys
from pathlib import Path

from comparison import environment

ROOT = Path(__file__).resolve().parents[1]
FORMS = ["f16", "q8_0", "q4_0", "q4_k_m", "fp32", "int4"]
SIZES = ["135m", "360m"]
PACKAGES = ["llama-cpp-python", "gguf", "onnxruntime-genai", "onnx-ir", "torch", "transformers"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("forms", nargs="*", default=FORMS, help=f"of {', '.join(FORMS)} (default: all)")
    add("--sizes", nargs="+", choices=SIZES, default=SIZES[:1], help="default: 135m")
    add("--threads", type=int, default=2, help="default: 2")
    add("--rounds", type=int, default=4, help="a runtime's best turn counts (default: 4)")
    models = environment.CACHE / "language_models"
    add("--models", type=Path, default=models, help="missing ones are made (default: %(default)s)")
    add("--linnet", type=Path, default=ROOT / "build/linnet", help="default: build/linnet")
    add("--environment", type=Path, default=environment.DEFAULT, help="default: %(default)s")
    arguments = parser.parse_args()
    if unknown := [form for form in arguments.forms if form not in FORMS]:
        parser.error(f"there is no form {unknown[0]}")
    if not arguments.linnet.is_file():
        parser.error(f"there is no file {arguments.linnet}")
    if min(arguments.rounds, arguments.threads) < 1:
        parser.error("--rounds and --threads must be at least 1")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    environment.configure()
    if not all(map(environment.is_installed, PACKAGES)):
        environment.enter(arguments.environment)
        environment.require(*PACKAGES)
    from comparison import generation_race, language_models, worker

    models = [
        language_models.LanguageModel(arguments.models.resolve(), size, form)
        for size in arguments.sizes
        for form in arguments.forms
    ]
    language_models.make_all(models)
    rules = (arguments.linnet.resolve(), arguments.threads, arguments.rounds)
    print(f"{generation_race.describe_setup(models, *rules)}\n\n{generation_race.heading()}")
    rows = []
    for model in models:
        try:
            rows.append(generation_race.race(model, *rules))
            print(generation_race.describe_row(rows[-1]), flush=True)
        except worker.NoResultError as failure:
            print(generation_race.describe_failure(model, failure), flush=True)
    print(f"\n{generation_race.summarize(rows, len(models))}")
    return 0 if len(rows) == len(models) else 1


if __name__ == "__main__":
    sys.exit(main())

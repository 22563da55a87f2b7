#!/usr/bin/env python3
"""Times Linnet beside ONNX Runtime, OpenVINO, MNN and ncnn, and writes a table and a chart.

The peers are installed from PyPI into a virtual environment. A model's inputs are the files
NAME.input_00.npy, ... beside NAME.onnx, and are made up if there are none.
"""

import argparse
import sys
from pathlib import Path

from comparison import environment

ROOT = Path(__file__).resolve().parents[1]
PEERS = ["onnxruntime", "openvino", "MNN", "ncnn"]
STANDARD_MODELS = [
    "squeezenet1_1",
    "shufflenet_v2_x1_0",
    "mobilenet_v2",
    "mobilenet_v3_large",
    "efficientnet_b0",
    "resnet18",
    "resnet50",
    "minilm_l6",
    "vit_tiny",
]
FURTHER_MODELS = [
    "mnasnet1_0",
    "regnet_y_400mf",
    "densenet121",
    "resnext50_32x4d",
    "convnext_tiny",
    "vgg11",
    "alexnet",
    "swin_t",
]
KNOWN_MODELS = STANDARD_MODELS + FURTHER_MODELS


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("models", nargs="*", help=f"ONNX files, or of {', '.join(KNOWN_MODELS)} (default: nine)")
    add("--threads", type=int, nargs="+", default=[1, 2], help="default: 1 2")
    add("--rounds", type=int, default=12, help="a runtime's best median counts (default: 12)")
    add("--seconds", type=float, default=0.1, help="the length of a turn (default: 0.1)")
    add("--peers", nargs="+", choices=PEERS, default=PEERS)
    add("--linnet", type=Path, default=ROOT / "build/linnet", help="default: build/linnet")
    add("--output", type=Path, default=ROOT / "build/comparison", help="default: build/comparison")
    add("--environment", type=Path, default=environment.DEFAULT, help="default: %(default)s")
    arguments = parser.parse_args()
    files = [Path(model) for model in arguments.models if model not in KNOWN_MODELS]
    for path in [arguments.linnet, *files]:
        if not path.is_file():
            parser.error(f"there is no file {path}")
    if min(arguments.rounds, *arguments.threads) < 1:
        parser.error("--rounds and --threads must be at least 1")
    return arguments


def locate(model: str) -> Path:
    if model not in KNOWN_MODELS:
        return Path(model).resolve()
    path = environment.CACHE / "standard_models" / f"{model}.onnx"
    if not path.exists():
        environment.require("torch", "torchvision", "transformers")
        from comparison import standard_models

        standard_models.export(model, path)
    return path


def main() -> int:
    arguments = parse_arguments()
    environment.enter(arguments.environment)
    environment.require("numpy", "onnx", "onnxruntime")
    # Their other dependencies are OpenVINO's telemetry, and tools that are not used here.
    converters = ["pnnx"] if "ncnn" in arguments.peers else []
    environment.require(*arguments.peers, *converters, dependencies=False)
    from comparison import chart, race, table

    linnet = arguments.linnet.resolve()
    rules = race.Rules(linnet, arguments.peers, arguments.rounds, arguments.seconds)
    rows = []
    for path in [locate(model) for model in arguments.models or STANDARD_MODELS]:
        for row in race.run(path, arguments.threads, rules):
            print(table.progress_line(row), file=sys.stderr)
            rows.append(row)

    text = table.markdown(rows, rules)
    arguments.output.mkdir(parents=True, exist_ok=True)
    (arguments.output / "comparison.md").write_text(text)
    (arguments.output / "comparison.svg").write_text(chart.svg(rows))
    print(f"{text}\nWrote comparison.md and comparison.svg in {arguments.output}")
    return 0 if all(row.speedup for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())

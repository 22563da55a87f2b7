#!/usr/bin/env python3
"""Times Linnet beside itself: .mnn files and ONNX, large inputs and small, int4 and fp32.

Usage: ratios.py [mnn] [sizes] [int4]. It shares compare.py's environment and models.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import compare
from comparison import environment

LINNET = compare.ROOT / "build/linnet"
ROUNDS = 5


def best_times(commands: list[list[object]], threads: int, runs: int) -> list[float]:
    """The best median of each `linnet bench`, in alternation."""
    flags = ["--threads", threads, "--warmup", 1, "--runs", runs, "--json"]

    def median(arguments: list[object]) -> float:
        words = [str(word) for word in (LINNET, "bench", *arguments, *flags)]
        return json.loads(subprocess.check_output(words))[0]["median_ms"]

    rounds = [[median(command) for command in commands] for _ in range(ROUNDS)]
    return [min(times) for times in zip(*rounds, strict=True)]


def mnn_files(folder: Path) -> None:
    environment.require("MNN", dependencies=False)
    from comparison import race, samples, worker

    for name in compare.STANDARD_MODELS:
        (folder / name).mkdir()
        job = race.prepare(compare.locate(name), folder / name)
        expected = worker.outputs_of(race.REFERENCE, job)
        theirs = worker.outputs_of("MNN", job)
        converted = job.model.with_suffix(".mnn")
        inputs = zip(job.inputs, samples.input_files(job.model), strict=True)
        flags = [f"--input={key}={path}" for key, path in inputs]
        subprocess.check_output([LINNET, "run", converted, *flags, "--output-dir", folder / name])
        error = samples.relative_error(samples.load_outputs(folder / name), theirs)
        first, second = best_times([[job.model, *flags], [converted, *flags]], 1, 10)
        print(
            f"{name}: {error:.0e} from MNN, which is {samples.relative_error(theirs, expected):.0e}"
            f" from ONNX Runtime; {second / first:.2f} times the time of the ONNX file"
        )


def sizes(folder: Path) -> None:
    environment.require("torch", "torchvision", "transformers")
    from comparison import standard_models

    shapes = {"1x3x224x224": 1, "8x3x224x224": 8, "1x3x704x704": (704 / 224) ** 2}
    for name in ("resnet50", "mobilenet_v2"):
        path = folder / f"{name}.onnx"
        standard_models.export(name, path, {"pixel_values": {0: "n", 2: "height", 3: "width"}})
        for threads in (1, 2):
            times = best_times([[path, "--shape", shape] for shape in shapes], threads, 3)
            small, batch, large = (
                time / images for time, images in zip(times, shapes.values(), strict=True)
            )
            print(
                f"{name}, {threads} threads: time for each pixel is {batch / small:.2f} times as"
                f" long at batch 8, and {large / small:.2f} times at 704 x 704"
            )


def int4(folder: Path) -> None:
    import loading

    exact, small = folder / "wide.onnx", folder / "wide.lnn"
    loading.wide_layers(exact, 4096, 8)
    subprocess.check_output([LINNET, "quantize", exact, small, "--to", "int4-weights"])
    for threads in (1, 2):
        first, second = best_times([[exact], [small]], threads, 10)
        print(f"One row by 8 matrices of 4096 x 4096, {threads} threads: {first / second:.1f}x")


def main() -> None:
    environment.enter(environment.DEFAULT)
    environment.require("numpy", "onnx", "onnxruntime")
    parts = {"mnn": mnn_files, "sizes": sizes, "int4": int4}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))


if __name__ == "__main__":
    main()

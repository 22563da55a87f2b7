#!/usr/bin/env python3
"""Times a new process from a model file to its first result, and reads its peak resident memory,
for Linnet and ONNX Runtime in alternation.

The model file is in the system's page cache throughout. ONNX Runtime is not charged for starting
Python or for importing anything, in time or in memory; Linnet's memory is its whole process's.
"""

import argparse
import json
import multiprocessing
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from comparison import environment

if TYPE_CHECKING:
    from comparison.peers import Job

ROOT = Path(__file__).resolve().parents[1]
REFERENCE = "ONNX Runtime"


@dataclass(frozen=True)
class Start:
    milliseconds: float
    peak_mb: float


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("model", type=Path, help="an ONNX file")
    add("--threads", type=int, default=2, help="default: 2")
    add("--rounds", type=int, default=7, help="the median counts (default: 7)")
    add("--linnet", type=Path, default=ROOT / "build/linnet", help="default: build/linnet")
    add("--environment", type=Path, default=environment.DEFAULT, help="default: %(default)s")
    arguments = parser.parse_args()
    for path in [arguments.model, arguments.linnet]:
        if not path.is_file():
            parser.error(f"there is no file {path}")
    if min(arguments.rounds, arguments.threads) < 1:
        parser.error("--rounds and --threads must be at least 1")
    return arguments


def own_memory_mb(field: str) -> float:
    found = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert found, f"the system does not report {field}"
    return int(found[1]) / 1024


def measure_onnxruntime(job: "Job") -> Start:
    import onnxruntime  # noqa: F401

    from comparison import peers

    before = own_memory_mb("VmRSS")
    start = time.perf_counter()
    infer = peers.load_onnxruntime(job)
    infer()
    return Start(1000 * (time.perf_counter() - start), own_memory_mb("VmHWM") - before)


def start_onnxruntime(job: "Job") -> Start:
    with multiprocessing.get_context("spawn").Pool(1) as new_process:
        return new_process.apply(measure_onnxruntime, (job,))


def start_linnet(program: Path, job: "Job", *flags: str) -> Start:
    from comparison import samples

    command = [str(program), "bench", str(job.model.resolve()), f"--threads={job.threads}", *flags]
    command += [f"--input={path}" for path in samples.input_files(job.model)]
    report = json.loads(subprocess.check_output([*command, "--warmup=0", "--runs=1", "--json"]))[0]
    return Start(report["load_ms"] + report["first_run_ms"], report["peak_rss_mb"])


def print_table(starts: dict[str, list[Start]], file_mb: float) -> None:
    times = {name: statistics.median(s.milliseconds for s in each) for name, each in starts.items()}
    peaks = {name: statistics.median(s.peak_mb for s in each) for name, each in starts.items()}
    print(
        "| Start | First result, ms | Of the reference | Peak MB | Of the reference | Of the file |"
    )
    print("|---|--:|--:|--:|--:|--:|")
    for name in starts:
        print(
            f"| {name} | {times[name]:.1f} | {times[name] / times[REFERENCE]:.2f} "
            f"| {peaks[name]:.0f} | {peaks[name] / peaks[REFERENCE]:.2f} "
            f"| {peaks[name] / file_mb:.2f} |"
        )


def main() -> int:
    arguments = parse_arguments()
    environment.enter(arguments.environment)
    environment.require("numpy", "onnx", "onnxruntime")
    from comparison import race

    with tempfile.TemporaryDirectory() as folder:
        job = race.prepare(arguments.model.resolve(), Path(folder))
        job = replace(job, threads=arguments.threads)
        linnet = partial(start_linnet, arguments.linnet.resolve(), job)
        cases: dict[str, Callable[[], Start]] = {
            REFERENCE: partial(start_onnxruntime, job),
            "Linnet": linnet,
            "Linnet, warm weight cache": partial(linnet, f"--weight-cache={folder}/cache"),
            "Linnet, `--map-files`": partial(linnet, "--map-files"),
            "Linnet, `--map-files` and a warm weight cache": partial(
                linnet, "--map-files", f"--weight-cache={folder}/cache"
            ),
            "Linnet, `--memory low`": partial(linnet, "--memory=low"),
        }
        starts: dict[str, list[Start]] = {name: [] for name in cases}
        for case in cases.values():
            case()  # Untimed: it fills the page cache and the weight cache.
        for _ in range(arguments.rounds):
            for name, case in cases.items():
                starts[name].append(case())
    print_table(starts, arguments.model.stat().st_size / 2**20)
    return 0


if __name__ == "__main__":
    sys.exit(main())

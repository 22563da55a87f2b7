"""The results as Markdown."""

import importlib.metadata
import os
import platform
import re
import statistics
import subprocess
from pathlib import Path

from comparison.race import LINNET, TOLERANCE, Row, Rules

TITLES = {
    LINNET: "Linnet",
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
    "MNN": "MNN",
    "ncnn": "ncnn",
}


def progress_line(row: Row) -> str:
    times = ", ".join(f"{name} {time:.2f} ms" for name, time in row.times.items())
    return f"{row.model}, {row.threads} threads: {times}"


def cell(row: Row, runtime: str) -> str:
    if runtime not in row.times:
        return row.failures[runtime]
    text = f"{row.times[runtime]:.2f}"
    return f"**{text}**" if row.times[runtime] == min(row.times.values()) else text


def describe_machine(linnet: Path) -> str:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    tier = subprocess.check_output([linnet, "cpu"], text=True).split()[1]
    return (
        f"{processor[1] if processor else platform.machine()}, "
        f"{len(os.sched_getaffinity(0))} CPUs, tier `{tier}`"
    )


def describe_setup(rules: Rules) -> str:
    versions = [f"{TITLES[peer]} {importlib.metadata.version(peer)}" for peer in rules.peers]
    return (
        f"{describe_machine(rules.linnet)}. {', '.join(versions)}.\n"
        f"Milliseconds in fp32: the best median of {rules.rounds} alternating rounds. "
        f"Outputs are within a relative error of {TOLERANCE:g} of ONNX Runtime's."
    )


def summarize(rows: list[Row]) -> str:
    speedups = [row.speedup for row in rows if row.speedup]
    if not speedups:
        return "No row has a time for both Linnet and a peer."
    return (
        f"Over the fastest peer, in {len(speedups)} of {len(rows)} rows: geometric mean "
        f"{statistics.geometric_mean(speedups):.2f}x, lowest {min(speedups):.2f}x."
    )


def markdown(rows: list[Row], rules: Rules) -> str:
    runtimes = [LINNET, *rules.peers]
    lines = [
        ["Model", "Threads", *[TITLES[runtime] for runtime in runtimes], "Speed-up"],
        ["---", *["---:"] * (len(runtimes) + 2)],
    ]
    for row in rows:
        speedup = f"{row.speedup:.2f}x" if row.speedup else ""
        lines.append(
            [row.model, str(row.threads), *[cell(row, each) for each in runtimes], speedup]
        )
    body = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return f"{body}\n\n{summarize(rows)}\n\n{describe_setup(rules)}\n"

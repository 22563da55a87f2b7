"""Checks that the runtimes agree on a model, and then times them in alternation."""

import json
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from comparison import peers, samples, worker

LINNET = "linnet"
REFERENCE = "onnxruntime"

# Above the rounding of any order of summation, and below that of half precision.
TOLERANCE = 5e-4
TIME_LIMIT_SECONDS = 600


@dataclass(frozen=True)
class Rules:
    linnet: Path
    peers: list[str]
    rounds: int
    seconds: float


@dataclass(frozen=True)
class Row:
    model: str
    threads: int
    times: dict[str, float]  # Milliseconds, for each runtime that gave the right outputs.
    failures: dict[str, str]

    @property
    def speedup(self) -> float | None:
        """Linnet's speed over the fastest peer's."""
        others = [time for name, time in self.times.items() if name != LINNET]
        return min(others) / self.times[LINNET] if others and LINNET in self.times else None


class NoResultError(Exception):
    """The message is short enough for a cell of the table."""


def call(name: str, command: list[object]) -> bytes:
    try:
        done = subprocess.run(
            list(map(str, command)),
            cwd=Path(__file__).parents[1],
            capture_output=True,
            timeout=TIME_LIMIT_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise NoResultError("timed out") from None
    if done.returncode != 0:
        last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        print(f"  {name}: exit status {done.returncode}: {last_words[:200]}", file=sys.stderr)
        raise NoResultError("cannot run")
    return done.stdout


def run_peer(request: worker.Request) -> tuple[float, list[np.ndarray]]:
    exchange = request.job.model.with_suffix(".pickle")
    exchange.write_bytes(pickle.dumps(request))
    call(request.peer, [sys.executable, "-m", "comparison.worker", exchange])
    return pickle.loads(exchange.read_bytes())


def run_linnet(program: Path, job: peers.Job, runs: int) -> tuple[float, list[np.ndarray]]:
    flags: list[object] = [job.model.resolve(), "--threads", job.threads]
    flags += [f"--input={path}" for path in samples.input_files(job.model)]
    counts = ["--warmup", worker.WARMUP_RUNS, "--runs", runs]
    call(LINNET, [program, "run", *flags, "--output-dir", job.model.parent])
    report = json.loads(call(LINNET, [program, "bench", *flags, *counts, "--json"]))
    return report[0]["median_ms"], samples.load_outputs(job.model.parent)


def prepare(model: Path, folder: Path) -> peers.Job:
    inputs, outputs = samples.interface(model)
    arrays = list(map(np.load, samples.input_files(model))) or list(map(samples.make_up, inputs))
    link = folder / "model.onnx"
    link.symlink_to(model)
    samples.save_inputs(link, arrays)
    named_sizes = {
        dimension.dim_param: size
        for declared, array in zip(inputs, arrays, strict=True)
        for dimension, size in zip(declared.type.tensor_type.shape.dim, array.shape, strict=False)
        if dimension.dim_param
    }
    feed = {declared.name: array for declared, array in zip(inputs, arrays, strict=True)}
    return peers.Job(link, feed, [output.name for output in outputs], named_sizes, threads=1)


def race(name: str, job: peers.Job, rules: Rules) -> Row:
    try:
        estimate, expected = run_peer(worker.Request(REFERENCE, 0, job, runs=1))
    except NoResultError:
        return Row(name, job.threads, {}, dict.fromkeys([LINNET, *rules.peers], "no reference"))
    runs = min(max(round(1000 * rules.seconds / estimate), 7), 2000)

    def measure(runtime: str, variant: int) -> float:
        if runtime == LINNET:
            time, outputs = run_linnet(rules.linnet, job, runs)
        else:
            time, outputs = run_peer(worker.Request(runtime, variant, job, runs))
        if (error := samples.relative_error(outputs, expected)) > TOLERANCE:
            raise NoResultError(f"wrong ({error:.0e})")
        return time

    entries = [(LINNET, 0)]
    entries += [(peer, index) for peer in rules.peers for index in range(len(peers.LOADERS[peer]))]
    times: dict[str, float] = {}
    failures: dict[str, str] = {}
    for _ in range(rules.rounds):
        for runtime, variant in entries.copy():
            try:
                time = measure(runtime, variant)
                times[runtime] = min(time, times.get(runtime, time))
            except NoResultError as failure:
                failures.setdefault(runtime, str(failure))
                entries.remove((runtime, variant))
    if LINNET in failures:
        times.pop(LINNET, None)
    return Row(name, job.threads, times, failures)


def run(model: Path, thread_counts: list[int], rules: Rules) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        job = prepare(model, Path(folder))
        for threads in thread_counts:
            yield race(model.stem, replace(job, threads=threads), rules)

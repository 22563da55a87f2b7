"""Checks that the runtimes agree on a model, and then times them in alternation."""

import json
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from comparison import peers, samples, worker
from comparison.worker import NoResultError, Worker

LINNET = "linnet"
REFERENCE = "onnxruntime"

# Above the rounding of any order of summation, and below that of half precision.
TOLERANCE = 5e-4
LEAST_RUNS = 3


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


class Linnet:
    """The command, with the interface of a Worker."""

    def __init__(self, program: Path, job: peers.Job) -> None:
        self.program = program
        self.flags: list[object] = [job.model.resolve(), "--threads", job.threads]
        self.flags += [f"--input={path}" for path in samples.input_files(job.model)]
        self.call("run", "--output-dir", job.model.parent)
        self.outputs = samples.load_outputs(job.model.parent)

    def time(self, runs: int) -> float:
        report = self.call("bench", "--warmup", worker.WARMUP_RUNS, "--runs", runs, "--json")
        return json.loads(report)[0]["median_ms"]

    def call(self, subcommand: str, *flags: object) -> bytes:
        words = [str(word) for word in (self.program, subcommand, *self.flags, *flags)]
        try:
            done = subprocess.run(
                words, capture_output=True, timeout=worker.TIME_LIMIT_SECONDS, check=False
            )
        except subprocess.TimeoutExpired:
            raise NoResultError("timed out") from None
        if done.returncode != 0:
            raise worker.failure(LINNET, done.stderr)
        return done.stdout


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
        with Worker(REFERENCE, 0, job) as reference:
            expected = reference.outputs
            runs = min(max(round(1000 * rules.seconds / reference.time(1)), LEAST_RUNS), 2000)
    except NoResultError:
        return Row(name, job.threads, {}, dict.fromkeys([LINNET, *rules.peers], "no reference"))

    times: dict[str, float] = {}
    failures: dict[str, str] = {}
    runners: dict[tuple[str, int], Linnet | Worker] = {}
    entries = [(LINNET, 0)]
    entries += [(peer, index) for peer in rules.peers for index in range(len(peers.LOADERS[peer]))]
    with ExitStack() as workers:

        def measure(runtime: str, variant: int) -> float:
            if (runtime, variant) not in runners:
                runners[runtime, variant] = (
                    Linnet(rules.linnet, job)
                    if runtime == LINNET
                    else workers.enter_context(Worker(runtime, variant, job))
                )
            runner = runners[runtime, variant]
            if (error := samples.relative_error(runner.outputs, expected)) > TOLERANCE:
                raise NoResultError(f"wrong ({error:.0e})")
            return runner.time(runs)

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

"""One case on disk, run by the command and by ONNX Runtime."""

import json
import os
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import onnx
import onnx.inliner
import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as peer_errors

from comparison import samples
from operator_cases.case import Case

onnxruntime.set_default_logger_severity(4)

PEER_OPSET = 28  # The newest that ONNX Runtime 1.32 reads.
RANDOM_OPERATORS = ("Bernoulli", "Multinomial", "Random")
TURN_SECONDS = 0.01
WARMUP_RUNS = 2
SETTLED = 1.05  # A time counts once the two best turns are this close.
CLEAR_LEAD = 1.3  # One slow spell of the host can undo a smaller one.


def shares_core_with_lower(cpu: int) -> bool:
    siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list").read_text()
    return int(re.split("[,-]", siblings)[0]) < cpu


# As in Linnet, every core gets a thread before any gets a second.
CPUS = sorted(sorted(os.sched_getaffinity(0)), key=shares_core_with_lower)


class MismatchError(Exception):
    """Linnet refused the case, or gave other outputs than ONNX Runtime."""


def peer_model(model: onnx.ModelProto, case: Case) -> onnx.ModelProto:
    """An operator that is too new for ONNX Runtime becomes the function that defines it."""
    if case.opset <= PEER_OPSET and not case.peer_nodes:
        return model
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    if case.peer_nodes:
        del copy.graph.node[:]
        copy.graph.node.extend(case.peer_nodes)
    else:
        for weight in copy.graph.initializer:  # The inliner looks for types only here.
            typed = onnx.helper.make_tensor_value_info(weight.name, weight.data_type, weight.dims)
            copy.graph.value_info.append(typed)
        chosen = [("", case.operator)]
        copy = onnx.inliner.inline_selected_functions(copy, chosen, inline_schema_functions=True)
    copy.opset_import[0].version = min(case.opset, PEER_OPSET)
    return copy


@contextmanager
def on_first_cpu() -> Iterator[None]:
    os.sched_setaffinity(0, CPUS[:1])
    try:
        yield
    finally:
        os.sched_setaffinity(0, CPUS)


class Trial:
    def __init__(self, case: Case, linnet: Path, folder: Path | None = None) -> None:
        self.case, self.linnet = case, linnet
        self.scratch = tempfile.TemporaryDirectory()
        self.folder = folder or Path(self.scratch.name)
        self.folder.mkdir(exist_ok=True)
        self.path = self.folder / "case.onnx"
        for stale in samples.input_files(self.path):
            stale.unlink()
        model, self.inputs = case.build()
        onnx.save(model, self.path)
        samples.save_inputs(self.path, list(self.inputs.values()))
        self.peer_bytes = peer_model(model, case).SerializeToString()
        self.has_peer = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.scratch.cleanup()

    def call(self, subcommand: str, *flags: object) -> str:
        inputs = [f"--input={path}" for path in samples.input_files(self.path)]
        words = [str(word) for word in (self.linnet, subcommand, self.path, *inputs, *flags)]
        done = subprocess.run(words, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise MismatchError(done.stderr.strip() or f"exit status {done.returncode}")
        return done.stdout

    def session(self, threads: int, exact: bool = False) -> onnxruntime.InferenceSession:
        """`exact` turns off the integer kernels that saturate on x86 without VNNI."""
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.x64quantprecision", str(int(exact)))
        if threads > 1:
            # Linux may leave a new worker on its creator's CPU for longer than a turn lasts.
            # ONNX Runtime counts CPUs from 1.
            places = (str(CPUS[worker % len(CPUS)] + 1) for worker in range(1, threads))
            options.add_session_config_entry("session.intra_op_thread_affinities", ";".join(places))
        return onnxruntime.InferenceSession(self.peer_bytes, options, ["CPUExecutionProvider"])

    def compare(self) -> None:
        self.call("run", "--output-dir", self.scratch.name)
        found = samples.load_outputs(Path(self.scratch.name))
        # If ONNX Runtime has no such operator, Linnet is timed alone.
        with suppress(peer_errors.InvalidGraph, peer_errors.NotImplemented):
            expected = self.session(1, exact=True).run(None, self.inputs)
            self.has_peer = True
            if self.case.operator.startswith(RANDOM_OPERATORS):
                found, expected = ([np.ones_like(x) for x in each] for each in (found, expected))
            error = samples.relative_error(found, expected)
            if error > self.case.tolerance:
                raise MismatchError(f"a relative error of {error:.2g}")

    def time_linnet(self, threads: int, runs: int) -> float:
        flags = ["--threads", threads, "--warmup", WARMUP_RUNS, "--runs", runs, "--json"]
        return 1e3 * json.loads(self.call("bench", *flags))[0]["median_ms"]

    def time_peer(self, threads: int, runs: int, exact: bool) -> float:
        """Inputs and outputs are bound beforehand, so that Python adds next to nothing.

        The session ends with its turn, as its idle threads would spin through Linnet's.
        """
        session = self.session(threads, exact)
        binding = session.io_binding()
        for name, array in self.inputs.items():
            binding.bind_cpu_input(name, array)
        for output in session.get_outputs():
            binding.bind_output(output.name)
        times = []
        with on_first_cpu():
            for _ in range(1 + WARMUP_RUNS + runs):
                start = time.perf_counter()
                session.run_with_iobinding(binding)
                times.append(1e6 * (time.perf_counter() - start))
        return statistics.median(times[-runs:])

    def race(self, threads: int, rounds: int, exact: bool = False) -> tuple[float, float | None]:
        """Each one's best median in microseconds, from more turns if unsettled or close."""
        timers: list[Callable[[int, int], float]] = [self.time_linnet]
        if self.has_peer:
            timers.append(partial(self.time_peer, exact=exact))
        slowest = max(timer(threads, 1) for timer in timers)
        runs = min(max(round(1e6 * TURN_SECONDS / slowest), 3), 1000)
        turns: list[list[float]] = [[] for _ in timers]
        for done in range(1, 3 * rounds + 1):
            for times, timer in zip(turns, timers, strict=True):
                times.append(timer(threads, runs))
                times.sort()
            is_settled = all(max(times[:2]) <= SETTLED * times[0] for times in turns)
            is_close = self.has_peer and turns[1][0] < CLEAR_LEAD * turns[0][0]
            if done >= rounds and is_settled and not is_close:
                break
        return turns[0][0], turns[1][0] if self.has_peer else None

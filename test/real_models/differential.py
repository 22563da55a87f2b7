"""Small PyTorch modules, through both exporters, against PyTorch itself.

Linnet must give PyTorch's result. Where it gives ONNX Runtime's instead, the fault is the
exporter's or the standard's: that passes, and is listed. So is what cannot be exported or loaded.
Set CASES to a regular expression to run only some.
"""

import collections
import contextlib
import hashlib
import inspect
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
import unittest
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
import torch

import small_modules
from comparison import environment, samples
from small_modules import Case

FOLDER = environment.CACHE / "differential" / torch.__version__
TOLERANCE = 1e-4
EXTREMES = {
    "infinities": [np.inf, -np.inf],
    "NaN": [np.nan],
    "huge": [-3e38, 1e18],
    "tiny": [1e-40, -1e-40, -0.0, 1e-30],
}

# The outputs, or the message of a refusal.
Outcome = list[np.ndarray] | str


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """The exporters print whole graphs when they fail, some from C++."""
    saved = {stream: os.dup(stream.fileno()) for stream in (sys.stdout, sys.stderr)}
    with open(os.devnull, "w") as nowhere:
        for stream in saved:
            stream.flush()
            os.dup2(nowhere.fileno(), stream.fileno())
    try:
        yield
    finally:
        for stream, descriptor in saved.items():
            stream.flush()
            os.dup2(descriptor, stream.fileno())
            os.close(descriptor)


def export(case: Case, dynamo: bool) -> Path | None:
    """Every size that differs between the case's samples is left open. Failures are cached too."""
    first, *others = (case.inputs(*sizes) for sizes in case.sizes)
    open_axes = [
        [axis for axis, size in enumerate(x.shape) if any(o[i].shape[axis] != size for o in others)]
        for i, x in enumerate(first)
    ]
    source = inspect.getsource(case.forward if inspect.isfunction(case.forward) else small_modules)
    digest = hashlib.sha256(f"{source}{first}{open_axes}".encode()).hexdigest()[:12]
    path = FOLDER / f"{re.sub(r'[^A-Za-z0-9.]+', '_', case.name)}_{dynamo:d}_{digest}.onnx"
    if not path.exists():
        names = [f"input_{index}" for index in range(len(first))]
        if dynamo:
            auto = tuple(dict.fromkeys(axes, torch.export.Dim.AUTO) for axes in open_axes)
            options = {"dynamic_shapes": (auto,), "external_data": False}
        else:
            options = {"dynamic_axes": dict(zip(names, open_axes, strict=True))}
            options["opset_version"] = case.opset
        FOLDER.mkdir(parents=True, exist_ok=True)
        try:
            with silenced():
                torch.onnx.export(
                    case.module, first, path, input_names=names, dynamo=dynamo, **options
                )
        except Exception:
            path.write_bytes(b"")
    return path if path.stat().st_size else None


def trials(case: Case) -> Iterator[tuple[str, tuple[torch.Tensor, ...]]]:
    for sizes in case.sizes:
        yield f"sizes {sizes}", case.inputs(*sizes)
    for name, values in EXTREMES.items() if case.takes_extremes else ():
        first, *others = case.inputs(*case.sizes[0])
        places = np.random.default_rng(0).choice(first.numel(), len(values), replace=False)
        first.view(-1)[places] = torch.tensor(values, dtype=first.dtype)
        yield name, (first, *others)


def by_pytorch(case: Case, inputs: Sequence[torch.Tensor]) -> Outcome:
    try:
        with torch.no_grad():
            return [each.numpy() for each in case.module(*[x.clone() for x in inputs])]
    except (RuntimeError, ValueError, IndexError, AssertionError) as error:
        return str(error)


def run_onnxruntime(model: Path, inputs: dict[str, np.ndarray]) -> Outcome:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options).run(None, inputs)


def by_onnxruntime(model: Path, inputs: dict[str, np.ndarray]) -> Outcome:
    """In a process of its own, as some empty batches abort it."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool, silenced():
        try:
            return pool.submit(run_onnxruntime, model, inputs).result()
        except Exception as error:  # Its errors have no other base.
            return str(error)


def by_linnet(model: Path, inputs: dict[str, np.ndarray]) -> Outcome:
    with tempfile.TemporaryDirectory() as folder:
        command = [os.environ["LINNET"], "run", model, "--threads", "1", "--output-dir", folder]
        for name, array in inputs.items():
            np.save(Path(folder, f"{name}.npy"), array)
            command += ["--input", Path(folder, f"{name}.npy")]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode not in (0, 1):
            raise AssertionError(f"{model} ends with status {done.returncode}: {done.stderr}")
        return done.stderr.strip() if done.returncode else samples.load_outputs(Path(folder))


def closeness(first: Outcome, second: Outcome) -> np.ndarray | None:
    """For all elements in a row, whether they agree. None unless the shapes do."""
    if isinstance(first, str) or isinstance(second, str):
        return np.ones(0, bool) if isinstance(first, str) == isinstance(second, str) else None
    if [each.shape for each in first] != [each.shape for each in second]:
        return None
    parts = [
        np.isclose(a, b, TOLERANCE, TOLERANCE, equal_nan=True) if a.dtype.kind == "f" else a == b
        for a, b in zip(first, second, strict=True)
    ]
    return np.concatenate([np.ravel(part) for part in parts])


def agree(first: Outcome, second: Outcome) -> bool:
    close = closeness(first, second)
    return close is not None and bool(close.all())


def agrees_in_parts(ours: Outcome, pytorch: Outcome, peer: Outcome, is_extreme: bool) -> bool:
    """Whether each element is that of one judge, or at extreme values one that they dispute."""
    close, settled = closeness(ours, pytorch), closeness(peer, pytorch)
    if close is None or settled is None:
        return False
    return bool((close | (~settled if is_extreme else closeness(ours, peer))).all())


def difference(ours: Outcome, expected: Outcome) -> str:
    close = closeness(ours, expected)
    if close is None:
        shown = [x if isinstance(x, str) else [each.shape for each in x] for x in (ours, expected)]
        return f"{shown[0]}; expected {shown[1]}"
    found, wanted = (np.concatenate([np.ravel(each) for each in x]) for x in (ours, expected))
    return f"{found[~close][:4]}; expected {wanted[~close][:4]} at {np.flatnonzero(~close)[:4]}"


class DifferentialTest(unittest.TestCase):
    def compare_all(self, dynamo: bool) -> None:
        notes: dict[str, list[str]] = collections.defaultdict(list)
        for case in small_modules.cases():
            if re.search(os.environ.get("CASES", ""), case.name) and not (dynamo and case.is_old):
                for remark, trial in self.compare(case, export(case, dynamo)):
                    notes[f"{case.name}: {remark}"].append(trial)
        print()
        for note, where in notes.items():
            print(f"  {note} ({', '.join(where)})")

    def compare(self, case: Case, model: Path | None) -> Iterator[tuple[str, str]]:
        """Yields each remark, with the trial that it is about."""
        if model is None:
            yield "cannot be exported", "any input"
            return
        names = {each.name for each in samples.interface(model)[0]}
        is_faithful = True
        for trial, tensors in trials(case):
            if trial in EXTREMES and not is_faithful:
                return
            inputs = {
                f"input_{i}": x.numpy() for i, x in enumerate(tensors) if f"input_{i}" in names
            }
            ours, expected = by_linnet(model, inputs), by_pytorch(case, tensors)
            if agree(ours, expected):
                continue
            peer = by_onnxruntime(model, inputs)
            if isinstance(ours, str) and "the model uses" in ours:
                yield ours, "any input"
                return
            if agree(ours, peer):
                is_faithful &= trial != f"sizes {case.sizes[0]}"
                fault = (
                    "refuses what PyTorch takes"
                    if isinstance(ours, str)
                    else "differs from PyTorch"
                )
                yield f"like ONNX Runtime, {fault}", trial
            elif isinstance(expected, str) and isinstance(peer, list) == isinstance(ours, list):
                yield "like ONNX Runtime, takes what PyTorch refuses", trial
            elif agrees_in_parts(ours, expected, peer, trial in EXTREMES):
                yield "differs where PyTorch and ONNX Runtime differ", trial
            else:
                with self.subTest(f"{case.name}, {trial}"):
                    split = "" if agree(peer, expected) else " ONNX Runtime differs from both."
                    self.fail(f"{difference(ours, expected)}.{split} See {model}")

    def test_dynamo(self) -> None:
        self.compare_all(dynamo=True)

    def test_torchscript(self) -> None:
        self.compare_all(dynamo=False)

"""A model's inputs, which lie beside it as NAME.input_00.npy, ..., and how outputs are compared."""

import glob
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx


def input_files(model: Path) -> list[Path]:
    return sorted(model.parent.glob(f"{glob.escape(model.stem)}.input_*.npy"))


def save_inputs(model: Path, arrays: Sequence[np.ndarray]) -> None:
    for index, array in enumerate(arrays):
        np.save(model.with_suffix(f".input_{index:02}.npy"), array)


def load_outputs(folder: Path) -> list[np.ndarray]:
    count = len(list(folder.glob("output_*.npy")))
    return [np.load(folder / f"output_{index}.npy") for index in range(count)]


def interface(model: Path) -> tuple[list[onnx.ValueInfoProto], list[onnx.ValueInfoProto]]:
    """The model's inputs and outputs."""
    graph = onnx.load(model, load_external_data=False).graph
    weights = {weight.name for weight in graph.initializer}
    return [each for each in graph.input if each.name not in weights], list(graph.output)


def make_up(declared: onnx.ValueInfoProto) -> np.ndarray:
    """Open sizes are 224 for the sides of an NCHW image and otherwise 1. Integers are 1."""
    tensor = declared.type.tensor_type
    is_image = len(tensor.shape.dim) == 4
    shape = [
        size.dim_value if size.dim_value > 0 else 224 if is_image and axis >= 2 else 1
        for axis, size in enumerate(tensor.shape.dim)
    ]
    element = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    if element.kind == "f":
        return np.random.default_rng(0).random(shape).astype(element)
    return np.ones(shape, element)


def relative_error(actual: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> float:
    """The worst output's distance from the expected one, over that one's length."""
    if [each.size for each in actual] != [each.size for each in expected]:
        return math.inf
    errors = [0.0]
    for found, wanted in zip(actual, expected, strict=True):
        reference = wanted.ravel().astype(np.float64)
        distance = np.linalg.norm(found.ravel() - reference)
        errors.append(float(distance / max(np.linalg.norm(reference), 1e-30)))
    return math.inf if any(map(math.isnan, errors)) else max(errors)

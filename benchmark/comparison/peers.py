"""Each peer at its best in true fp32. A loader returns a function that does one whole inference.

Every peer is told the input shapes beforehand. Imports are local so that a process holds only the
runtime that it times.
"""

import importlib.metadata
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

Inference = Callable[[], Sequence[np.ndarray]]


@dataclass(frozen=True)
class Job:
    model: Path  # In a scratch folder, where converted models may go too.
    inputs: dict[str, np.ndarray]
    output_names: list[str]
    named_sizes: dict[str, int]
    threads: int


def narrowed(array: np.ndarray) -> np.ndarray:
    """MNN and ncnn hold 64-bit integers in 32 bits."""
    return array.astype(np.int32) if array.dtype == np.int64 else array


def load_onnxruntime(job: Job) -> Inference:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = job.threads
    for name, size in job.named_sizes.items():
        options.add_free_dimension_override_by_name(name, size)
    session = onnxruntime.InferenceSession(job.model.resolve(), options, ["CPUExecutionProvider"])
    return lambda: session.run(None, job.inputs)


def load_openvino(job: Job) -> Inference:
    import openvino

    core = openvino.Core()
    model = core.read_model(job.model.resolve())
    model.reshape({name: openvino.PartialShape(each.shape) for name, each in job.inputs.items()})
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",  # It picks bf16 or fp16 by itself where it can.
        "INFERENCE_NUM_THREADS": job.threads,
        "ENABLE_HYPER_THREADING": True,  # Or it may use fewer threads than it is given.
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda: request.infer(job.inputs, share_inputs=True, share_outputs=True).to_tuple()


def convert_for_mnn(job: Job, fuse_attention: bool) -> str:
    path = job.model.with_suffix(".fused.mnn" if fuse_attention else ".mnn")
    if not path.exists():
        # The mnnconvert command reports its use over the network; the function inside it does not.
        program = "import sys, _tools; _tools.mnnconvert(sys.argv)"
        flags = ["-f", "ONNX", "--modelFile", str(job.model.resolve()), "--MNNModel", str(path)]
        flags += ["--useGeluApproximation=0"]
        flags += ["--transformerFuse"] if fuse_attention else []  # "=0" would turn it on too.
        subprocess.check_call([sys.executable, "-c", program, *flags], cwd=path.parent)
    return str(path)


def load_mnn_session(job: Job) -> Inference:
    import MNN

    interpreter = MNN.Interpreter(convert_for_mnn(job, fuse_attention=False))
    session = interpreter.createSession({"numThread": job.threads, "precision": "high"})
    slots = [interpreter.getSessionInput(session, name) for name in job.inputs]
    arrays = [narrowed(array) for array in job.inputs.values()]
    for slot, array in zip(slots, arrays, strict=True):
        interpreter.resizeTensor(slot, array.shape)
    interpreter.resizeSession(session)

    def on_host(slot: Any, array: np.ndarray) -> Any:
        layout = MNN.Tensor_DimensionType_Caffe
        return MNN.Tensor(slot.getShape(), slot.getDataType(), array, layout)

    inputs = [(slot, on_host(slot, array)) for slot, array in zip(slots, arrays, strict=True)]
    results = [interpreter.getSessionOutput(session, name) for name in job.output_names]
    outputs = [(slot, on_host(slot, np.zeros(slot.getShape(), np.float32))) for slot in results]

    def infer() -> list[np.ndarray]:
        for slot, host in inputs:
            slot.copyFrom(host)
        interpreter.runSession(session)
        for slot, host in outputs:
            slot.copyToHostTensor(host)
        return [host.getNumpyData() for _, host in outputs]

    return infer


def load_mnn_module(job: Job, fuse_attention: bool) -> Inference:
    from MNN import expr, nn

    path = convert_for_mnn(job, fuse_attention)
    settings = {"backend": "CPU", "numThread": job.threads, "precision": "high"}
    manager = nn.create_runtime_manager((settings,))
    module = nn.load_module_from_file(
        path, list(job.inputs), job.output_names, runtime_manager=manager
    )
    types = {"float32": expr.float, "int32": expr.int, "uint8": expr.uint8}
    arrays = [narrowed(array) for array in job.inputs.values()]
    inputs = [expr.const(each, each.shape, expr.NCHW, types[each.dtype.name]) for each in arrays]
    held = [manager]  # What is read from an output points into it.

    def infer() -> list[np.ndarray]:
        held[1:] = [expr.convert(output, expr.NCHW) for output in module.forward(inputs)]
        return [output.read() for output in held[1:]]

    return infer


def convert_for_ncnn(job: Job) -> tuple[Path, Path]:
    graph, weights = job.model.with_suffix(".param"), job.model.with_suffix(".bin")
    if not weights.exists():
        # The package's Python wrapper needs PyTorch; the program inside it does not.
        program = importlib.metadata.distribution("pnnx").locate_file("pnnx/pnnx")
        shapes = ",".join(
            f"{list(array.shape)}{array.dtype.kind}{8 * array.itemsize}".replace(" ", "")
            for array in job.inputs.values()
        )
        flags = [f"inputshape={shapes}", "fp16=0", f"ncnnparam={graph}", f"ncnnbin={weights}"]
        subprocess.check_call([str(program), job.model, *flags], cwd=graph.parent)
    return graph, weights


def load_ncnn(job: Job) -> Inference:
    import ncnn

    graph, weights = convert_for_ncnn(job)
    net = ncnn.Net()
    net.opt.num_threads = job.threads
    for option in (
        "vulkan_compute",
        "fp16_packed",
        "fp16_storage",
        "fp16_arithmetic",
        "bf16_storage",
    ):
        setattr(net.opt, f"use_{option}", False)
    if net.load_param(str(graph)) != 0 or net.load_model(str(weights)) != 0:
        raise RuntimeError("ncnn cannot load what pnnx wrote")
    arrays = [narrowed(array) for array in job.inputs.values()]
    arrays = [array[0] if array.ndim > 1 and len(array) == 1 else array for array in arrays]

    def infer() -> list[np.ndarray]:
        with net.create_extractor() as extractor:
            for index, array in enumerate(arrays):
                extractor.input(f"in{index}", ncnn.Mat(array))
            results = [extractor.extract(f"out{index}") for index in range(len(job.output_names))]
            if any(status != 0 for status, _ in results):
                raise RuntimeError("ncnn cannot run what pnnx wrote")
            return [np.array(result) for _, result in results]

    return infer


# Where a peer has several ways to run a model, the fastest that is right counts.
LOADERS: dict[str, list[Callable[[Job], Inference]]] = {
    "onnxruntime": [load_onnxruntime],
    "openvino": [load_openvino],
    "MNN": [
        load_mnn_session,
        partial(load_mnn_module, fuse_attention=False),
        partial(load_mnn_module, fuse_attention=True),
    ],
    "ncnn": [load_ncnn],
}

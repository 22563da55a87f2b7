"""Greedy generation in Linnet's command, llama.cpp and ONNX Runtime GenAI, behind one interface.

Imports are local so that a process holds only the runtime that it times.
"""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from comparison import worker

# Given a prompt, a peer forgets its past and gives the next token's scores. It also gives a
# function that takes that token, and gives the scores of the one after.
Start = Callable[[list[int]], tuple[np.ndarray, Callable[[int], np.ndarray]]]

# Runs a command, and writes its peak of resident kilobytes to a file.
PEAK_METER = """
import pathlib, resource, subprocess, sys
status = subprocess.call(sys.argv[2:])
pathlib.Path(sys.argv[1]).write_text(str(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss))
sys.exit(status)
"""


@dataclass(frozen=True)
class Setup:
    model: Path
    threads: int
    context: int  # The peers reserve their caches for this many tokens.
    scratch: Path


@dataclass(frozen=True)
class Timing:
    prompt_ms: float  # Up to the first scores.
    decode_ms: float  # All the steps after that.


def load_llama_cpp(setup: Setup, flash_attention: bool) -> Start:
    import llama_cpp

    llama = llama_cpp.Llama(
        str(setup.model),
        n_ctx=setup.context,
        n_threads=setup.threads,
        n_threads_batch=setup.threads,
        flash_attn=flash_attention,
        verbose=False,
    )

    def feed(*tokens: int) -> np.ndarray:
        llama.eval(tokens)
        last = llama_cpp.llama_get_logits_ith(llama.ctx, -1)
        return np.ctypeslib.as_array(last, [llama.n_vocab()])

    def start(prompt: list[int]) -> tuple[np.ndarray, Callable[[int], np.ndarray]]:
        llama.reset()
        return feed(*prompt), feed

    return start


def load_genai(setup: Setup) -> Start:
    import onnxruntime_genai as genai

    config = genai.Config(str(setup.model))
    options = {"session_options": {"intra_op_num_threads": setup.threads}}
    config.overlay(json.dumps({"model": {"decoder": options}}))
    model = genai.Model(config)
    parameters = genai.GeneratorParams(model)
    parameters.set_search_options(max_length=setup.context)
    generator = genai.Generator(model, parameters)

    def feed(*tokens: int) -> np.ndarray:
        generator.append_tokens(np.array(tokens, np.int32))
        return generator.get_logits()[0, -1]

    def start(prompt: list[int]) -> tuple[np.ndarray, Callable[[int], np.ndarray]]:
        generator.rewind_to(0)
        return feed(*prompt), feed

    return start


LLAMA_CPP = "llama.cpp"
GENAI = "ONNX Runtime GenAI"
PACKAGES = {LLAMA_CPP: "llama-cpp-python", GENAI: "onnxruntime-genai"}

# A peer's best variant counts. Flash attention is the faster at some lengths only.
VARIANTS: dict[str, list[Callable[[Setup], Start]]] = {
    LLAMA_CPP: [partial(load_llama_cpp, flash_attention=flash) for flash in (True, False)],
    GENAI: [load_genai],
}


def time_peer(start: Start, prompt: list[int], steps: int) -> Timing:
    began = time.perf_counter()
    scores, step = start(prompt)
    prompted = time.perf_counter()
    for _ in range(steps):
        scores = step(int(scores.argmax()))
    return Timing(1000 * (prompted - began), 1000 * (time.perf_counter() - prompted))


def score_with_peer(start: Start, prompt: list[int], tokens: Sequence[int]) -> np.ndarray:
    first, step = start(prompt)
    return np.stack([first.copy(), *(step(token).copy() for token in tokens[:-1])])


def serve(load: Callable[[Setup], Start], setup: Setup, connection: Connection) -> None:
    start = load(setup)
    connection.send(None)
    while True:
        task, *arguments = connection.recv()
        connection.send(task(start, *arguments))


class Peer(worker.PeerProcess):
    def __init__(self, name: str, variant: int, setup: Setup) -> None:
        log = setup.scratch / f"peer.{variant}.log"
        super().__init__(name, log, serve, VARIANTS[name][variant], setup)

    def time(self, prompt: list[int], steps: int) -> Timing:
        return self.ask(time_peer, prompt, steps)

    def score(self, prompt: list[int], tokens: Sequence[int]) -> np.ndarray:
        """The scores before each of `tokens`, whatever the peer would have chosen itself."""
        return self.ask(score_with_peer, prompt, tokens)


class Linnet:
    """The command, which starts anew for each turn."""

    def __init__(self, program: Path, setup: Setup) -> None:
        self.program = program
        self.setup = setup

    def time(self, prompt: list[int], steps: int) -> Timing:
        report = self.generate(prompt, steps)
        return Timing(report["prompt_ms"], report["decode_ms"])

    def choose(self, prompt: list[int], steps: int) -> tuple[list[int], np.ndarray]:
        """The new tokens, and the scores before each."""
        file = self.setup.scratch / "logits.npy"
        return self.generate(prompt, steps, "--logits", file)["tokens"], np.load(file)

    def peak_bytes(self, prompt: list[int], steps: int) -> int:
        # A child's peak starts from its parent's size, so the parent is a bare interpreter.
        file = self.setup.scratch / "peak"
        self.generate(prompt, steps, wrapper=[sys.executable, "-S", "-c", PEAK_METER, file])
        return 1024 * int(file.read_text())

    def generate(
        self, prompt: list[int], steps: int, *flags: object, wrapper: Sequence[object] = ()
    ) -> dict[str, Any]:
        file = self.setup.scratch / "prompt.npy"
        np.save(file, np.array(prompt, np.int64))
        words = [*wrapper, self.program, "generate", self.setup.model, "--tokens", file, *flags]
        words += ["--max-tokens", steps + 1, "--temperature", 0, "--ignore-end"]
        words += ["--threads", self.setup.threads, "--json"]
        done = subprocess.run([str(word) for word in words], capture_output=True, check=False)
        if done.returncode != 0:
            raise worker.failure("linnet", done.stderr)
        return json.loads(done.stdout)

"""One peer in a process of its own, so that its crashes end with it and its threads can be held."""

import multiprocessing
import os
import signal
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Self

import numpy as np

from comparison import peers

WARMUP_RUNS = 3
TIME_LIMIT_SECONDS = 600

Loader = Callable[[peers.Job], peers.Inference]


class NoResultError(Exception):
    """The message is short enough for a cell of the table."""


def failure(runtime: str, output: bytes) -> NoResultError:
    last_words = output.decode(errors="replace").strip().rpartition("\n")[2]
    print(f"  {runtime} failed: {last_words[:200]}", file=sys.stderr)
    return NoResultError("cannot run")


def run_logged(log: Path, target: Callable[..., None], *arguments: object) -> None:
    with log.open("wb") as file:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(file.fileno(), stream.fileno())
    target(*arguments)


class PeerProcess:
    """Runs `target(*arguments, connection)`, which sends one answer unasked and then one for each
    request. The process is stopped between its turns, as its idle threads may spin."""

    def __init__(
        self, peer: str, log: Path, target: Callable[..., None], *arguments: object
    ) -> None:
        self.peer = peer
        self.log = log
        self.connection, theirs = multiprocessing.Pipe()
        self.process = multiprocessing.get_context("spawn").Process(
            target=run_logged, args=(log, target, *arguments, theirs)
        )
        self.process.start()
        theirs.close()
        self.first_answer = self.receive()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.join()

    def ask(self, *request: object) -> Any:
        with suppress(ConnectionError):  # It has crashed since its last turn, as `receive` reports.
            self.connection.send(request)
            self.send_signal(signal.SIGCONT)
        return self.receive()

    def receive(self) -> Any:
        if not self.connection.poll(TIME_LIMIT_SECONDS):
            self.process.kill()
            raise NoResultError("timed out")
        try:
            answer = self.connection.recv()
        except (EOFError, ConnectionError):
            self.process.join()
            raise failure(self.peer, self.log.read_bytes()) from None
        self.send_signal(signal.SIGSTOP)
        return answer

    def send_signal(self, number: int) -> None:
        assert self.process.pid is not None
        os.kill(self.process.pid, number)


def serve(load: Loader, job: peers.Job, connection: Connection) -> None:
    """Sends the outputs, and then answers each count of runs with their median in milliseconds."""
    infer = load(job)
    connection.send([np.array(output) for output in infer()])
    while True:
        times = []
        warmup, runs = connection.recv()
        for _ in range(warmup + runs):
            start = time.perf_counter()
            infer()
            times.append(1000 * (time.perf_counter() - start))
        connection.send(statistics.median(times[warmup:]))


class Worker(PeerProcess):
    """A peer that has loaded a job."""

    def __init__(self, peer: str, variant: int, job: peers.Job, load: Loader | None = None) -> None:
        """`load` replaces the peer's usual way to run the job."""
        log = job.model.with_name(f"{peer}.{variant}.log")
        super().__init__(peer, log, serve, load or peers.LOADERS[peer][variant], job)
        self.outputs: list[np.ndarray] = self.first_answer

    def time(self, runs: int, warmup: int = WARMUP_RUNS) -> float:
        return self.ask(warmup, runs)


def outputs_of(peer: str, job: peers.Job) -> list[np.ndarray]:
    with Worker(peer, 0, job) as worker:
        return worker.outputs

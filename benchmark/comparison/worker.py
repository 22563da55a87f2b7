"""Times one peer in a process of its own, so that its threads and its crashes end with it.

Reads a pickled Request, and writes the pickled answer over the same file.
"""

import pickle
import statistics
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from comparison import peers

WARMUP_RUNS = 3


@dataclass(frozen=True)
class Request:
    peer: str
    variant: int
    job: peers.Job
    runs: int


def serve(request: Request) -> tuple[float, list[np.ndarray]]:
    """The median time in milliseconds, and the outputs."""
    infer = peers.LOADERS[request.peer][request.variant](request.job)
    outputs = [np.array(output) for output in infer()]
    times = []
    for _ in range(WARMUP_RUNS + request.runs):
        start = time.perf_counter()
        infer()
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times[WARMUP_RUNS:]), outputs


if __name__ == "__main__":
    exchange = Path(sys.argv[1])
    exchange.write_bytes(pickle.dumps(serve(pickle.loads(exchange.read_bytes()))))

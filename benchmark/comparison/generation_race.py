"""Checks that Linnet and a model's own runtime agree, times them in turns, and makes the table."""

import importlib.metadata
import statistics
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from comparison import generators, table
from comparison.generators import Linnet, Peer, Setup
from comparison.language_models import LanguageModel
from comparison.worker import NoResultError

STEPS = 32
CHECKED_PROMPT = 200

# Runtimes that round activations to 8 bits in different ways are a few thousandths apart.
MOST_DIVERGENCE = 0.02

# Any prose would do, as speed does not depend on the words.
PROSE = Path(__file__).resolve().parents[2] / "docs" / "architecture.md"


@dataclass(frozen=True)
class Measure:
    title: str
    prompt: int
    steps: int  # With none, it is the prompt that is timed.

    def tokens_a_second(self, runner: Linnet | Peer, text: list[int]) -> float:
        timing = runner.time(text[: self.prompt], self.steps)
        if self.steps == 0:
            return 1000 * self.prompt / timing.prompt_ms
        return 1000 * self.steps / timing.decode_ms


LONGEST = Measure("Decoding after 2,048", 2048, STEPS)
MEASURES = [Measure("Prompt of 512", 512, 0), Measure("Decoding after 16", 16, STEPS), LONGEST]


@dataclass(frozen=True)
class Row:
    model: LanguageModel
    speeds: dict[Measure, tuple[float, float]]  # Linnet's and the peer's, in tokens a second.
    memory: float  # Linnet's peak, as a multiple of the file and the cache.

    def speedup(self, measure: Measure) -> float:
        ours, theirs = self.speeds[measure]
        return ours / theirs


def peer_of(model: LanguageModel) -> str:
    return generators.LLAMA_CPP if model.is_gguf else generators.GENAI


def log_softmax(scores: np.ndarray) -> np.ndarray:
    shifted = scores.astype(np.float64) - scores.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def check_agreement(linnet: Linnet, peers: list[Peer], prompt: list[int]) -> None:
    """By the Kullback-Leibler divergence of their scores, along the tokens that Linnet chooses."""
    tokens, scores = linnet.choose(prompt, STEPS)
    for peer in peers:
        ours, theirs = log_softmax(scores), log_softmax(peer.score(prompt, tokens))
        divergence = np.sum(np.exp(theirs) * (theirs - ours)) / len(tokens)
        if not divergence <= MOST_DIVERGENCE:
            raise NoResultError(f"the scores diverge by {divergence:.2g}")


def race(model: LanguageModel, program: Path, threads: int, rounds: int) -> Row:
    text = model.encode(PROSE.read_text(encoding="utf-8"))
    assert len(text) >= LONGEST.prompt
    length = LONGEST.prompt + LONGEST.steps
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        setup = Setup(model.path, threads, length + 1, scratch)
        linnet, name = Linnet(program, setup), peer_of(model)
        variants = range(len(generators.VARIANTS[name]))
        peers = [stack.enter_context(Peer(name, variant, setup)) for variant in variants]
        check_agreement(linnet, peers, text[:CHECKED_PROMPT])

        runners: list[Linnet | Peer] = [linnet, *peers]
        speeds = {}
        for measure in MEASURES:
            turns = [
                [measure.tokens_a_second(each, text) for each in runners] for _ in range(rounds)
            ]
            ours, *theirs = np.max(turns, axis=0)
            speeds[measure] = (ours, max(theirs))
        peak = linnet.peak_bytes(text[: LONGEST.prompt], LONGEST.steps)
    return Row(model, speeds, peak / (model.file_bytes() + model.cache_bytes(length)))


def describe_setup(models: list[LanguageModel], program: Path, threads: int, rounds: int) -> str:
    packages = sorted({generators.PACKAGES[peer_of(model)] for model in models})
    versions = ", ".join(f"{each} {importlib.metadata.version(each)}" for each in packages)
    return (
        f"{table.describe_machine(program)}. {versions}.\n"
        f"Tokens a second on {threads} threads, Linnet's / the peer's: the best of {rounds} "
        "alternating rounds. Memory is Linnet's peak, over the file and the KV cache."
    )


def line_of(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def heading() -> str:
    titles = ["Model", "Peer", *[measure.title for measure in MEASURES], "Memory"]
    return f"{line_of(titles)}\n{line_of(['---', '---', *['--:'] * (len(titles) - 2)])}"


def title_of(model: LanguageModel) -> str:
    return f"SmolLM2-{model.size.upper()} {model.form.upper() if model.is_gguf else model.form}"


def describe_row(row: Row) -> str:
    cells = [
        f"{ours:,.0f} / {theirs:,.0f} = {row.speedup(measure):.2f}x"
        for measure, (ours, theirs) in row.speeds.items()
    ]
    return line_of([title_of(row.model), peer_of(row.model), *cells, f"{row.memory:.2f}x"])


def describe_failure(model: LanguageModel, failure: NoResultError) -> str:
    return line_of([title_of(model), peer_of(model), str(failure), *[""] * len(MEASURES)])


def summarize(rows: list[Row], count: int) -> str:
    if not rows:
        return "No model has a result."
    means = [
        f"{each.title.lower()} {statistics.geometric_mean(row.speedup(each) for row in rows):.2f}x"
        for each in MEASURES
    ]
    lowest = min(row.speedup(measure) for row in rows for measure in MEASURES)
    return (
        f"Over the peers, in {len(rows)} of {count} rows, as geometric means: {'; '.join(means)}. "
        f"Lowest {lowest:.2f}x; memory at most {max(row.memory for row in rows):.2f}x."
    )

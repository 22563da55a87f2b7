#!/usr/bin/env python3
"""Times every operator beside ONNX Runtime, in many sizes, types and layouts.

Each line gives Linnet's speed over ONNX Runtime's, the two times, and the case. Outputs are
compared first. Where NumPy, ONNX or ONNX Runtime is missing, compare.py's environment is used.
"""

import argparse
import re
import statistics
import sys
from pathlib import Path

from comparison import environment

ROOT = Path(__file__).resolve().parents[1]
PACKAGES = ("numpy", "onnx", "onnxruntime")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("pattern", nargs="?", default="", help="an expression to find in a case's line")
    add("--threads", type=int, nargs="+", default=[1, 2], help="default: 1 2")
    add("--rounds", type=int, default=2, help="the least number of turns (default: 2)")
    add("--least", type=float, default=0.9, help="fail under this ratio (default: 0.9)")
    add("--below", type=float, default=float("inf"), help="print only ratios under this")
    add("--exact", action="store_true", help="time ONNX Runtime's int8 sums that never saturate")
    add("--list", action="store_true", help="print the cases, and time nothing")
    add("--keep", type=Path, help="leave the last case in this folder, to profile it")
    add("--linnet", type=Path, default=ROOT / "build/linnet", help="default: build/linnet")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    if not all(map(environment.is_installed, PACKAGES)):
        environment.enter(environment.DEFAULT)
        environment.require(*PACKAGES)
    environment.configure()
    from operator_cases import all_cases
    from operator_cases.trial import MismatchError, Trial

    cases = [case for case in all_cases() if re.search(arguments.pattern, case.title)]
    if arguments.list or not cases:
        print("\n".join(case.title for case in cases) or "no case matches")
        return 0 if cases else 1

    ratios = []
    for case in cases:
        try:
            with Trial(case, arguments.linnet, arguments.keep) as trial:
                trial.compare()
                for threads in arguments.threads:
                    ours, theirs = trial.race(threads, arguments.rounds, arguments.exact)
                    if theirs is None:
                        print(f"    -  {threads}T {ours:9.1f} {'-':>9} us  {case.title}")
                        continue
                    ratios.append(theirs / ours)
                    if ratios[-1] < arguments.below:
                        times = f"{threads}T {ours:9.1f} {theirs:9.1f} us"
                        print(f"{ratios[-1]:5.2f}x {times}  {case.title}", flush=True)
        except MismatchError as error:
            ratios.append(0)
            print(f"FAILED {case.title}: {error}", flush=True)

    behind = sum(ratio < arguments.least for ratio in ratios)
    if ratios:
        print(
            f"{behind} of {len(ratios)} timings under {arguments.least:.2f}x ONNX Runtime;"
            f" median {statistics.median(ratios):.2f}x, lowest {min(ratios):.2f}x"
        )
    return 1 if behind else 0


if __name__ == "__main__":
    sys.exit(main())

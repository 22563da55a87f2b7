"""The cases of benchmark/operators.py: there is one for every operator, and each one is right."""

import os
import re
import unittest
from pathlib import Path

from operator_cases import all_cases
from operator_cases.trial import Trial

PAGE = Path(__file__).resolve().parents[2] / "docs" / "operators.md"
# Only Linnet writes these. The first two do nothing in a run, and the others are timed as parts of
# the operators of ai.onnx.ml.
UNTIMED = {"linnet.Expectation", "linnet.ShapeCheck"}
UNTIMED |= {"linnet.Forest", "linnet.IndexOf", "linnet.PairwiseVote"}
# These come from GGUF files, which ONNX Runtime cannot read. benchmark/generation.py times them.
UNTIMED |= {"linnet.BlockQuantizedGather", "linnet.BlockQuantizedMatMul"}


def registered_operators():
    """The page's tables, which backend_cpu_test holds equal to the registry."""
    cells = re.findall(r"^\| (`.*?) \|", PAGE.read_text(), re.MULTILINE)
    return set(re.findall(r"`(.*?)`", " ".join(cells)))


class OperatorCasesTest(unittest.TestCase):
    def test_every_operator_has_a_case(self):
        timed = {case.operator for case in all_cases()}
        self.assertEqual(registered_operators() - UNTIMED, timed)

    def test_a_case_holds_the_operator_that_it_names(self):
        for case in all_cases():
            held = [f"{node.domain}.{node.op_type}".lstrip(".") for node in case.nodes]
            self.assertIn(case.operator, held, case.title)

    @unittest.skipIf(os.environ["EMULATOR"], "the benchmark runs the command directly")
    def test_the_first_case_of_each_operator_agrees(self):
        for case in {case.operator: case for case in reversed(all_cases())}.values():
            with self.subTest(case.title), Trial(case, Path(os.environ["LINNET"])) as trial:
                trial.compare()

"""Loops whose states are large enough to be updated in place, or to change buffers."""

import numpy as np

from comparison.graphs import node
from operator_cases.control import subgraph
from peer_case import PeerCase

START = [
    node("Identity", "go", "go_on"),
    node("Unsqueeze", "turn zero", "at"),
    node("Unsqueeze", "at zero", "place"),
    node("Add", "at one", "end"),
]
WEIGHTS = {"zero": [0], "one": [1], "two": [2], "back": [-2], "true": np.True_, "count": 5}


def branches(yes, no):
    return {
        "then_branch": subgraph("yes", [yes], "", yes.output[0]),
        "else_branch": subgraph("no", [no], "", no.output[0]),
    }


class LoopsTest(PeerCase):
    def assert_loop_agrees(self, steps, results):
        """The body has the states a and b. Any further results are stacked."""
        body = subgraph("body", [*START, *steps], "turn go a b", f"go_on {results}")
        outputs = " ".join(f"y{index}" for index in range(len(results.split())))
        nodes = [node("Loop", "count true x w", outputs, body=body), node("Neg", "x", "after")]
        inputs = {"x": self.normal(6, 200), "w": self.normal(6, 200), "flag": np.True_}
        self.assert_agrees(nodes, inputs, WEIGHTS, outputs=f"{outputs} after")

    def test_one_row_is_written_in_each_turn(self):
        steps = [node("Gather", "a end", "row"), node("ScatterND", "a place row", "c")]
        self.assert_loop_agrees([*steps, node("Add", "b c", "d")], "c d")

    def test_the_old_state_is_still_needed(self):
        update = node("Sigmoid", "a", "c")
        same = node("Identity", "a", "old")
        for steps, results in (
            ([update, node("Sub", "c a", "d")], "c d"),
            ([update, same], "c old"),
            ([update, same, node("Neg", "b", "d")], "c d old"),
            ([node("Slice", "a one two", "row"), update, node("Add", "b row", "d")], "c d"),
            (
                [
                    node("If", "flag", "kept", **branches(same, node("Abs", "a", "other"))),
                    update,
                    node("Add", "b kept", "d"),
                ],
                "c d",
            ),
            (
                [
                    node("Slice", "a one two", "row"),
                    node("ScatterND", "a place row", "c"),
                    node("Neg", "b", "d"),
                ],
                "c d",
            ),
        ):
            with self.subTest(results):
                self.assert_loop_agrees(steps, results)

    def test_states_change_places_or_become_one(self):
        steps = [node("Sigmoid", "a", "c"), node("Neg", "b", "d")]
        self.assert_loop_agrees(steps, "d c")
        self.assert_loop_agrees([node("Sub", "a b", "s"), node("Cos", "s", "c")], "c c")
        self.assert_loop_agrees([node("Softmax", "b", "d", axis=0), node("Add", "a d", "c")], "d c")

    def test_a_state_comes_from_a_branch_or_an_inner_loop(self):
        inner = [node("Identity", "go_inner", "go_again"), node("Add", "e b", "f")]
        body = subgraph("inner", inner, "turn_inner go_inner e", "go_again f")
        chosen = branches(node("Cos", "a", "yes"), node("Identity", "a", "no"))
        steps = [node("Loop", "turn true a", "c", body=body), node("If", "flag", "d", **chosen)]
        self.assert_loop_agrees(steps, "c d")

    def test_stacked_results_that_are_also_states_or_feed_them(self):
        steps = [node("Sigmoid", "a", "c"), node("Cos", "b", "s")]
        passed = branches(node("Identity", "s", "yes"), node("Neg", "s", "no"))
        self.assert_loop_agrees([*steps, node("If", "flag", "d", **passed)], "c d s c")
        self.assert_loop_agrees([*steps, node("Neg", "s", "d")], "c d s s")

    def test_a_scan_stacks_in_either_direction_and_along_any_axis(self):
        steps = [node("Add", "a row", "b"), node("Cos", "b", "c"), node("Neg", "c", "d")]
        body = subgraph("body", steps, "a row", "b c d")
        order = {"scan_output_directions": [1, 0], "scan_output_axes": [0, 1]}
        scan = node("Scan", "w x", "y cs ds", body=body, num_scan_inputs=1, **order)
        self.assert_agrees([scan], {"w": self.normal(7), "x": self.normal(5, 7)}, outputs="y cs ds")

    def test_states_that_only_collect(self):
        row = node("Gather", "x at", "row")
        for steps, results in (
            ([node("Concat", "row x a row", "c", axis=0), node("Concat", "b", "d", axis=1)], "c d"),
            ([node("Concat", "a row", "c", axis=-2), node("Concat", "b c", "d", axis=0)], "c d"),
            ([node("Concat", "a row", "c", axis=0), node("Concat", "b b", "d", axis=1)], "c d"),
            ([node("Concat", "a row", "c", axis=0), node("Concat", "x b", "d", axis=0)], "d c"),
        ):
            with self.subTest(results):
                self.assert_loop_agrees([row, *steps], results)

    def test_states_that_are_read_a_position_at_a_time(self):
        last = [node("Gather", "a turn", "flat"), node("Unsqueeze", "flat zero", "row")]
        column = [node("Gather", "b back", "old", axis=-1), node("Cos", "old", "column")]
        keep = node("Identity", "b", "d")
        for steps in (
            [node("Gather", "a back", "row"), node("Concat", "a row", "c", axis=0), keep],
            [*last, node("Concat", "row a row", "c", axis=-2), node("Add", "b row", "d")],
            [*column, node("Concat", "column b", "d", axis=1), node("Neg", "a", "c")],
            [node("Gather", "a end", "row"), node("Concat", "x row a", "c", axis=0), keep],
        ):
            with self.subTest([step.op_type for step in steps]):
                self.assert_loop_agrees(steps, "c d")

    def test_what_a_state_collects_must_fit_it(self):
        body = subgraph(
            "body", [START[0], node("Concat", "a w", "b", axis=0)], "turn go a", "go_on b"
        )
        nodes = [node("Loop", "turns true x", body=body)]
        inputs = {"turns": np.int64(0), "x": self.normal(2, 3), "w": self.normal(1, 4)}
        self.assert_agrees(nodes, inputs, WEIGHTS)
        self.assert_model_refused(nodes, inputs | {"turns": np.int64(1)}, WEIGHTS, "does not fit")

    def test_slices_that_move_with_the_turn(self):
        steps = [
            node("Add", "at two", "far"),
            node("Slice", "x at far", "rows"),
            node("Slice", "x far back one", "columns"),
            node("Slice", "x far at one back", "backwards"),
            node("Slice", "x far at", "nothing"),
            node("Concat", "rows nothing", "c", axis=0),
            node("Concat", "b columns", "d", axis=1),
        ]
        self.assert_loop_agrees(steps, "c d backwards")

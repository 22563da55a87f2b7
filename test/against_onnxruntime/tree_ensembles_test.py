"""The three operators for decision trees."""

import itertools

import numpy as np
from onnx import numpy_helper

from comparison import graphs, trees
from comparison.graphs import node
from peer_case import PeerCase

FEATURES = 5
TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")

STUMP = {
    "nodes_treeids": [0, 0, 0],
    "nodes_nodeids": [0, 1, 2],
    "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
    "nodes_featureids": [0, 0, 0],
    "nodes_values": [0.0, 0.0, 0.0],
    "nodes_truenodeids": [1, 0, 0],
    "nodes_falsenodeids": [2, 0, 0],
    "target_treeids": [0, 0],
    "target_nodeids": [1, 2],
    "target_ids": [0, 0],
    "target_weights": [1.0, 2.0],
    "n_targets": 1,
}


def tensor(values, dtype=np.float32):
    return numpy_helper.from_array(np.array(values, dtype))


def regressor(output="y", **attributes):
    return node("ai.onnx.ml.TreeEnsembleRegressor", "x", output, **attributes)


def classifier(**attributes):
    return node("ai.onnx.ml.TreeEnsembleClassifier", "x", "label scores", **attributes)


class TreeCase(PeerCase):
    def samples(self, rows, dtype=np.float32):
        """They often equal a split, and are sometimes missing or extreme."""
        choices = [*(np.arange(-8, 9) / 8), np.nan, np.nan, np.inf, -np.inf, -0.0, 1e-45]
        return {"x": self.random.choice(choices, (rows, FEATURES)).astype(dtype)}

    def nodes(self, count=20, depth=5, growth=0.8, modes=trees.MODES):
        return trees.listed_nodes(self.random, count, depth, FEATURES, growth, modes)

    def weighted(self, prefix, targets, least=-1.0, **sizes):
        nodes = self.nodes(**sizes)
        return nodes | trees.listed_weights(self.random, nodes, prefix, targets, least)

    def linnet_outputs(self, layer, inputs, *flags, **options):
        model = graphs.model([layer], inputs, outputs=" ".join(layer.output), **options)
        file = self.write("model.onnx", model.SerializeToString())
        return self.outputs(file, *self.input_flags(inputs), *flags)


class RegressorTest(TreeCase):
    def test_aggregates_at_each_way_of_dividing_the_work(self):
        forest = self.weighted("target", 3, count=37, depth=13, growth=0.6)
        forest |= {"n_targets": 3, "base_values": [1.0, 2.0, 3.0]}
        names = ("SUM", "AVERAGE", "MIN", "MAX")
        layers = [regressor(name, aggregate_function=name, **forest) for name in names]
        for rows in (0, 1, 8, 21, 1100, 9001):
            with self.subTest(rows=rows):
                inputs = self.samples(rows)
                self.assert_agrees(layers, inputs, outputs=" ".join(names), open_axes=[0])

    def test_few_trees_over_wide_rows(self):
        nodes = trees.listed_nodes(self.random, 2, 9, 200, modes=trees.MODES[:4])
        layer = regressor(
            n_targets=1, **nodes, **trees.listed_weights(self.random, nodes, "target", 1)
        )
        for dtype in (np.float32, np.float64):
            self.assert_agrees([layer], {"x": self.samples(21 * 40, dtype)["x"].reshape(21, 200)})

    def test_threads_do_not_change_the_bits(self):
        layer = regressor(n_targets=1, **self.weighted("target", 1, count=600, depth=2))
        for rows in (1, 100):
            inputs = self.samples(rows, np.float64)
            one, three = (self.linnet_outputs(layer, inputs, f"--threads={n}") for n in (1, 3))
            np.testing.assert_array_equal(one, three)

    def test_extreme_splits(self):
        forest = self.weighted("target", 1, count=60, depth=2)
        choices = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-45]
        forest["nodes_values"] = self.random.choice(choices, len(forest["nodes_values"])).tolist()
        self.assert_agrees([regressor(n_targets=1, **forest)], self.samples(200))

    def test_extreme_splits_of_a_tree_that_reads_the_features_themselves(self):
        stumps = [
            STUMP
            | {"nodes_values": [split] * 3, "nodes_modes": [f"BRANCH_{mode}", "LEAF", "LEAF"]}
            | {"nodes_missing_value_tracks_true": [missing] * 3}
            for split in (np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-45)
            for mode, missing in itertools.product(trees.MODES[:4], (0, 1))
        ]
        layers = [regressor(f"y{index}", **stump) for index, stump in enumerate(stumps)]
        outputs = " ".join(layer.output[0] for layer in layers)
        x = np.float32([np.nan, np.inf, 0.0, 1e-45, 1.0])
        self.assert_agrees(layers, {"x": np.concatenate([x, -x])[:, None]}, outputs=outputs)

    def test_types_and_tensors(self):
        forest = self.weighted("target", 1) | {"n_targets": 1, "base_values": [0.5]}
        for name in ("nodes_values", "target_weights", "base_values"):
            forest[f"{name}_as_tensor"] = tensor(np.add(forest.pop(name), 1e-12), np.float64)
        self.assert_agrees([regressor(**forest)], self.samples(30, np.float64))

    def test_transforms(self):
        forest = self.weighted("target", 2, least=0.1) | {"aggregate_function": "AVERAGE"}
        layers = [
            regressor(name, post_transform=name, n_targets=3, **forest) for name in TRANSFORMS
        ]
        self.assert_agrees(layers, self.samples(9), tolerance=1e-3, outputs=" ".join(TRANSFORMS))

    def test_one_target_is_transformed_too(self):
        """ONNX Runtime leaves it as it is."""
        layer = regressor(post_transform="LOGISTIC", **STUMP)
        (found,) = self.linnet_outputs(layer, {"x": np.float32([[-1], [1]])})
        np.testing.assert_allclose(found, 1 / (1 + np.exp([[-1], [-2]])), 1e-6)

    def test_shared_children_and_a_leaf_without_weights(self):
        count = 200  # As a tree, it would have 2^200 leaves.
        chain = STUMP | {
            "nodes_treeids": [0] * (count + 2),
            "nodes_nodeids": range(count + 2),
            "nodes_modes": ["BRANCH_LT"] * count + ["LEAF"] * 2,
            "nodes_featureids": [0] * (count + 2),
            "nodes_values": [0.0] * (count + 2),
            "nodes_truenodeids": [*range(1, count + 1), 0, 0],
            "nodes_falsenodeids": [*range(1, count), count + 1, 0, 0],
            "target_nodeids": [count, count],
        }
        (found,) = self.linnet_outputs(regressor(**chain), {"x": np.float32([[-1], [1]])})
        np.testing.assert_array_equal(found, [[3], [0]])

    def test_malformed_trees_are_refused(self):
        for change, phrase in [
            ({"nodes_truenodeids": [0, 0, 0]}, "cycle"),
            ({"nodes_modes": ["BRANCH_EQ", "BRANCH_LT", "LEAF"]}, "cycle"),
            ({"nodes_falsenodeids": [7, 0, 0]}, "no node 7"),
            ({"nodes_nodeids": [0, 1, 1]}, "same id"),
            ({"nodes_featureids": [FEATURES, 0, 0]}, "the trees read 6"),
            ({"nodes_featureids": [-1, 0, 0]}, "out of range"),
            ({"nodes_values": [0.0]}, "nodes_values has 1"),
            ({"nodes_modes": ["BRANCH", "LEAF", "LEAF"]}, "'BRANCH'"),
            ({"target_ids": [0, 1]}, "no target 1"),
            ({"target_treeids": [0, 3]}, "tree 3"),
            ({"base_values": [1.0, 2.0]}, "base_values has 2"),
            ({"post_transform": "EXP"}, "EXP"),
        ]:
            with self.subTest(**change):
                layer = regressor(**STUMP | change)
                self.assert_model_refused([layer], self.samples(1), {}, phrase, open_axes=[1])


class ClassifierTest(TreeCase):
    def test_several_classes(self):
        forest = self.weighted("class", 3) | {"classlabels_int64s": [7, 3, 5]}
        for name, bases in zip(TRANSFORMS[:4], (None, [0.1, 0.2, 0.3]) * 2, strict=True):
            layer = classifier(post_transform=name, base_values=bases, **forest)
            self.assert_agrees([layer], self.samples(20), outputs="label scores")
        whole = {"x": self.integers(-2, 2, 20, FEATURES)}
        self.assert_agrees([classifier(**forest)], whole, outputs="label scores")

    def test_two_classes_with_one_score(self):
        for least, count, name, bases in [
            (0, 1, "NONE", None),
            (-1, 9, "NONE", [0.2]),
            (-1, 9, "LOGISTIC", None),
            (-1, 9, "LOGISTIC", [-0.3]),
        ]:
            forest = self.weighted("class", 1, least, count=count, growth=1)
            settings = {"post_transform": name, "base_values": bases, "classlabels_int64s": [4, 2]}
            with self.subTest(least=least, **settings):
                layer = classifier(**settings, **forest)
                self.assert_agrees([layer], self.samples(40), outputs="label scores")

    def test_strings_and_dictionaries_get_advice(self):
        forest = self.weighted("class", 2, count=1)
        named = classifier(classlabels_strings=["cat", "dog"], **forest)
        self.assert_model_refused([named], self.samples(1), {}, "as integers", outputs="label")
        zipped = [named, node("ai.onnx.ml.ZipMap", "scores", classlabels_int64s=[0, 1])]
        self.assert_model_refused(zipped, self.samples(1), {}, "{'zipmap': False}")


class EnsembleTest(TreeCase):
    def layer(self, attributes, output="y"):
        return node("ai.onnx.ml.TreeEnsemble", "x", output, **attributes)

    def test_aggregates_and_transforms(self):
        for dtype in (np.float32, np.float64):
            forest = trees.ensemble(self.random, self.nodes(growth=1), 3, dtype)
            layers = [
                self.layer(forest | {"aggregate_function": a, "post_transform": t}, f"y{a}{t}")
                for a, t in itertools.product(range(4), (0, 3))
            ]
            outputs = " ".join(each.output[0] for each in layers)
            self.assert_agrees(layers, self.samples(20, dtype), outputs=outputs, ml_opset=5)

    def test_transforms_have_the_standards_numbers(self):
        """ONNX Runtime swaps these two."""
        forest = trees.ensemble(self.random, self.nodes(growth=1), 3)
        inputs = self.samples(4)
        (raw,), (softmax,), (logistic,) = (
            self.linnet_outputs(self.layer(forest | {"post_transform": number}), inputs)
            for number in range(3)
        )
        np.testing.assert_allclose(softmax, np.exp(raw) / np.exp(raw).sum(1, keepdims=True), 1e-5)
        np.testing.assert_allclose(logistic, 1 / (1 + np.exp(-raw)), 1e-5)

    def with_sets(self):
        forest = trees.ensemble(self.random, self.nodes(4, 3, 1), 2)
        count = len(forest["nodes_featureids"])
        sets = [self.random.choice(17, self.random.integers(1, 9), False) for _ in range(count)]
        members = np.concatenate([[*(each - 8), np.nan] for each in sets])
        modes = tensor([6] * count, np.uint8)
        return forest | {"nodes_modes": modes, "membership_values": tensor(members)}

    def test_sets(self):
        """ONNX Runtime takes only whole numbers as members."""
        inputs = {"x": np.trunc(8 * self.samples(300)["x"].clip(-2, 2))}
        self.assert_agrees([self.layer(self.with_sets())], inputs, ml_opset=5)

    def test_malformed_trees_are_refused(self):
        forest = self.with_sets()
        count = len(forest["nodes_featureids"])
        for change, phrase in [
            ({"tree_roots": [count]}, "no branch"),
            ({"nodes_trueleafs": [0] * count, "nodes_truenodeids": [1] * count}, "cycle"),
            ({"nodes_trueleafs": [1] * count, "nodes_truenodeids": [999] * count}, "no leaf 999"),
            ({"membership_values": tensor([1, np.nan])}, "too few sets"),
            ({"nodes_modes": tensor([7] * count, np.uint8)}, "a mode is 7"),
            ({"leaf_weights": tensor([1])}, "weights"),
            ({"aggregate_function": 4}, "aggregate_function"),
        ]:
            with self.subTest(phrase):
                layer = self.layer(forest | change)
                self.assert_model_refused([layer], self.samples(1), {}, phrase, ml_opset=5)

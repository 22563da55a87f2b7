"""Classical models and their preprocessing, for one sample and for a batch."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from comparison import trees
from operator_cases.case import F32, Case, case, const, indices, values

FEATURES = 30
ROWS = (1, 2000)


def ml(name: str, *operands: Any, **settings: Any) -> Case:
    """Only its single values go in the title."""
    operator = f"ai.onnx.ml.{name}"
    single = {key: each for key, each in settings.items() if isinstance(each, int | float | str)}
    return replace(
        case(operator, *operands, **settings), title=case(operator, *operands, **single).title
    )


def numbers(count: int) -> list[float]:
    return [float(each) for each in np.random.default_rng(count).standard_normal(count, F32)]


def preprocessing(rows: int) -> Iterator[Case]:
    x, each = values(rows, FEATURES), numbers(FEATURES)
    yield ml("ArrayFeatureExtractor", x, const(indices(FEATURES, 10)))
    yield ml("Binarizer", x, threshold=0.5)
    yield ml("FeatureVectorizer", x, x, inputdimensions=[FEATURES, FEATURES])
    yield ml("Imputer", x, imputed_value_floats=each, replaced_value_float=np.nan)
    yield ml("Scaler", x, offset=each, scale=each)
    for norm in ("MAX", "L1", "L2"):
        yield ml("Normalizer", x, norm=norm)
    for count in (10, 200):
        ids, keys = indices(count, rows, 1), list(range(count))
        encoder = ml("LabelEncoder", ids, keys_int64s=keys, values_floats=numbers(count))
        for encoded in (encoder, ml("OneHotEncoder", ids, cats_int64s=keys)):
            yield replace(encoded, title=f"{encoded.title} keys={count}")


def linear_models(rows: int) -> Iterator[Case]:
    x, labels = values(rows, FEATURES), {"classlabels_ints": [0, 1, 2], "outputs": "label y"}
    yield ml("LinearRegressor", x, coefficients=numbers(FEATURES), intercepts=[1.0])
    model = {"coefficients": numbers(3 * FEATURES), "intercepts": numbers(3)}
    yield ml("LinearClassifier", x, post_transform="SOFTMAX", **model, **labels)
    for kernel in ("RBF", "POLY"):
        machine: dict[str, Any] = {"kernel_type": kernel, "kernel_params": [0.03, 0.0, 3.0]}
        machine["support_vectors"] = numbers(300 * FEATURES)
        yield ml("SVMRegressor", x, n_supports=300, coefficients=numbers(300), rho=[1.0], **machine)
        machine |= {"vectors_per_class": [100] * 3, "coefficients": numbers(600), "rho": numbers(3)}
        if kernel == "RBF":
            machine |= {"prob_a": [-1.0] * 3, "prob_b": [0.1] * 3}
        yield ml("SVMClassifier", x, **machine, **labels)


def forests() -> Iterator[Case]:
    random = np.random.default_rng(0)
    boosted = trees.listed_nodes(random, 100, 6, FEATURES)
    deep = trees.listed_nodes(random, 30, 14, FEATURES, growth=0.8)
    sums = trees.listed_weights(random, boosted, "target", 1)
    votes = trees.listed_weights(random, deep, "class", 3, least=0)
    single = trees.listed_nodes(random, 1, 10, 100)
    leaves = trees.listed_weights(random, single, "target", 1)
    newest = trees.ensemble(random, boosted, 4)
    for x in (values(rows, FEATURES) for rows in ROWS):
        yield ml("TreeEnsembleRegressor", x, n_targets=1, **boosted, **sums)
        labels = {"classlabels_int64s": [0, 1, 2], "outputs": "label y"}
        yield ml("TreeEnsembleClassifier", x, **labels, **deep, **votes)
        yield replace(ml("TreeEnsemble", x, **newest), ml_opset=5)
    yield ml("TreeEnsembleRegressor", values(20000, 100), n_targets=1, **single, **leaves)
    wide = trees.listed_nodes(random, 1, 10, 500)
    leaves = trees.listed_weights(random, wide, "target", 1)
    for rows in ROWS:
        yield ml("TreeEnsembleRegressor", values(rows, 500), n_targets=1, **wide, **leaves)


def cases() -> Iterator[Case]:
    for rows in ROWS:
        yield from preprocessing(rows)
        yield from linear_models(rows)
    yield from forests()

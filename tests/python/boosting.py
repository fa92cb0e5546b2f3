"""Rows for the LightGBM tests, and the cases in which gradwire must give the trees of LightGBM's sockets."""

import lightgbm
import numpy as np
import scipy.sparse

# Otherwise LightGBM picks its way of summing by timing both.
REPEATABLE = {"deterministic": True, "force_row_wise": True, "num_threads": 1, "verbosity": -1}


def rows_of(rank, count=600, columns=12):
    """Shards differ in size. Column 3 holds categories, and column 4 has gaps."""
    random = np.random.default_rng([rank, count])
    x = random.normal(size=(count + 50 * rank, columns))
    x[:, 3] = random.integers(9, size=len(x))
    y = x[:, 0] * x[:, 1] + np.sin(x[:, 2]) + x[:, 3] % 3 - 1 + random.normal(scale=0.5, size=len(x))
    x[random.random(len(x)) < 0.2, 4] = np.nan
    return x, y


def regression(rank, count=600, **options):
    return lightgbm.Dataset(*rows_of(rank, count), categorical_feature=[3], **options)


def classes(rank, count=600, limits=(0,)):
    x, y = rows_of(rank, count)
    return lightgbm.Dataset(x, np.digitize(y, limits), weight=1 + rank + abs(x[:, 5]))


def queries(rank, count=600):
    x, y = rows_of(rank, count)
    return lightgbm.Dataset(x, np.digitize(y, (0, 1, 2)), group=[10] * (len(x) // 10))


def mostly_zeros(rank):
    """LightGBM bundles such columns, and each rank in its own way."""
    x = scipy.sparse.random(800, 40, density=0.05, format="csr", random_state=rank)
    return lightgbm.Dataset(x, x @ np.arange(40.0))


def one_column(rank):
    """All ranks but one get empty blocks."""
    x, y = rows_of(rank)
    return lightgbm.Dataset(x[:, 2:3].copy(), y)


def wide(rank):
    """Its histograms exceed the 10 MiB from which LightGBM sums round a ring."""
    return lightgbm.Dataset(*rows_of(rank, count=1100, columns=700))


def squared_error(predictions, dataset):
    return predictions - dataset.get_label(), np.ones(len(predictions))


CASES = {
    "regression": (regression, {}),
    "median": (regression, {"objective": "l1"}),
    "own objective": (regression, {"objective": squared_error}),
    "sampling": (regression, {"bagging_fraction": 0.7, "bagging_freq": 1, "feature_fraction": 0.6}),
    "goss": (regression, {"data_sample_strategy": "goss", "learning_rate": 0.5}),
    "dart": (regression, {"boosting": "dart", "drop_rate": 0.5}),
    "voting": (regression, {"tree_learner": "voting", "top_k": 3}),
    "binary": (classes, {"objective": "binary"}),
    "quantized": (classes, {"objective": "binary", "use_quantized_grad": True}),
    "multiclass": (lambda rank: classes(rank, limits=(-1, 1)), {"objective": "multiclass", "num_class": 3}),
    "ranking": (queries, {"objective": "lambdarank"}),
    "mostly zeros": (mostly_zeros, {}),
    "one column": (one_column, {}),
    "wide": (wide, {"max_bin": 1000, "min_data_in_bin": 1, "num_leaves": 3, "num_iterations": 2}),
}


def trees(booster):
    return booster.model_to_string().partition("end of trees")[0]

"""The readers of click logs and the AUC, against scikit-learn and the manual's own Python."""

import gzip

import numpy as np
import pytest
from pages import example
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from sklearn.metrics import roc_auc_score


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def clicks(build, processes):
    """Runs tests/data/clicks.cpp, and returns what each rank printed."""

    def run(*arguments, ranks=1):
        results = processes.run_ranks([build / "tests/clicks", *arguments], size=ranks)
        assert all(result.returncode == 0 for result in results), results
        return [result.stdout for result in results]

    return run


def samples_in(printed):
    for row in printed.splitlines():
        label, numbers, keys = row.split("|")
        yield float(label), np.array(numbers.split(), np.float32), [int(key) for key in keys.split()]


def documented_hash():
    return example("data.md#the-hash").run()["key_of"]


def criteo_rows(random, count):
    def number():
        return random.choice(
            ["", "-1", str(random.integers(9)), str(random.integers(10**5)), repr(random.normal())]
        )

    def text():
        return random.choice(
            ["", "größe", " a:b#", "z" * random.integers(26), f"{random.integers(2**32):08x}"]
        )

    return [
        [str(random.integers(2)), *(number() for _ in range(13)), *(text() for _ in range(26))]
        for _ in range(count)
    ]


def tab_separated(rows):
    return "".join("\t".join(row) + "\n" for row in rows).encode()


def test_libsvm_is_read_as_scikit_learn_reads_it(clicks, random, tmp_path):
    dense = random.normal(size=(700, 40)) * 10.0 ** random.integers(-20, 20, (700, 40))
    dense[random.random(dense.shape) < 0.9] = 0
    file = str(tmp_path / "log")
    dump_svmlight_file(
        dense, random.choice([-1, 1], 700), file, comment="a note", query_id=np.arange(700) // 9
    )
    rows, labels = load_svmlight_file(file, dtype=np.float32, zero_based=True)
    for (label, values, keys), row, expected in zip(
        samples_in(clicks("print", file)[0]), rows, labels, strict=True
    ):
        padding = len(keys) - row.nnz
        assert label == (expected > 0)
        assert keys == [*row.indices, *[-1] * padding]
        assert list(values) == [*row.data, *[0] * padding]


def test_criteo_columns_follow_the_manual(clicks, random, tmp_path):
    key_of = documented_hash()
    rows = criteo_rows(random, 200)
    (tmp_path / "train.gz").write_bytes(gzip.compress(tab_separated(rows)))
    for (label, x, keys), row in zip(samples_in(clicks("print", tmp_path)[0]), rows, strict=True):
        numbers = np.array([float(field or 0) for field in row[1:14]])
        assert label == float(row[0])
        np.testing.assert_allclose(x, np.sign(numbers) * np.log1p(np.abs(numbers)), rtol=1e-7)
        assert keys == [key_of(column, text.strip().encode()) for column, text in enumerate(row[14:])]


def test_names_in_libsvm_are_hashed_as_column_0(clicks, tmp_path):
    names = [b"country=de", "größe".encode(), b"12e45", b"-", b"1.5"]
    (tmp_path / "log").write_bytes(b"1 " + b":1 ".join(names) + b":1")
    [(_, _, keys)] = samples_in(clicks("print", tmp_path / "log")[0])
    assert keys == [documented_hash()(0, name) for name in names]
    assert keys[0] == 7469210754506596247  # tables have been trained on it


@pytest.mark.parametrize("form", ["criteo.gz", "libsvm"])
def test_ten_times_the_input_takes_no_more_memory(clicks, sanitizer, random, tmp_path, form):
    if sanitizer:
        pytest.skip("a sanitizer keeps freed memory")
    if form == "libsvm":
        thousand = b"".join(b"1 %d:1 7:0.5\n" % key for key in random.integers(2**40, size=1000))
    else:
        thousand = gzip.compress(tab_separated(criteo_rows(random, 50)) * 20)
    peaks = []
    for thousands in (200, 2000):  # three chunks, and thirty
        (tmp_path / "log").write_bytes(thousand * thousands)
        samples, peak_kib = map(int, clicks("count", tmp_path / "log")[0].split())
        assert samples == 1000 * thousands
        peaks.append(peak_kib)
    assert peaks[1] < peaks[0] + 4096


SCORES = {
    "more distinct scores than bins": (1_300_000, lambda logits: logits),
    "close to a half": (50_000, lambda logits: 0.5 + 1e-6 * logits),
    "close together, with outliers": (
        50_000,
        lambda logits: np.where(logits > 3, 1e30, -1000 + 1e-3 * logits),
    ),
    "saturated": (50_000, lambda logits: 1 / (1 + np.exp(-20 * logits))),
}


@pytest.mark.parametrize("kind", SCORES)
def test_auc_is_scikit_learns_on_any_number_of_ranks(clicks, random, tmp_path, kind):
    count, transform = SCORES[kind]
    labels = (random.random(count) < 0.25).astype(int)
    scores = transform(random.normal(size=count) + labels).astype(np.float32)
    lines = (
        f"{label} 0:{score:.9g}\n" for label, score in zip(labels.tolist(), scores.tolist(), strict=True)
    )
    (tmp_path / "log").write_text("".join(lines))
    [alone] = clicks("auc", tmp_path / "log")
    binned = len(np.unique(scores)) > 2**20
    assert binned == (count > 2**20)
    assert float(alone) == pytest.approx(roc_auc_score(labels, scores), abs=1e-6 if binned else 1e-12)
    assert clicks("auc", tmp_path / "log", ranks=3) == [alone] * 3

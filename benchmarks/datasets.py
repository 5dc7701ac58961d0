"""Tables for the benchmarks, as (rows, queries)."""

import gzip
import os
from pathlib import Path

import numpy as np


def _fashion_file(name, header_bytes):
    """Fashion-MNIST (Xiao, Rasul and Vollgraf, Zalando), where Debian's package puts it."""
    folder = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))
    path = folder / f"{name}-ubyte.gz"
    if not path.exists():
        raise SystemExit(f"{path} is missing: install dataset-fashion-mnist or set FASHION_MNIST.")
    return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header_bytes)


def _fashion_images(part):
    return _fashion_file(f"{part}-images-idx3", 16).reshape(-1, 784)


def fashion_labels():
    """The class of each of `fashion`'s rows."""
    return _fashion_file("train-labels-idx1", 8)


def fashion(n_queries, z_scored=False):
    rows, queries = _fashion_images("train") / 255, _fashion_images("t10k")[:n_queries] / 255
    if not z_scored:
        return rows, queries
    mean, spread = rows.mean(axis=0), rows.std(axis=0)
    return (rows - mean) / spread, (queries - mean) / spread


def drawn(distribution, n_rows, n_columns, n_queries):
    """Independent values from a method of NumPy's generator, such as "normal" or "random"."""
    draw = getattr(np.random.default_rng(0), distribution)
    return draw(size=(n_rows, n_columns)), draw(size=(n_queries, n_columns))


def clustered(n_rows, n_columns, n_queries):
    """A thousand clusters, whose centres are spread three times as widely as their members."""
    random = np.random.default_rng(1)
    centers = 3 * random.normal(size=(1000, n_columns))
    tables = drawn("normal", n_rows, n_columns, n_queries)
    return tuple(table + centers[random.integers(0, 1000, len(table))] for table in tables)


def low_rank(n_rows, n_columns, n_queries, rank=6):
    """Rows that vary in a few directions, and a hundredth as much in all others."""
    mixing = np.random.default_rng(1).normal(size=(rank, n_columns)) / np.sqrt(rank)
    tables = drawn("normal", n_rows, rank + n_columns, n_queries)
    return tuple(table[:, :rank] @ mixing + 0.01 * table[:, rank:] for table in tables)


def with_outlier(*shape):
    rows, queries = drawn("normal", *shape)
    rows[len(rows) // 2] += 1e6
    return rows, queries


def mostly_copies(*shape):
    """Nine rows in ten are copies of a hundred."""
    rows, queries = drawn("normal", *shape)
    random = np.random.default_rng(1)
    is_copy = random.random(len(rows)) < 0.9
    rows[is_copy] = rows[random.integers(0, 100, is_copy.sum())]
    return rows, queries


def uneven_widths(*shape):
    return tuple(table * np.logspace(0, 9, shape[1]) for table in drawn("normal", *shape))


def correlated(n_rows, n_columns, n_queries):
    mixing = np.random.default_rng(1).normal(size=(n_columns, n_columns))
    return tuple(table @ mixing for table in drawn("normal", n_rows, n_columns, n_queries))


def bits(*shape):
    return tuple(table < 0.5 for table in drawn("random", *shape))


def documents(n_rows, n_words, n_queries):
    """TF-IDF of texts of about 150 words, drawn by Zipf's law, with no stop words left out."""
    from scipy import sparse
    from sklearn.feature_extraction.text import TfidfTransformer

    random = np.random.default_rng(0)
    lengths = 1 + random.lognormal(4.7, 0.8, n_rows + n_queries).astype(int)
    chances = 1 / np.arange(1, n_words + 1)
    words = random.choice(n_words, lengths.sum(), p=chances / chances.sum())
    places = np.repeat(np.arange(len(lengths)), lengths), words
    counts = sparse.csr_matrix((np.ones(len(words)), places), shape=(len(lengths), n_words))
    weighted = TfidfTransformer().fit_transform(counts)
    return weighted[:n_rows], weighted[n_rows:]

"""Tables for the benchmarks, as (rows, queries)."""

import gzip
import os
from pathlib import Path

import numpy as np


def _fashion_images(part):
    """Fashion-MNIST (Xiao, Rasul and Vollgraf, Zalando), where Debian's package puts it."""
    folder = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))
    path = folder / f"{part}-images-idx3-ubyte.gz"
    if not path.exists():
        raise SystemExit(f"{path} is missing: install dataset-fashion-mnist or set FASHION_MNIST.")
    return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=16).reshape(-1, 784)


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


def with_outlier(*shape):
    rows, queries = drawn("normal", *shape)
    rows[len(rows) // 2] += 1e6
    return rows, queries


def uneven_widths(*shape):
    return tuple(table * np.logspace(0, 9, shape[1]) for table in drawn("normal", *shape))

"""Tables for the benchmarks, as (rows, queries)."""

import gzip
import os
from pathlib import Path

import numpy as np

CACHE = Path(__file__).parent / ".cache"  # for what takes minutes to compute
_MODEL = "Xenova/all-MiniLM-L6-v2"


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


def embeddings(data):
    """The descriptions in DATA/packages.csv.gz as 384-wide MiniLM vectors, not scaled.

    The first call downloads the model and takes a few minutes. The result is kept in `CACHE`.
    """
    cached = CACHE / "packages-minilm.npy"
    if not cached.exists():
        import polars as pl

        texts = pl.read_csv(Path(data, "packages.csv.gz"))["description"].to_list()
        CACHE.mkdir(exist_ok=True)
        np.save(cached, _embed(texts))
    vectors = np.load(cached)
    return vectors[:-2000], vectors[-2000:]


def _embed(texts):
    """The mean of each text's token vectors."""
    from huggingface_hub import hf_hub_download
    from onnxruntime import InferenceSession
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(_MODEL, "tokenizer.json")).compile()
    model = InferenceSession(hf_hub_download(_MODEL, "onnx/model.onnx"))
    vectors, by_length = np.empty((len(texts), 384), np.float32), np.argsort(list(map(len, texts)))
    for batch in np.array_split(by_length, len(texts) // 64):  # like lengths need little padding
        tokens = tokenizer.encode_batch([texts[at] for at in batch])
        longest = max(sum(each.attention_mask) for each in tokens)
        ids = np.array([each.ids[:longest] for each in tokens], np.int64)
        mask = np.array([each.attention_mask[:longest] for each in tokens], np.int64)
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        sums = (model.run(None, inputs)[0] * mask[:, :, None]).sum(axis=1)
        vectors[batch] = sums / mask.sum(axis=1, keepdims=True)
    return vectors


def unit_length(vectors):
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def enlarged(vectors, n_rows):
    """Any number of rows of length 1: the vectors in turn, plus noise with their covariance.

    The noise is half as wide as the vectors' own spread.
    """
    variances, directions = np.linalg.eigh(np.cov(vectors.T))
    mixing = (directions * np.sqrt(variances.clip(min=0)) / 2).T.astype(np.float32)
    random, rows = np.random.default_rng(0), np.empty((n_rows, vectors.shape[1]), np.float32)
    for start in range(0, n_rows, len(vectors)):
        block = rows[start : start + len(vectors)]
        noise = random.standard_normal(block.shape, np.float32) @ mixing
        block[:] = unit_length(vectors[: len(block)] + noise)
    return rows

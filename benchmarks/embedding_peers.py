"""The peers of `benchmarks.embeddings`. They rank rows of length 1 by inner product.

A peer is made from the rows. It is a function of a setting, which returns `search(queries, k)`, and
a list of settings from the fastest to the most accurate. Trained indexes are kept in `CACHE`.
"""

import zlib
from functools import partial

import numpy as np

from benchmarks.datasets import CACHE

FLAT, FAST_SCAN = "faiss flat", "faiss PQ192x4fs,RFlat"
_RISING = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512]


def cache_path(name, rows):
    CACHE.mkdir(exist_ok=True)
    return CACHE / f"{name.replace(',', '-')}-{zlib.crc32(rows):08x}"


def faiss_flat(rows):
    import faiss

    index = faiss.IndexFlatIP(rows.shape[1])
    index.add(rows)
    return index


def _faiss(factory, settings, rows):
    import faiss

    if not (path := cache_path(f"faiss-{factory}", rows)).exists():
        index = faiss.index_factory(rows.shape[1], factory, faiss.METRIC_INNER_PRODUCT)
        index.train(rows)
        index.add(rows)
        faiss.write_index(index, str(path))
    index = faiss.read_index(str(path))

    def at(setting):
        faiss.ParameterSpace().set_index_parameters(index, setting)
        return lambda queries, k: index.search(queries, k)[1]

    return at, settings


def _scann(has_tree, rows):
    from scann import scann_ops_pybind

    n_leaves = int(np.sqrt(len(rows)))
    if not (path := cache_path(f"scann-{'tree' if has_tree else 'scan'}", rows)).exists():
        builder = scann_ops_pybind.builder(rows, 10, "dot_product")
        if has_tree:
            builder = builder.tree(n_leaves, n_leaves, training_sample_size=len(rows))
        built = builder.score_ah(2, anisotropic_quantization_threshold=0.2).reorder(50).build()
        path.mkdir()
        built.serialize(str(path), relative_path=True)
    searcher = scann_ops_pybind.load_searcher(str(path))

    def at(setting):
        def search(queries, k):
            if len(queries) == 1:
                return searcher.search(queries[0], k, **setting)[0][None]
            return searcher.search_batched(queries, k, **setting)[0]

        return search

    if has_tree:
        counts = [count for count in _RISING if count < n_leaves] + [n_leaves]
        return at, [{"leaves_to_search": count} for count in counts]
    return at, [{"pre_reorder_num_neighbors": 10 * factor} for factor in _RISING]


def _turbovec(bits, reranks, rows):
    """It keeps no rows, so its candidates are reranked here."""
    from turbovec import TurboQuantIndex

    index = TurboQuantIndex(rows.shape[1], bits)
    index.calibrate(rows[:: max(1, len(rows) // 2000)].copy())
    index.add(rows)

    def at(setting):
        def search(queries, k):
            found = index.search(queries, k * setting["k_factor"])[1]
            products = np.matmul(rows[found], queries[:, :, None])[:, :, 0]
            return np.take_along_axis(found, np.argsort(-products)[:, :k], axis=1)

        return search if reranks else lambda queries, k: index.search(queries, k)[1]

    return at, [{"k_factor": factor} for factor in _RISING] if reranks else [""]


def _each(template):
    return [template.format(value) for value in _RISING]


PEERS = {
    FLAT: partial(_faiss, "Flat", [""]),
    FAST_SCAN: partial(_faiss, "PQ192x4fs,RFlat", ["k_factor_rf=5"]),
    "faiss RaBitQfs,RFlat": partial(_faiss, "RaBitQfs,RFlat", _each("k_factor_rf={}")),
    "faiss SQ8": partial(_faiss, "SQ8", [""]),
    "faiss IVF128,PQ192x4fs,RFlat": partial(
        _faiss, "IVF128,PQ192x4fs,RFlat", _each("k_factor_rf=5,nprobe={}")
    ),
    "faiss HNSW32": partial(_faiss, "HNSW32", _each("efSearch={}")),
    "ScaNN scan": partial(_scann, False),
    "ScaNN tree": partial(_scann, True),
    "turbovec 4-bit": partial(_turbovec, 4, False),
    "turbovec 4-bit, reranked": partial(_turbovec, 4, True),
    "turbovec 2-bit, reranked": partial(_turbovec, 2, True),
}

# The neighbours that it keeps, and its rounds of descent, from the fastest to the most accurate.
DESCENT_SETTINGS = [(17, 1), (17, 2), (17, 3), (17, 4), (20, 3), (20, 5), (24, 5), (32, 8), (64, 8)]


def descent_graph(rows, k, n_kept, n_rounds):
    """Each row's k nearest others, by pynndescent."""
    from pynndescent import NNDescent

    index = NNDescent(rows, "dot", n_neighbors=n_kept, n_iters=n_rounds, random_state=0, n_jobs=1)
    found = index.neighbor_graph[0]
    own_last = np.argsort(found == np.arange(len(rows))[:, None], axis=1, kind="stable")
    return np.take_along_axis(found, own_last[:, :k], axis=1)

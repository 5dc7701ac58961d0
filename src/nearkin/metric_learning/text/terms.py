"""Counts the terms of texts: their words, their pairs of words, and the n-grams within words.

A term is known by its hash, so a model stores no vocabulary. The n-grams are listed for each
distinct word, and not for each text, which is many times quicker and smaller. Saved models depend
on these hashes, so they are kept for good.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer

from nearkin._free_text import normalize_text
from nearkin._typing import Array, Positions

N_HASHES = 1 << 29  # for each of the three kinds of term
_MAX_CHARACTERS = 20_000  # of a text; the rest is not read


class TermCounts(NamedTuple):
    """The terms of some texts. The matrices are sparse, with sorted columns."""

    words: Any  # (texts, distinct words in alphabetical order)
    word_hashes: Array  # (distinct words,)
    ngrams: Any  # (distinct words, hashes)
    pairs: Any  # (texts, hashes)

    @classmethod
    def of(cls, texts: Iterable[str]) -> Self:
        normal = [normalize_text(text[:_MAX_CHARACTERS]) for text in texts]
        counter = CountVectorizer(analyzer=str.split, dtype=np.float32)
        # The further text keeps the vocabulary from being empty, which scikit-learn refuses.
        words = counter.fit_transform([*normal, "."])[:-1]
        words.sort_indices()
        vocabulary = counter.get_feature_names_out()
        return cls(
            sparse.csr_array(words),
            _hashed(vocabulary, 0, analyzer=str.split).indices,
            _hashed(vocabulary, 1, analyzer="char_wb", ngram_range=(3, 5)),
            _hashed([*normal, ""], 2, token_pattern=r"\S+", ngram_range=(2, 2))[:-1],
        )

    def take(self, texts: Positions) -> "TermCounts":
        """Return the terms of some of the texts."""
        words = self.words[texts]
        used = np.flatnonzero(np.bincount(words.indices, minlength=words.shape[1]))
        words = words[:, used].sorted_indices()
        return TermCounts(words, self.word_hashes[used], self.ngrams[used], self.pairs[texts])


def _hashed(texts: Any, kind: int, **settings: Any) -> Any:
    """Count one kind of term, in a range of hashes of its own."""
    counts = HashingVectorizer(
        n_features=N_HASHES,
        lowercase=False,
        norm=None,
        alternate_sign=False,
        dtype=np.float32,
        **settings,
    ).transform(texts)
    parts = counts.data, counts.indices + kind * N_HASHES, counts.indptr
    return sparse.csr_array(parts, shape=(counts.shape[0], 3 * N_HASHES))

"""The TF-IDF matrix of texts by terms, held as the product of two far smaller sparse matrices.

A text is a vector of length 1 over its words, and a word is its own term beside a vector of length
1 over its n-grams. So an unseen or misspelt word still counts by the n-grams that it shares. Pairs
of words, such as "not good", are further terms of the text.

Each sum runs over one text or one word, in a fixed order, so a text's result is the same in any
batch.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from nearkin._typing import Array
from nearkin.metric_learning.text.terms import TermCounts

_MAX_TERMS = 50_000
_NGRAM_WEIGHT, _PAIR_WEIGHT = 1.0, 0.5  # against 1 for the word itself
_POWER_ITERATIONS, _OVERSAMPLING = 3, 8


class TfidfMatrix(NamedTuple):
    """The matrix ``words @ spellings + pairs``, of shape (texts, terms)."""

    words: Any
    spellings: Any
    pairs: Any

    def times(self, by_term: Array) -> Array:
        return self.words @ (self.spellings @ by_term) + self.pairs @ by_term

    def transposed_times(self, by_text: Array) -> Array:
        return self.spellings.T @ (self.words.T @ by_text) + self.pairs.T @ by_text

    def principal_axes(self, count: int, random: np.random.RandomState) -> Array:
        """Return the first axes of the centred texts, as (terms, count), by a randomised SVD.

        An axis is 0 where the texts span too few.
        """
        n_texts = self.words.shape[0]
        basis = random.standard_normal((n_texts, count + _OVERSAMPLING)).astype(np.float32)
        for _ in range(_POWER_ITERATIONS):
            basis = self.times(self.transposed_times(basis - basis.mean(axis=0)))
            basis = np.linalg.qr(basis - basis.mean(axis=0))[0]
        axes = self.transposed_times(basis - basis.mean(axis=0)).astype(np.float64)
        squares, rotation = (each[..., ::-1][..., :count] for each in np.linalg.eigh(axes.T @ axes))
        axes = axes @ (rotation / np.sqrt(np.where(squares > 1e-6, squares, np.inf)))
        return np.pad(axes, ((0, 0), (0, count - axes.shape[1]))).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The terms that a model knows."""

    hashes: Array  # in rising order
    idf: Array  # of each term, and last that of any other

    @classmethod
    def fit(cls, counts: TermCounts) -> Self:
        """Keep the terms that are in the most texts. A pair must be in two."""
        n_texts = counts.words.shape[0]
        of_words = np.bincount(counts.words.indices, minlength=len(counts.word_hashes))
        of_ngrams = np.repeat(of_words, np.diff(counts.ngrams.indptr))
        pairs, of_pairs = np.unique(counts.pairs.indices, return_counts=True)
        # The hash 0 makes sure that there is a term, even if no text has a word.
        hashes = np.r_[0, counts.word_hashes, counts.ngrams.indices, pairs[of_pairs > 1]]
        hashes, inverse = np.unique(hashes, return_inverse=True)
        # An n-gram in two words of one text counts twice, which hardly changes its weight.
        frequencies = np.bincount(inverse, np.r_[0, of_words, of_ngrams, of_pairs[of_pairs > 1]])
        kept = np.sort(np.argsort(-frequencies, kind="stable")[:_MAX_TERMS])
        idf = 1 + np.log((1 + n_texts) / (1 + np.minimum(np.r_[frequencies[kept], 1], n_texts)))
        return cls(hashes[kept].astype(np.int32), idf.astype(np.float32))

    def weigh(self, counts: TermCounts) -> TfidfMatrix:
        own, n_words = self._find(counts.word_hashes), len(counts.word_hashes)
        words = self._tfidf(counts.words, own[counts.words.indices])
        scales = _inverse_lengths(words)

        terms = self._find(counts.ngrams.indices)
        ngrams = self._tfidf(counts.ngrams, terms)
        ngrams = self._by_term(_scaled(ngrams, _NGRAM_WEIGHT * _inverse_lengths(ngrams)), terms)
        selves = self._by_term(sparse.eye_array(n_words, format="csr", dtype=np.float32), own)

        terms = self._find(counts.pairs.indices)
        pairs = self._by_term(
            _scaled(self._tfidf(counts.pairs, terms), _PAIR_WEIGHT * scales), terms
        )
        return TfidfMatrix(_scaled(words, scales), (selves + ngrams).sorted_indices(), pairs)

    def _find(self, hashes: Array) -> Array:
        """Return each hash's position among the terms, or the number of terms if it is unknown."""
        found = np.searchsorted(self.hashes, hashes)
        return np.where(self.hashes.take(found, mode="clip") == hashes, found, len(self.hashes))

    def _tfidf(self, counts: Any, terms: Array) -> Any:
        return _with_values(counts, (1 + np.log(counts.data)) * self.idf[terms])

    def _by_term(self, matrix: Any, terms: Array) -> Any:
        """Move each entry to the column of its term, and drop those of unknown terms."""
        shape = matrix.shape[0], len(self.idf)
        return sparse.csr_array((matrix.data, terms, matrix.indptr), shape=shape)[:, :-1]


def _with_values(matrix: Any, values: Array) -> Any:
    return sparse.csr_array(
        (values.astype(np.float32), matrix.indices, matrix.indptr), matrix.shape
    )


def _scaled(matrix: Any, by_row: Array) -> Any:
    return _with_values(matrix, matrix.data * np.repeat(by_row, np.diff(matrix.indptr)))


def _inverse_lengths(matrix: Any) -> Array:
    """Return 1 over the length of each row. The values are at least 1; an empty row gets 1."""
    rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    return 1 / np.sqrt(np.maximum(np.bincount(rows, matrix.data**2, matrix.shape[0]), 1))

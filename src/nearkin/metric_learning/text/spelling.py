"""Vectors for fuzzy matching: the TF-IDF of the character trigrams within a text's words."""

from collections.abc import Sequence
from typing import Any

from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer, TfidfTransformer

from nearkin._free_text import normalize_text

# Hashed, so that a query's unseen trigrams count against a match too.
_TRIGRAMS = HashingVectorizer(
    analyzer="char_wb", ngram_range=(3, 3), n_features=1 << 20, norm=None, alternate_sign=False
)


class SpellingVectorizer:
    """Turns texts into sparse rows of length 1. A text without a word gives a row of zeros."""

    def fit_transform(self, texts: Sequence[str]) -> Any:
        self._weights = TfidfTransformer(sublinear_tf=True)
        return self._weights.fit_transform(_count_trigrams(texts))

    def transform(self, texts: Sequence[str]) -> Any:
        return self._weights.transform(_count_trigrams(texts))


def _count_trigrams(texts: Sequence[str]) -> Any:
    """Count the trigrams of each distinct word once, and add them up for each text."""
    counter = CountVectorizer(analyzer=str.split)
    words = counter.fit_transform([*map(normalize_text, texts), "."])[:-1]  # it needs a word
    return (words @ _TRIGRAMS.transform(counter.get_feature_names_out())).sorted_indices()

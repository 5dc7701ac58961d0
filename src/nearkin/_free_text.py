"""What a word is, and the rule that tells free text from categories and identifiers.

Categories repeat, and free text seldom does. Identifiers do not repeat either, but they are codes
with hardly a word in them, or names of a few words that all begin with a capital.
"""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache

_MIN_TEXTS, _MAX_FEW_CATEGORIES, _MAX_CATEGORIES = 10, 32, 1000
_SAMPLE_TEXTS, _SAMPLE_CHARACTERS = 200, 200
_MIN_WORDS = 2.5  # on average; a first name and a surname are two
_MAX_NAME_WORDS = 5.0  # on average
_MAX_NAME_LOWERCASE = 0.35  # the share of words in names that are like "van" or "de"

# Chinese and Japanese have no spaces, but each character says about as much as a short word.
_IDEOGRAPHS = "\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"
_UNSPACED_LETTERS = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Burmese and Khmer
_EMOJI = "\u2600-\u27bf\U0001f300-\U0001faff"
# Listed, since `\w` would cut the words of Indian scripts at each vowel sign.
_SEPARATORS = (
    r"\s\x00-/:-@\[-`{-\xbf\u060c\u061f\u0964\u0965\u2010-\u206f\u3000-\u3004\u3008-\u301f"
    r"\ud800-\udfff\ufe0f"
)


@cache
def _pattern(source: str) -> re.Pattern[str]:
    """Compile a pattern on first use. Wide ranges of characters would slow down the import."""
    return re.compile(source)


def normalize_text(text: str) -> str:
    """Return a text's words with spaces between, in lower case and without accents.

    Saved models depend on this, so it is kept for good.
    """
    if not text.isascii():
        bare = _pattern("[\u0300-\u036f]").sub("", unicodedata.normalize("NFKD", text))
        text = unicodedata.normalize("NFC", bare)
    word = _pattern(f"[^{_SEPARATORS}{_IDEOGRAPHS}{_EMOJI}]+|[{_IDEOGRAPHS}{_EMOJI}]")
    return " ".join(word.findall(text.casefold()))


def seldom_repeats(n_distinct: int, n_cells: int) -> bool:
    """Return whether a column has too many distinct values to be taken for categories."""
    enough = max(_MIN_TEXTS, n_cells / 4, min(_MAX_FEW_CATEGORIES + 1, 0.8 * n_cells))
    return n_distinct >= enough or n_distinct > _MAX_CATEGORIES


def is_free_text(texts: Sequence[str], n_cells: int) -> bool:
    """Return whether a column is free text, by its sorted distinct texts and its filled cells."""
    if not seldom_repeats(len(texts), n_cells):
        return False
    sample = [text[:_SAMPLE_CHARACTERS] for text in texts[:: -(-len(texts) // _SAMPLE_TEXTS)]]
    if not any(" " in text or not text.isascii() for text in sample):
        return False
    unspaced = _pattern(f"[{_IDEOGRAPHS}]{{1,2}}|[{_UNSPACED_LETTERS}]{{1,5}}")
    # A word starts with a letter, and has none of the digits and signs that mark a code.
    word = _pattern(r"(?<!\S)\W?([^\W\d_][^\s\d@_]*)(?!\S)")
    words = [word.findall(unspaced.sub(r" \g<0> ", text)) for text in sample]
    mean_words = sum(map(len, words)) / len(sample)
    later = [each for text in words for each in text[1:]]  # a sentence starts with a capital too
    is_lowercase = sum(each[0].islower() for each in later) > _MAX_NAME_LOWERCASE * len(later)
    return mean_words >= (_MIN_WORDS if is_lowercase else _MAX_NAME_WORDS)

"""Spellings of one category: Male, male, MALE and "male." are the same; so are 7 and 7.0."""

import re
import unicodedata
from collections.abc import Iterable

import polars as pl

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def _key(spelling: str) -> str:
    folded = unicodedata.normalize("NFKC", " ".join(spelling.split())).casefold()
    if _UUID.fullmatch(folded):  # also written without hyphens
        return folded.replace("-", "")
    return re.sub(r"(?<=[^\W\d])\.$|(?<=\d)\.0+$", "", folded)


def _key_without_zeros(spelling: str) -> str:
    return re.sub(r"^0+(?=\d+$)", "", _key(spelling))


def usual_spellings(text: pl.Series) -> dict[str, str]:
    """Map each rarer spelling of a category to its most frequent one."""
    distinct = set(text.unique().to_list()) - {None}
    if len(set(map(_key, distinct))) == len(distinct):
        return {}
    counts = text.drop_nulls().alias("spelling").value_counts(name="count")
    usual: dict[str, str] = {}
    renames = {}
    for spelling in counts.sort(["count", "spelling"], descending=[True, False])["spelling"]:
        if (chosen := usual.setdefault(_key(spelling), spelling)) != spelling:
            renames[spelling] = chosen
    return renames


def known_spellings(text: pl.Series, known: Iterable[str]) -> dict[str, str]:
    """Map spellings to the one known category that each can stand for.

    Here 7 also stands for 007, because spreadsheets drop the zeros of a code when they save it.
    """
    known = set(known)
    unknown = set(text.unique().to_list()) - known - {None}
    renames: dict[str, str] = {}
    for key in (_key_without_zeros, _key) if unknown else ():
        candidates: dict[str, list[str]] = {}
        for category in known:
            candidates.setdefault(key(category), []).append(category)
        for spelling in unknown:
            if len(found := candidates.get(key(spelling), [])) == 1:
                renames[spelling] = found[0]
    return renames

"""Matches variants of one category. Male, male, MALE and "male." are one; so are 7 and 7.0."""

import re
import unicodedata
from collections.abc import Iterable

import polars as pl

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def _key(variant: str) -> str:
    """Return the text that all variants of a category share."""
    folded = unicodedata.normalize("NFKC", " ".join(variant.split())).casefold()
    if _UUID.fullmatch(folded):  # also written without hyphens
        return folded.replace("-", "")
    return re.sub(r"(?<=[^\W\d])\.$|(?<=\d)\.0+$", "", folded)


def _key_without_zeros(variant: str) -> str:
    return re.sub(r"^0+(?=\d+$)", "", _key(variant))


def merge_variants(text: pl.Series) -> dict[str, str]:
    """Map each rarer variant of a category to its most frequent one."""
    distinct = set(text.unique().to_list()) - {None}
    if len(set(map(_key, distinct))) == len(distinct):
        return {}
    counts = text.drop_nulls().alias("variant").value_counts(name="count")
    usual: dict[str, str] = {}
    renames = {}
    for variant in counts.sort(["count", "variant"], descending=[True, False])["variant"]:
        if (chosen := usual.setdefault(_key(variant), variant)) != variant:
            renames[variant] = chosen
    return renames


def match_known(text: pl.Series, known: Iterable[str]) -> dict[str, str]:
    """Map each unknown value to the known category of which it is a variant, if there is one.

    Here 7 also matches 007, because spreadsheets drop the leading zeros of a code when they save
    it.
    """
    known = set(known)
    unknown = set(text.unique().to_list()) - known - {None}
    renames: dict[str, str] = {}
    for key in (_key_without_zeros, _key) if unknown else ():
        candidates: dict[str, list[str]] = {}
        for category in known:
            candidates.setdefault(key(category), []).append(category)
        for variant in unknown:
            if len(found := candidates.get(key(variant), [])) == 1:
                renames[variant] = found[0]
    return renames

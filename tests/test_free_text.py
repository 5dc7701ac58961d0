import uuid

import numpy as np
import pytest

from nearkin._free_text import is_free_text, normalize_text

RANDOM = np.random.default_rng(0)
FIRST = ["Anna", "Ben", "Chloé", "David", "Eva", "Farid", "Grace", "Hugo", "Ines", "Jon", "Kim"]
LAST = [f"{start}{end}" for start in ("Ander", "Nil", "Wat", "O'Ma", "Ja") for end in ("son", "ke")]
ENGLISH = ["bright", "flat", "near", "the", "park", "with", "a", "garden", "needs", "repair"]


def pick(words, count=1, between=" "):
    return between.join(RANDOM.choice(list(words), count))


IDENTIFIERS = {
    "uuid": lambda n: str(uuid.UUID(bytes=RANDOM.bytes(16))),
    "code": lambda n: f"AB {n:04} X{n % 7} {n % 13}K",
    "e-mail": lambda n: f"{pick(FIRST)} {pick(LAST)} <{pick(FIRST)}.{n}@example.org>",
    "link": lambda n: f"https://example.org/{pick(ENGLISH, 6, '/')}",
    "order": lambda n: f"order no. {n}",
    "name": lambda n: f"{pick(FIRST)} {pick(LAST)}",
    "lower name": lambda n: f"{pick(FIRST)} {pick(LAST)}".lower(),
    "upper name": lambda n: f"{pick(FIRST, 2)} {pick(LAST)}".upper(),
    "long name": lambda n: f"{pick(LAST)}, Mrs. {pick(FIRST, 2)}",
    "noble name": lambda n: f"{pick(FIRST, 2)} {pick(['van', 'de', ''])} {pick(LAST)}",
    "Chinese name": lambda n: pick("王李张刘陈杨伟芳娜敏静", 3, ""),
    "Arabic name": lambda n: pick(["محمد", "أحمد", "علي", "حسن", "عمر", "خالد"], 4),
}
TEXTS = {
    "short": lambda n: pick(ENGLISH, 3),
    "sentence": lambda n: f"{pick(ENGLISH, 5).capitalize()}, {n} m2.",
    "shouted": lambda n: pick(ENGLISH, 7).upper(),
    "Russian": lambda n: pick(["светлая", "квартира", "рядом", "парком", "ремонт"], 4),
    "Hindi": lambda n: pick(["घर", "बगीचा", "मरम्मत", "पास", "बड़ा", "शांत"], 7),
    "Chinese": lambda n: pick(["明亮", "公寓", "公园", "附近", "需要", "维修"], 6, ""),
    "Thai": lambda n: pick(["บ้าน", "ใกล้", "สวน", "ต้องซ่อม", "สว่าง", "เงียบ"], 8, ""),
}


def judge(cells):
    return is_free_text(sorted(set(cells)), len(cells))


@pytest.mark.parametrize("n_rows", [25, 300])
@pytest.mark.parametrize("name", [*IDENTIFIERS, *TEXTS])
def test_text_is_told_from_identifiers(name, n_rows):
    assert judge(list(map((IDENTIFIERS | TEXTS)[name], range(n_rows)))) == (name in TEXTS)


@pytest.mark.parametrize(("n_values", "repeats"), [(5, 1), (30, 2), (60, 8), (500, 20)])
def test_categories_of_several_words_are_no_text(n_values, repeats):
    assert not judge([pick(ENGLISH, 6) for _ in range(n_values)] * repeats)


def test_text_may_repeat():
    assert judge([pick(ENGLISH, 6) for _ in range(100)] * 3)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("  Needs REPAIR!!\n(roof_top), 3.5m", "needs repair roof top 3 5m"),
        (
            "Crème brûlée \N{EN DASH} «Straße» \N{FULLWIDTH LATIN CAPITAL LETTER A}",
            "creme brulee strasse a",
        ),
        ("बड़ा बगीचा।", "बड़ा बगीचा"),
        ("東京のflat。한국어", "東 京 の flat 한국어"),
        ("good👍\ud800\x00", "good 👍"),
        ("?!", ""),
    ],
    ids=range(6),
)
def test_words(text, words):
    assert normalize_text(text) == words

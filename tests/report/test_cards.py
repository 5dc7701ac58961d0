import re
from datetime import datetime

import numpy as np
import pytest

from nearkin._amounts import AmountStyle, cell_text
from nearkin.report.cards import CardStyle, Comparable, make_card
from nearkin.report.templates import render


def number(text):
    return float(re.sub(r"[^\d.+-]", "", text) or 0)


@pytest.mark.parametrize("n_columns", [1, 9, 10, 79])
@pytest.mark.parametrize("scale", [0.01, 10, 1e5])
def test_the_grid_adds_up_as_it_is_shown(n_columns, scale):
    random, names = np.random.default_rng(n_columns), [f"c{at}" for at in range(n_columns)]
    targets, steps = scale * random.normal(size=7), scale * random.normal(size=(7, n_columns)) / 9
    steps[:, -1] *= 100
    values = dict.fromkeys(["address", *names], 1)
    found = [
        Comparable(at, 0.5, targets[at], values, dict(zip(names, steps[at], strict=True)))
        for at in range(7)
    ]
    style = CardStyle("price", AmountStyle.for_values(targets, "$"), names, ["address"])
    card = make_card(style, "Row 2", values, 0.0, found)

    assert [line.label for line in card.lines[:2]] == ["address", names[-1]]
    assert len(card.lines) == 1 + min(n_columns, 9)
    for at in range(7):
        shown = number(card.targets[at]) + sum(number(line.adjustments[at]) for line in card.lines)
        assert shown == pytest.approx(number(card.adjusted[at]), abs=scale * 1e-9)
        assert shown == pytest.approx(targets[at] + steps[at].sum(), abs=scale / 100)


def test_agreement_that_a_model_forces_is_not_shown_as_evidence():
    style = CardStyle("price", AmountStyle("$", 0), ["area"])
    found = [Comparable(0, 1.0, price, {"area": 1}, {"area": 150.0 - price}) for price in (90, 170)]
    assert "no check" in make_card(style, "Row 2", {}, 150.0, found).summary
    assert "no check" not in make_card(style, "Row 2", {}, 155.0, found).summary


def test_a_long_name_wraps_between_its_words():
    values = {"lot_area<b>\x1b": 1, "YearBuilt": 2}
    style = CardStyle("kind", None, list(values))
    card = make_card(style, "Row 2", values, "a", [Comparable(0, 1.0, "a", values, {})])
    page = render("cards.html", style=style, cards=[card], source="", conditions="")
    assert r"lot_<wbr>area&lt;b&gt;\x1b" in page
    assert "Year<wbr>Built" in page


def test_a_card_of_classes_has_probabilities_and_keeps_text_as_text():
    style = CardStyle("<kind>", None, ["<b>"])
    found = [Comparable("<i>", 1.0, label, {"<b>": "<script>\x1b"}, {}) for label in "aab"]
    chances = dict(zip("abcdefgh", [0.65, 0.05, 0.2, 0.02, 0.02, 0.02, 0.02, 0.02], strict=True))
    card = make_card(style, "Row 2", {"<b>": None}, "a", found, probabilities=chances)
    assert card.probabilities[1] == ("c", 0.2)
    assert card.probabilities[-1] == ("3 other classes", pytest.approx(0.06))
    assert (card.targets, card.adjusted) == (["a", "a", "b"], [])
    page = render("cards.html", style=style, cards=[card], source="<u>", conditions="")
    assert "2 of 3" in page
    assert r"&lt;script&gt;\x1b" in page
    assert not re.search("<script|<kind>|<u>|<i>", page)


@pytest.mark.parametrize(
    ("value", "unit", "text"),
    [
        (2005, "", "2005"),
        (140000, "$", "$140,000"),
        (-2.5, "kg", "-2.5 kg"),
        (12.0, "%", "12%"),
        (123456.78, "", "123456.78"),
        (0.1 + 0.2, "", "0.3"),
        (True, "", "true"),
        (None, "$", "missing"),
        (datetime(2020, 1, 2), "", "2020-01-02"),
        (datetime(2020, 1, 2, 3), "", "2020-01-02 03:00:00"),
    ],
)
def test_a_cell_is_written_as_people_write_it(value, unit, text):
    assert cell_text(value, unit) == text

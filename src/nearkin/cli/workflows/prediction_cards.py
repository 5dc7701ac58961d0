"""Collects a card for each query, and writes the page of `predict --report`."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import polars as pl

from nearkin._atomic import atomic_write
from nearkin.cli.inputs.query_table import query_names
from nearkin.cli.workflows.comparables import ComparableFinder, Found
from nearkin.cli.workflows.prediction_columns import PredictOptions
from nearkin.evaluation.decision import DecisionRule
from nearkin.io.raw_table import RawTable
from nearkin.report.cards import Card, CardStyle, Comparable, make_card
from nearkin.report.templates import render


class CardPage:
    """The cards of all batches of a table."""

    def __init__(
        self, finder: ComparableFinder, request: PredictOptions, rule: DecisionRule | None
    ) -> None:
        self.finder, self.request, self.rule = finder, request, rule
        self.style = CardStyle(
            finder.target, finder.amounts, finder.ranked_features, finder.pinned, finder.units
        )
        self.cards: list[Card] = []

    def add(
        self,
        table: RawTable,
        X: pl.DataFrame,
        answers: list[pl.Series],
        found: Found,
        cautions: list[list[str]],
    ) -> None:
        """Add the cards of some queries. `answers` are the columns that `new_columns` gave."""
        finder, model = self.finder, self.finder.model
        chances: list[dict[Any, float] | None] = [None] * len(X)
        if hasattr(model, "predict_proba"):
            queries = finder.reader.queries(X[:, : len(finder.reader.columns)])
            chances = [
                dict(zip(model.classes_, each, strict=True))
                for each in model.predict_proba(queries).tolist()
            ]
        # A query need not have the kept columns, so they are shown as they were typed.
        typed = {
            name: table.column(position).str.strip_chars()
            for name in finder.kept
            if (position := table.position_of(name)) is not None
        }
        values = pl.DataFrame(typed | X.to_dict()).to_dicts()
        comparables, spans = list(self._comparables(found)), found.spans()
        titles = self._titles(table)
        for at, answer in enumerate(pl.DataFrame(answers).to_dicts()):
            own = [comparables[line] for line in spans[at]]
            card = make_card(
                self.style,
                titles[at],
                values[at],
                answer["prediction"],
                own,
                probabilities=chances[at],
                remarks=list(self._remarks(answer)),
                cautions=cautions[at],
            )
            self.cards.append(card)

    def write(self, path: Path) -> None:
        conditions = self.finder.conditions
        limits = [f"the same {name}" for name in conditions.same]
        if before := conditions.before:
            limits.append(
                f"an earlier {before} date" if before in self.finder.dates else f"a lower {before}"
            )
        page = render(
            "cards.html",
            style=self.style,
            cards=self.cards,
            source=Path(self.finder.source).name,
            conditions=f"Every comparable has {' and '.join(limits)}." if limits else "",
        )
        with atomic_write(path) as file:
            file.write(page.encode())

    def _titles(self, table: RawTable) -> list[str]:
        return [
            f"{self.finder.id} {name}" if name and isinstance(name, str) else f"Row {row}"
            for name, row in zip(
                query_names(table, self.finder.id).tolist(), table.rows, strict=True
            )
        ]

    def _comparables(self, found: Found) -> Iterator[Comparable]:
        columns = {name: values.to_list() for name, values in found.columns.items()}
        for at, line in enumerate(found.lines.to_dicts()):
            adjustments = {}
            if found.adjustments is not None:
                adjustments = dict(
                    zip(self.finder.features, found.adjustments[at].tolist(), strict=True)
                )
            yield Comparable(
                line["row"] if self.finder.id else f"Row {line['row']}",
                line["distance"],
                line["target"],
                {name: values[at] for name, values in columns.items()},
                adjustments,
            )

    def _remarks(self, answer: Mapping[str, Any]) -> Iterator[str]:
        level = f"{100 * (self.request.interval or 0):g}%"
        if "prediction_low" in answer and (amounts := self.finder.amounts):
            low, high = (amounts.text(answer[f"prediction_{end}"]) for end in ("low", "high"))
            yield f"Likely range: {low} to {high}. About {level} of such ranges hold the truth."
        if "prediction_set" in answer:
            cases = "for each true class" if self.request.per_class else "over all classes"
            classes = answer["prediction_set"] or "no class"
            yield f"Not ruled out: {classes}. About {level} of such lists hold the truth, {cases}."
        if rule := self.rule:
            yield (
                f"The prediction is “{rule.positive}” wherever its probability is at least "
                f"{100 * rule.threshold:.3g}%."
            )

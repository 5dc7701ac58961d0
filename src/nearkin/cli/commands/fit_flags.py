"""The flags of ``nearkin fit``, in the groups that its help shows.

The methods import what they need late, so that ``--help`` loads no numerical library.
"""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from nearkin.cli import options
from nearkin.cli.options import flag

if TYPE_CHECKING:
    from nearkin.cli.inputs.class_flags import ClassOptions
    from nearkin.cli.inputs.column_roles import ColumnRoles
    from nearkin.cli.workflows.estimator_from_flags import ModelOptions

_file = partial(flag, rich_help_panel="Files to write")
_rows = partial(flag, rich_help_panel="Rows")
_row_column = partial(options.column, rich_help_panel="Rows")
_model = partial(flag, rich_help_panel="Model")
_classes = partial(flag, rich_help_panel="Classes that matter more than others")
_knn = partial(
    flag, rich_help_panel="These imply --model knn (repeat -k, --metric, --scaling to try several)"
)


@dataclass(frozen=True)
class FileFlags:
    """The files that `fit` writes."""

    output: Annotated[
        Path | None,
        _file(
            "MODEL", "Save the model to this file.", "-o", "--output", callback=options.not_a_pipe
        ),
    ] = None
    report: Annotated[
        Path | None, _file("FILE", "Write an HTML report on the model, with plots.")
    ] = None
    held_out: Annotated[
        Path | None,
        _file("FILE", "Write the held-out predictions to a .csv, .xlsx or other table."),
    ] = None

    def check(self, inputs: list[Path]) -> None:
        """Reject, before any long work, a file that cannot be written or would replace another."""
        from nearkin.io.read import TABLE_SUFFIXES
        from nearkin.io.write import output_format

        if self.output:
            options.check_output(self.output, inputs, TABLE_SUFFIXES)
        if self.report:
            options.check_report(self.report, self.output, inputs, TABLE_SUFFIXES)
        if self.held_out:
            if self.held_out == Path("-"):
                raise ValueError(
                    "--held-out writes a file, not to a pipe. Name one, such as a.csv."
                )
            options.check_output(self.held_out, inputs, {".nearkin", ".html", ".pdf"}, "--held-out")
            output_format(self.held_out)
            for name, other in (("model", self.output), ("report", self.report)):
                if other and other.resolve() == self.held_out.resolve():
                    raise ValueError(
                        f"--held-out {self.held_out} would overwrite the {name}. Name another file."
                    )


@dataclass(frozen=True)
class ColumnFlags:
    """How each column is read and used, and so which rows are held out."""

    ignore: options.Ignore = None
    keep: Annotated[
        list[str] | None,
        options.columns("Do not use these, but save them to show and to filter comparables by."),
    ] = None
    categorical: options.Categorical = None
    numeric: options.Numeric = None
    verbatim: options.Verbatim = None
    text: Annotated[
        list[str] | None, options.columns("Read as free text, which counts by its words.")
    ] = None
    id_column: Annotated[
        str | None,
        _row_column("Name rows by this column in explanations. It is not a feature.", "--id"),
    ] = None
    weights: Annotated[
        str | None, _row_column("Weight each row by this column, in fitting and in the error.")
    ] = None
    groups: Annotated[
        str | None, _row_column("Hold out whole groups, such as all of a patient's rows.")
    ] = None
    time: Annotated[
        str | None, _row_column("Hold out later rows, by this column of dates or numbers.")
    ] = None
    validation: Annotated[
        Path | None, _rows("TABLE", "Measure the error on this table, not by cross-validation.")
    ] = None

    @property
    def roles(self) -> "ColumnRoles":
        from nearkin.cli.inputs.column_roles import ColumnRoles

        kinds = {
            name: vars(self)[name]
            for name in ("ignore", "categorical", "numeric", "verbatim", "text")
        }
        return ColumnRoles(
            kinds, self.id_column, self.groups, self.time, self.weights, self.keep or ()
        )


@dataclass(frozen=True)
class ModelFlags:
    """Which model is fitted, and how it is tuned."""

    model: Annotated[
        Literal["auto", "knn", "local", "rbf", "svm"] | None,
        _model("NAME", "auto (the default, a blend), knn, local, rbf, or svm (for classes only)."),
    ] = None
    scoring: Annotated[
        str | None,
        _model("NAME", "Tune for this score, such as roc_auc, log_loss, f1 or mae."),
    ] = None
    time_budget: Annotated[
        float | None,
        _model("SECONDS", "Learn less, or from fewer rows, to finish in about this time."),
    ] = None
    seed: Annotated[int, _model("N", "The seed of every random choice.", min=0, max=2**32 - 1)] = 0
    threads: options.Threads = None
    neighbors: Annotated[
        list[int] | None,
        _knn("K", "The number of neighbours. Default: try 1 to 51.", "-k", "--neighbors", min=1),
    ] = None
    metric: Annotated[
        list[str] | None,
        _knn("NAME", "The distance, such as gower. Default: try euclidean and manhattan."),
    ] = None
    p: Annotated[float | None, _knn("P", options.P_HELP, "-p")] = None
    metric_param: Annotated[list[str] | None, _knn("NAME=VALUE", options.METRIC_PARAM_HELP)] = None
    scaling: Annotated[list[options.Scaling] | None, _knn("NAME", options.SCALING_HELP)] = None

    @property
    def settings(self) -> "ModelOptions":
        from nearkin.cli.inputs.metric_flags import MetricFlags
        from nearkin.cli.workflows.estimator_from_flags import ModelOptions

        return ModelOptions(
            self.model,
            self.neighbors or [],
            MetricFlags.from_flags(self.metric or [], self.p, self.metric_param or []),
            [choice.value for choice in self.scaling or ()],
            self.time_budget,
            self.seed,
            self.threads,
            self.scoring,
        )


@dataclass(frozen=True)
class ClassFlags:
    """Which class is looked for, and what its mistakes cost."""

    positive: Annotated[
        str | None,
        _classes(
            "CLASS", "The class to look for. Default: the rarer of two.", callback=options.not_empty
        ),
    ] = None
    threshold: Annotated[
        float | None, _classes("P", "Predict that class where its probability is at least P.")
    ] = None
    costs: Annotated[
        str | None,
        _classes("MISS:FALSE_ALARM", "Set the threshold from the costs of mistakes, as in 10:1."),
    ] = None
    class_weight: Annotated[
        list[str] | None,
        _classes("CLASS=WEIGHT", "Repeatable; or balanced. This shifts the probabilities."),
    ] = None

    @property
    def parsed(self) -> "ClassOptions":
        from nearkin.cli.inputs.class_flags import ClassOptions, parse_class_weight, parse_costs

        weights = parse_class_weight(self.class_weight or ())
        return ClassOptions(weights, self.positive, self.threshold, parse_costs(self.costs))

"""The command ``nearkin info``."""

from nearkin.cli import options
from nearkin.cli.output.terminal import print_summary


def info(model: options.ModelPath, as_json: options.JsonReport = False) -> None:
    """Describe a saved model: what it predicts, the columns it needs, and its error.

    Example: nearkin info penguins.nearkin
    """
    from nearkin.cli.output.progress import progress_bar

    with progress_bar("Loading"):
        from nearkin.cli.load_model import load_model
        from nearkin.cli.output import info_summary

        summary = info_summary.summarize(model, *load_model(model))
    print_summary(summary, info_summary.render, as_json)

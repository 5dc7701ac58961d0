"""``nearkin info``"""

from nearkin.cli import options
from nearkin.cli.output.terminal import send_json, show


def info(model: options.ModelPath, as_json: options.JsonReport = False) -> None:
    """Describe a saved model: what it predicts, the columns it needs, and its error.

    Example: nearkin info penguins.nearkin
    """
    from nearkin.cli.output.progress import working

    with working("Loading"):
        from nearkin.cli.output import info_summary
        from nearkin.cli.workflows.load_model import load_model

        summary = info_summary.summarize(model, *load_model(model))
    if as_json:
        send_json(summary)
    else:
        show(info_summary.render(summary))

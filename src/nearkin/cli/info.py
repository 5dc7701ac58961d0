"""``nearkin info``"""

from nearkin.cli import options
from nearkin.cli.terminal import send_json, show


def info(model: options.ModelPath, as_json: options.JsonReport = False) -> None:
    """Describe a saved model: what it predicts, the columns it needs, and its error.

    Example: nearkin info penguins.nearkin
    """
    from nearkin.cli.progress_bars import working

    with working("Loading"):
        from nearkin.cli import model_card
        from nearkin.cli.loading import load_model

        summary = model_card.summarise(model, *load_model(model))
    if as_json:
        send_json(summary)
    else:
        show(model_card.render(summary))

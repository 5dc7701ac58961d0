"""The errors of saving and loading a model file. Each message is one line."""


class ModelFileError(ValueError):
    """The file is not a model file, or is damaged."""


class NewerFileError(ModelFileError):
    """The file needs a later release of nearkin."""


class UnsavableModelError(ValueError):
    """The model is not a fitted nearkin estimator, or holds something that is not data."""


def damaged(path: object, reason: str) -> ModelFileError:
    """Return the error for a damaged file at `path`."""
    return ModelFileError(
        f"{str(path)!r} is damaged or cut off ({reason[:200]}); copy it again or fit a new model"
    )

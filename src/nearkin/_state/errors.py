"""What can go wrong with a model file. Each message is one line."""


class ModelFileError(ValueError):
    """The file is not a model file, or is damaged."""


class NewerFileError(ModelFileError):
    """The file needs a later release of nearkin."""


class UnsavableModelError(ValueError):
    """The model holds something that is not data, or is not a fitted model of ours."""


def damaged(path: object, reason: str) -> ModelFileError:
    return ModelFileError(
        f"{str(path)!r} is damaged or cut off ({reason[:200]}); copy it again or fit a new model"
    )

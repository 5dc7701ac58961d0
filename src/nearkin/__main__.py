"""The ``nearkin`` program, which ``python -m nearkin`` runs too."""

import gc

_OBJECTS_BETWEEN_COLLECTIONS = 50_000
_INTERRUPTED = 130


def run() -> int:
    """Run the command line in a process that is its own, and is about to end."""
    # Imports and compiles make a million objects that stay. At Python's own pace the collector
    # walks them again and again, and once more at exit, for a third of a short command's time.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        from nearkin.cli import main

        status = main()
    except KeyboardInterrupt:  # Typer catches it only while a command runs
        status = _INTERRUPTED
    gc.freeze()
    return status


if __name__ == "__main__":
    raise SystemExit(run())

"""Limits on the size of a table, and the checks that enforce them. The manual lists them."""

MAX_COLUMNS = 20_000
MAX_ROW_CHARACTERS = 16_000_000
# These apply to what is held in memory whole: any table but that of `predict`, and any workbook.
MAX_CELLS = 200_000_000
MAX_BYTES = 4_000_000_000
MAX_WORKBOOK_BYTES = 1_000_000_000

_ADVICE = "Use a sample of its rows, or fewer columns."


def check_columns(count: int, source: str) -> None:
    if count > MAX_COLUMNS:
        raise ValueError(
            f"{source} has {count:,} columns, and the limit is {MAX_COLUMNS:,}. Use fewer "
            "columns, or the Python library."
        )


def check_line(n_characters: int, source: str) -> None:
    if n_characters > MAX_ROW_CHARACTERS:
        raise ValueError(
            f"{source} has a line of more than the limit of {MAX_ROW_CHARACTERS:,} characters. "
            "A table needs a line for each row."
        )


def check_cells(count: int, source: str) -> None:
    if count > MAX_CELLS:
        raise ValueError(f"{source} has more than the limit of {MAX_CELLS:,} cells. {_ADVICE}")


def check_bytes(count: int, source: str, limit: int) -> None:
    if count > limit:
        raise ValueError(
            f"{source} holds more than the limit of {limit / 1e9:g} GB, unpacked. {_ADVICE}"
        )

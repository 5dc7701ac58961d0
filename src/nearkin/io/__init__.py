"""Reads and writes users' tables.

Reading has three steps, and only the first knows the file's format:

1. Bytes become records, which are lists of cells as typed. `read` picks a module of `formats`.
2. Records become a `RawTable`. The header is found, and rows that are not data are left out
   (`header`, `table_layout` and `totals` in `parsing`). Parquet and JSON Lines name their columns,
   so they need no search for a header.
3. Cells become values. `parsing.infer` gives each column a kind, and `parsing.convert` reads it as
   that kind, by the rules in `cells`, `numbers`, `dates` and `categories`.

All three work on batches of rows, so a long file need not be held in memory. `spelling` goes
the other way, and writes a new value as the other cells of its column are typed.

Input with one sensible reading is read that way. Ambiguous input raises a `ValueError` that names
the column, the row and the command-line flag that settles it. Rows are numbered as a spreadsheet
shows them.
"""

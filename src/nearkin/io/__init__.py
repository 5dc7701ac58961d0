"""Reading and writing users' tables.

Reading has three steps, and only the first knows the file's format:

1. bytes to records, which are lists of cells as typed (`reading` picks among `delimited`,
   `workbook`, `parquet` and `json_lines`);
2. records to a `Table`: the header is found, and rows that are not data are set aside (`headers`,
   `layout`, `totals`). Parquet and JSON Lines name their columns, and need no search for a header;
3. cells to values: each column gets a kind (`kinds`) and is read as that kind (`values`), by the
   spellings in `cells`, `numbers`, `dates` and `categories`.

All three work on batches of rows, so a long file need not be held whole.

What has one sensible reading is read so. What has two raises a `ValueError` that names the column,
the row and the command-line flag that settles it. Rows are numbered as a spreadsheet shows them.
"""

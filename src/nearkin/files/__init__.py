"""Reading and writing users' tables.

Reading has three steps, and only the first knows the file's format:

1. bytes to records, which are lists of cells as typed (`delimited`);
2. records to a `Table`: the header is found, and rows that are not data are set aside (`layout`);
3. cells to values: each column gets a kind (`kinds`) and is read as that kind (`values`), by the
   spellings in `cells`, `numbers`, `dates` and `categories`.

What has one sensible reading is read so. What has two raises a `ValueError` that names the column,
the row and the command-line flag that settles it. Rows are numbered as a spreadsheet shows them.
"""

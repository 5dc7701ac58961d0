"""The command line. It parses flags, calls the library and prints; no other package prints.

``app``         the program, which turns errors and warnings into single lines
``commands``    one module for each command, with its flags
``load_model``  opens a model file, on a Dask cluster if its rows are in a folder
``cluster``     the commands on a folder of Parquet files
``workflows``   the steps of each command: from its inputs, through the library, to its output
``output``      summaries, rows, messages and progress bars
``inputs``      from files and flags to tables, columns and distances
``options``     the flags that several commands share

Each imports only from those below it in this list. A command imports the rest when it runs, so
``--help`` loads no numerical library, and a bad table is reported before the slow ones load.
"""

from nearkin.cli.app import main

__all__ = ["main"]

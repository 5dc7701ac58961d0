"""The command line, one module a command. No other package prints.

A command's module holds its flags and imports the rest when it runs, so that ``--help`` loads no
numerical library, and a fault in a table is reported before the slow ones load.
"""

from nearkin.cli.app import main

__all__ = ["main"]

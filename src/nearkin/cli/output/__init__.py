"""All that the command line prints or writes: summaries, rows, messages and progress."""

"""Self-contained HTML pages, for a reader who knows no statistics.

`page` lays out the report on a fitted model, from the `findings` that the command line or `write`
collects. Its parts are `verdict`, `examples`, `classes`, `pictures` and `choices`. `cards` shows a
prediction beside its comparables.
"""

"""Fills the missing cells of a table from the nearest rows, with a model for each column.

`relevance` says how much each other column tells about the one to fill, and `coordinates` turns the
best of them into numbers. `trend` fits the regression by which neighbours are adjusted, and `rules`
chooses their number and the adjustment by leave-one-out. `model` puts these together. `columns`
fills a table's columns, and tries each model on cells that it hid.
"""

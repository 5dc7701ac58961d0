"""Choosing a model, and judging the choice.

``grid`` holds the settings to try and ``folds`` the rows to try them on. ``path`` makes one search
for each fold, scaling and metric, and has every k and weighting scored from it, by ``row_scores``
for the common scores and by ``scorers`` for any other. ``selection`` picks the winner.
"""

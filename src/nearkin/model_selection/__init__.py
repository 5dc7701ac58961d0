"""Choosing a model, and judging the choice.

``grid`` holds the settings to try and ``folds`` the rows to try them on. ``path`` makes one search
for each fold, scaling and metric, and has every k and weighting scored from it, by ``row_scores``
for the common scores and by ``scorers`` for any other. ``selection`` picks the winner, and
``tuned`` and ``knn_cv`` are the estimators that do all this.

``weighting`` learns a distance, and ``auto`` blends models under it, with intervals and sets from
``conformal``. ``estimate`` measures any estimator's error from its ``held_out`` answers, within
``margins``. ``suspicions`` finds what would flatter that error, and ``bounds`` how low it could go.
"""

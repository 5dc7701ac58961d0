"""How well a model does on new rows. The functions here take arrays and frames.

``estimate``      `estimate_error`: nested cross-validation of any estimator, under any scorer
``assess``        the held-out error of a fitted model, beside those of the ``baselines``
``verdict``       what those errors say about the model
``measures``      the error, confusion counts and coverage of given predictions
``out_of_fold``   predictions from copies of an estimator that were fitted without the rows
``confidence``    confidence intervals that allow for correlated rows
``leakage``       identifiers, columns that leak the target, and duplicates across folds
``overlap``       test rows that are also training rows
``bayes_bounds``  `bayes_error_bounds`: the lowest error that any classifier could reach
"""

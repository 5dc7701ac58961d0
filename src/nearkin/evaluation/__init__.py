"""How well a model does on new rows. The functions here take arrays and frames.

``estimate``      `estimate_error`: nested cross-validation of any estimator, under any scorer
``assess``        the held-out measures of a fitted model, beside those of the ``baselines``
``predictions``   labels and probabilities from one call to a model
``measures``      the error, confusion counts and coverage of given predictions
``ranking``       AUC, average precision, log loss and the gains curve of given probabilities
``decision``      a threshold for one class, and its recall, precision and cost
``importance``    how much the held-out error rises when a column is shuffled
``verdict``       what those measures say about the model, and its ``wording``
``out_of_fold``   predictions from copies of an estimator that were fitted without the rows
``confidence``    confidence intervals that allow for correlated rows
``leakage``       identifiers, columns that leak the target, and duplicates across folds
``drift``         whether later rows are harder to predict than random ones
``overlap``       test rows that are also training rows
``bayes_bounds``  `bayes_error_bounds`: the lowest error that any classifier could reach
"""

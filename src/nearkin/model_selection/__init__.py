"""Cross-validation, and the kNN estimators that tune themselves by it.

- `grid` lists the settings to try, and `folds` and `forward_folds` split the rows.
- `metric_inputs` encodes and scales the user's table as each distance needs it.
- `knn_path` scores every k and weighting from one search for each fold, scaling and metric. It uses
  `vectorized_scores` for the common scores and `scorers` for any other.
- `selection` builds the table of results and picks a setting.
- `base` is what the tuned estimators share with their Dask versions. `knn_cv_base` and `knn_cv`
  complete it for a table in memory.
"""

"""Runs scikit-learn's and SciPy's own tests, from the installed packages, against nearkin."""

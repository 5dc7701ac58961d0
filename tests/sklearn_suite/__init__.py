"""Runs scikit-learn's own neighbour tests, from the installed package, against nearkin."""

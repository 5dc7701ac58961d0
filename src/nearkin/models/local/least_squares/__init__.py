"""The weighted least squares fit at a query."""

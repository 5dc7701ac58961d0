"""How well a model does on new rows: held-out errors, their intervals, and leakage."""

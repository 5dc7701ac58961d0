"""A module for each suite of a peer's own tests. Each one defines:

- `MODULES`, the peer's test modules;
- `install(patch, watch)`, which puts our names where those modules will import them from, and calls
  ``watch(cls, "method", ...)`` on the methods that every use of nearkin begins with;
- `DIFFERENCES`, the cases that we fail, each as patterns for its name and its error, and a reason;
- `MIN_PERCENT`, the share that must pass of the cases that reach nearkin;
- optionally `KEYWORDS`, an expression for pytest's ``-k`` that picks some of the cases.
"""

"""From a query's neighbours to its prediction.

`knn` and `radius` are the entry points. They fetch `neighborhoods`, turn the rows into votes
(`targets`, `grouped`), weight these by distance (`weights`) and add them up (`accumulate`).
`all_rows` serves ``n_neighbors="all"``, and `contributions` serves `explain`. The rule for ties is
stated in `nearkin.search.ties`.
"""

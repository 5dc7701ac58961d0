"""From a query's neighbours to its prediction.

`knn` and `radius` are the entry points. They fetch `neighborhoods`, turn the rows into votes
(`targets`, `grouped`), weight these by distance (`weights`) and add them up (`accumulate`).
`all_rows` serves ``n_neighbors="all"``, and `contributions` serves `explain`. The rule for ties is
stated in `nearkin.search.ties`.

Queries are searched in *batches*, and each batch is counted in *pieces*, on several threads.
Regression is a vote too: each row casts its weight, and its weight times its targets.
"""

"""`Index`: vectors under ids, which can be searched while they change.

`index` has the public class, and `contents` the immutable state that it swaps. That state is made
of `segments`, the `ids` of the rows with an `id_table` for each segment, and a record of
`removals`. `distances` picks the distance, `vectors` checks what callers give, and `stored` is the
form in a model file. Nothing here imports scikit-learn, SciPy or a data frame library.
"""

"""The coordinates of columns that mean more than a number or a category.

`base` has the interface, and each kind of column has a module. `kinds` lists the kinds, and chooses
one for each column of a training set.
"""

"""The linear systems that give an RBF network's weights, with closed-form leave-one-out errors.

``full`` has a centre at each row, and ``variable_width`` gives each of those its own width.
``reduced`` has fewer centres than rows, and reads the rows in blocks. ``base`` is what they share.
"""

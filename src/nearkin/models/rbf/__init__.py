"""RBF networks: a trend plus a weighted radial kernel at each centre.

``kernels``   the shapes, and the distances that each is valid for;
``network``   centres, the trend, and a fitted network's answers;
``placing``   where the centres go;
``problem``   what the solvers share;
``dense``     solves for a centre at each row; ``uneven`` does so with a width for each centre;
``subset``    solves for fewer centres, a block of rows at a time;
``choosing``  picks the width and alpha by the solvers' closed-form leave-one-out error;
``training``  joins these, and answers what only the training rows can;
``swings``    warns of a network that magnifies noise between its rows.

``base`` checks the arguments of ``regressor`` and ``classifier``, and ``probabilities`` calibrates.
"""

"""The kernel support vector classifier. Each module uses only those above it.

``loops``       compiled loops that fill a block of kernel values, from dense or sparse rows;
``objects``     rows that only a user's kernel function can read;
``kernels``     the kernels, each of which prepares rows so that it can fill such blocks;
``matrix``      a kernel matrix as columns on demand, and weighted sums of kernel values;
``steps``       the compiled steps of SMO, over a cache of columns;
``interior``    an interior-point method, for small problems on which SMO crawls;
``solver``      one two-class problem: feeds the cache, shrinks, and knows when to stop;
``training``    a problem for each pair of classes, on threads;
``machine``     the fitted machine: from queries to decision values, votes and margins;
``probability`` margins of held-out rows, for the calibration;
``inputs``      checks of rows, labels and weights;
``cases``       the support vectors, as `explain` wants them;
``classifier``  the estimator.
"""

"""Weighted sums of a kernel of the distance, over all rows, as density estimates need them.

``kernels``    the six kernels, and the constants that make them densities
``sums``       the entry point, which picks one of the two ways to sum
``traversal``  sums over the kd-tree, with a proven bound on what it leaves out
``moments``    the weight, centre and spread of each node, from which that bound comes
``measured``   sums over the distances that a `Searcher` measures, for the other distances
"""

from nearkin.search.kernel_sums.kernels import KERNELS, log_volume
from nearkin.search.kernel_sums.sums import KernelSums

__all__ = ["KERNELS", "KernelSums", "log_volume"]

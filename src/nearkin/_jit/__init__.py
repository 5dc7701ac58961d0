"""What compiled code needs: Numba's settings and cache, SIMD operations, and threads."""

"""The scan: an exact search that rules out most rows by bounds from 8-bit codes.

``index``         the main loop
``quantizers``    turn rows into codes, and codes into bounds on distances
``candidates``    the rows that were not ruled out, until they are reranked
``kth_estimate``  a starting bound, for a large k
``pca_blocks``    bounding boxes that rule out whole panels, in the coordinates of ``projection``
"""

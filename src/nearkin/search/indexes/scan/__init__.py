"""The scan: an exact search that rules out most rows by bounds from 8-bit codes.

Codes are compared a *panel* at a time, which is a block of 64 rows.

``index``         builds the codes, and picks one of the next three modules for each search
``by_panel``      the scan for a batch of queries
``by_row``        the scan for a single query, or for the rows that a filter lists
``self_join``     the scan of all rows against each other
``quantizers``    turn rows into codes, and codes into bounds on distances
``first_pass``    4-bit codes that rule out most rows before their 8-bit codes are read
``candidates``    the rows that were not ruled out, until they are reranked
``kth_estimate``  a starting bound, for a large k
``pca_blocks``    bounding boxes that rule out whole panels, in the coordinates of ``projection``
``scratch``       working space that is kept for single queries
``state``         the codes in a file
"""

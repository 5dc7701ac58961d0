"""Models that take a raw table and choose everything themselves.

``trials`` holds out one fold after another, learns distances on the rest, and has ``members``
answer the held-out rows. From those answers alone come the ``blending`` weights, the target's
scale, the probabilities and the intervals. The blend's members are then fitted on all rows.
"""

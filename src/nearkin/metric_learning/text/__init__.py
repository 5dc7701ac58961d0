"""Free text as numbers. `features.text` turns these into a column's coordinates.

``terms``     counts the words, the pairs of words and the character n-grams of texts
``tfidf``     weighs those counts, as a matrix that is never multiplied out
``targets``   what the text is asked to predict
``ridge``     cross-fitted linear predictions of the target from that matrix
``spelling``  vectors for fuzzy matching, which needs no target
"""

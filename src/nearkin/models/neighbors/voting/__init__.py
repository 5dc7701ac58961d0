"""From a query's neighbours to its prediction: weights, ties and sums of votes."""

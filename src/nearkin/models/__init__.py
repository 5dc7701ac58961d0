"""Neighbours to answers.

A prediction takes four steps, a batch of queries at a time:

``neighbourhoods``  finds each query's nearest rows, and the rows that tie with the last of them;
``voters``          turns those rows into ballots: a class or a target, times the row's weight;
``weights``         gives each of the k places a weight, from its distance;
``tally``           adds up the ballots, for one k or for many at once.

``voting`` joins the steps, for the estimators here and for `nearkin.model_selection`. ``radius_voting`` does
so where a radius chooses the voters. ``global_voting`` sums the ballots where all rows vote, and
``blocs`` those of identical rows.

The estimators are built up in layers:

``base``             the parameters and the index; ``queries`` adds `kneighbors` and its like;
``kneighbors_base``  HNSW and `partial_fit`, for those on k nearest rows;
``predictors``       `fit` and `predict`, whoever the voters are;
``knn_predictor``    lets k choose the voters, and ``radius`` a radius.

``local``, ``rbf`` and ``svm`` hold the models that do not vote.
"""

"""What the radius classifier and regressor share."""

from collections.abc import Iterator
from numbers import Real

from sklearn.utils._param_validation import Interval

from nearkin.metrics.points import Points
from nearkin.models.neighbors.predictors import Predictor
from nearkin.models.neighbors.queries import RadiusNeighborsMixin
from nearkin.models.neighbors.voting.contributions import NeighborWeights, say_within

_RADIUS = [Interval(Real, 0, None, closed="both")]


class RadiusPredictor(RadiusNeighborsMixin, Predictor):
    """The rows within a radius are the voters."""

    def _neighbor_weights(self, queries: Points | None) -> Iterator[NeighborWeights]:
        rule = self.radius, self.weights
        return say_within(self._searcher, self._voters, queries, *rule, self.n_jobs)

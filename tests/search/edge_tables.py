"""Random tables on which a bound that forgets some rounding gives a wrong answer."""

import numpy as np

SCALES = {
    np.float64: [1, 1, 0.1, 0.3, 7e4, 5e-324, 1e-321, 1e-308, 1e-299, 1e-160, 1e-40, 1e135, 1e270],
    np.float32: [1, 1, 0.1, 0.3, 7e4, 1.5e-45, 1e-42, 1e-38, 1e-20, 1e15],
}


def nudged(random, points, share):
    """The points, with a share of their values moved by up to three ulps."""
    steps = random.integers(-3, 4, points.shape) * (random.random(points.shape) < share)
    return (points + steps * np.spacing(np.abs(points))).astype(points.dtype)


def _pattern(random, shape):
    def copies_of(few):
        return few[random.integers(0, len(few), shape[0])]

    few = (random.integers(1, 7), shape[1])
    match random.integers(8):
        case 0:
            return copies_of(random.integers(0, 2, few))
        case 1:
            return copies_of(random.normal(size=few))
        case 2:
            return random.integers(-3, 9, shape)
        case 3:  # on the grid's steps and halfway between them
            return random.integers(0, 511, shape) / 510
        case 4:  # on a line, where the triangle inequality has no room to spare
            return random.integers(-40, 40, (shape[0], 1)) * random.integers(-1, 3, shape[1])
        case 5:  # so few values that a sample may see none of them
            return random.integers(-9, 9, shape) * (random.random(shape) < 0.02)
        case 6:
            return random.normal(size=shape) * 10.0 ** random.choice([-17, 0, 6], (shape[0], 1))
    return random.normal(size=shape) + 1e6 * copies_of(random.integers(0, 2, few))


def edge_table(random, n_rows, n_columns, dtype, scales=None):
    """Rows a few ulps apart, and queries on them, beside them, and just or far out of range."""
    scale = random.choice(scales or SCALES[dtype])
    offset = random.choice([0, 0, 0, 1, -1.7e9, 1e15])
    points = ((_pattern(random, (n_rows + 4, n_columns)) + offset) * scale).astype(dtype)
    points = nudged(random, points, random.choice([0, 0.01, 0.3, 1]))
    rows, fresh = points[:n_rows], points[n_rows:].astype(np.float64)

    def some_rows():
        return rows[random.integers(0, n_rows, 4)]

    low, high = rows.min(axis=0).astype(np.float64), rows.max(axis=0).astype(np.float64)

    def beyond(exponents):
        """Rows pushed out of the range in the columns where they are at its end."""
        picked = some_rows().astype(np.float64)
        with np.errstate(over="ignore"):
            steps = max(scale, (high - low).max()) * 10.0 ** random.uniform(*exponents, (4, 1))
        steps = np.minimum(steps, 1e6 * max(scales or SCALES[np.float64]))
        sides = np.where(picked == high, 1, np.where(picked == low, -1, 0))
        return picked + steps * sides * (random.random(picked.shape) < random.choice([0.2, 1]))

    queries = [
        fresh,
        some_rows(),
        nudged(random, some_rows(), 0.3),
        nudged(random, some_rows().astype(np.float64), 0.3),
        beyond((-17, -10)),
        beyond((-10, 1)),
        beyond((1, 45)),
    ]
    return rows, np.vstack(queries)


def edge_places(random, n_rows, dtype, degrees):
    """Latitudes and longitudes that crowd at the poles and the date line, or lie opposite."""
    count = n_rows + 28
    latitudes = random.choice(random.choice([-90, 90, 90, 0, 45.3, -45.3], 2), count)
    longitudes = random.choice([-360, -180, 0, 180, 360, 10.1, 190.1], count)
    points = np.column_stack([latitudes, longitudes]).astype(np.float64)
    # The coarse step goes past a pole, as float32 does.
    for step in (random.choice([0, 4e-6]), random.choice([0, 1e-13, 3e-11])):
        points += step * random.integers(-1, 2, (count, 2))
    points = nudged(random, points if degrees else np.radians(points), 0.5)
    return points[:n_rows].astype(dtype), points[n_rows:]

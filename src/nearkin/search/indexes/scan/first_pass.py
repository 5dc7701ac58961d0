"""A first pass over 4-bit codes of the leading principal components, a quarter of the bytes.

One query must read every row's code, so bytes are its cost. Embeddings vary mostly in about half of
their directions. A centred point is split into its *head* h, the coordinates along those
directions, and the rest, of which only the length t is kept. A row's head is rounded to h', with an
error e = |h - h'|. By Cauchy-Schwarz, twice,

    q . x  <=  h_q . h'_x  +  |h_q| e_x  +  t_q t_x.

A row's *score* is that plus its offset (see `dot_bounds`). A row whose score is below `min_score`
is beyond the bound. How well the directions are chosen affects only the speed.

A row's codes c run from 0 to 15, and h' = scale * weights * (c - 7.5). The query's head is
multiplied by the weights and rounded to 8 bits. If that moves it by d, the product with a row is
off by at most scale * |d| * |c - 7.5|, and `max_code_norm` bounds the last factor.

Heads are computed in float32, along directions that are not quite orthonormal. Each is off by at
most r times the point's length, where r is `rounding`. So the product of two heads is off by less
than 3 r |q| |x|. As |q| <= |h_q| + t_q, adding 3 r |x| to both e_x and t_x covers that.
"""

import math
from typing import NamedTuple

import numpy as np

from nearkin._jit.compile import aligned_zeros, inlined, read_only, routine
from nearkin._jit.int8_tiles import TILE_ROWS, SimdBackend, nibble_tile, nibble_tile_of_one
from nearkin._jit.simd import convert, lane, load, multiply_add, rounded, store, zeros
from nearkin._jit.threads import chunk_slices, run
from nearkin._typing import Array, Floats, Positions
from nearkin.search.indexes.scan.quantizers.base import VALUES_PER_TASK, rounded_up
from nearkin.search.indexes.scan.quantizers.dot_bounds import (
    DotBound,
    sum_of_lanes,
    sum_of_products,
)
from nearkin.search.mapped import Rows
from nearkin.search.sampling import repeatable_sample

SCALE, ERROR, TAIL, OFFSET, N_TERMS = range(5)
GROUP = 32  # directions that are projected on together

_BLOCK_WORDS = 24  # that feed one pair of 16-bit sums
_MIDDLE_CODE = 7.5
_STEP = 0.335  # in standard deviations: the step with the least error for a normal distribution
_MIN_DIRECTIONS, _MAX_COLUMNS, _MIN_ROWS_PER_COLUMN = 96, 4096, 16
# The whole index's memory. The 8-bit codes take up to 17/16 of a byte for each value, and the
# other bytes are a row's bound terms, scales and id.
_MAX_BYTES_PER_VALUE, _OTHER_BYTES_PER_ROW = 1.5, 60
_MAX_TAIL_SHARE = 0.25  # of the variance; with more, the bound rules out too little
_MIN_ANISOTROPY = 1.5  # the columns, over the number of directions in which the rows vary
_MAX_NORM = 1e15  # longer points are never ruled out, so that float32 does not overflow
_SAMPLE_ROWS = 8192


class FirstPass(NamedTuple):
    """The directions, and the rows' 4-bit codes."""

    directions: Array  # (groups, columns, `GROUP`) float32
    weights: Array  # (directions,) float32
    words: Array  # (panels, directions / 8, `TILE_ROWS`) int32
    terms: Array  # (panels, `N_TERMS`, `TILE_ROWS`) float32
    rounding: float
    max_code_norm: float


def _frozen(arrays: list[Array], rounding: float, max_code_norm: float) -> FirstPass:
    directions, weights, words, terms = map(read_only, arrays)
    return FirstPass(directions, weights, words, terms, rounding, max_code_norm)


_EMPTY = np.empty((0, 0, 0), np.float32)
NO_FIRST_PASS = _frozen([_EMPTY, _EMPTY.ravel(), _EMPTY.astype(np.int32), _EMPTY], 0.0, 0.0)


def fit_first_pass(rows: Rows, errors: Floats, bound: DotBound, threads: int) -> FirstPass:
    """Encode the rows, or return `NO_FIRST_PASS` if they are too few or vary in all directions.

    A row whose entry in `errors` is more than rounding is never ruled out.
    """
    from nearkin._jit.blas import limit_blas  # opening an index must not wait for SciPy

    n_rows, width = rows.shape
    # Half of the columns, or as many as the memory allows. A direction takes half a byte of each
    # row, and a float32 for each column.
    spare_bytes = (_MAX_BYTES_PER_VALUE - 17 / 16) * width - _OTHER_BYTES_PER_ROW
    count = int(min(width / 2, spare_bytes / (0.5 + 4 * width / n_rows))) // GROUP * GROUP
    if count < _MIN_DIRECTIONS or width > _MAX_COLUMNS or n_rows < _MIN_ROWS_PER_COLUMN * width:
        return NO_FIRST_PASS
    with limit_blas():
        sample = _centered(rows[repeatable_sample(n_rows, max(_SAMPLE_ROWS, 4 * width))], bound)[0]
        found = _principal_directions(sample, count)
        return NO_FIRST_PASS if found is None else _encode(rows, errors, bound, *found, threads)


def _centered(points: Array, bound: DotBound) -> tuple[Floats, Floats, Array]:
    """The centred points, their lengths, and which are too long. Those are put at the centre."""
    with np.errstate(over="ignore"):
        centered = (points - bound.center) * bound.inverse_unit
        norms = np.sqrt(np.einsum("ij,ij->i", centered, centered))
    is_long = ~(norms <= _MAX_NORM)
    centered[is_long], norms[is_long] = 0, 0
    return centered, norms, is_long


def _principal_directions(sample: Floats, count: int) -> tuple[Array, Array] | None:
    """The directions as columns, and the weight of each; or None if they leave too much out."""
    # Every row counts alike, so that long ones do not choose the directions.
    points = (sample / (np.linalg.norm(sample, axis=1, keepdims=True) + 1e-30)).astype(np.float32)
    # Rows that vary equally in m directions have a mean squared cosine of 1 / m.
    if np.mean(np.square(points[:128] @ points[-128:].T)) * sample.shape[1] < _MIN_ANISOTROPY:
        return None
    variances, vectors = np.linalg.eigh((points.T @ points).astype(np.float64))
    if not variances[:-count].sum() < _MAX_TAIL_SHARE * variances.sum():
        return None
    # Steps in proportion to the deviations round the rows best. Slightly more even ones leave less
    # rounding in the query, whose weighted coordinates share one scale.
    weights = np.maximum(variances[-count:] / variances[-1], 1e-8) ** 0.45
    return vectors[:, -count:].astype(np.float32), weights.astype(np.float32)


def _encode(
    rows: Rows, errors: Floats, bound: DotBound, directions: Array, weights: Array, threads: int
) -> FirstPass:
    (width, count), n_panels = directions.shape, -(-len(rows) // TILE_ROWS)
    exact = directions.astype(np.float64)
    # A coordinate sums `width` rounded products, whose sizes add up to at most the point's length.
    rounding = math.sqrt(count) * (width + 4) * 2.0**-23 + 1e-4
    rounding += float(np.linalg.norm(exact.T @ exact - np.eye(count)))
    words = aligned_zeros((n_panels, count // 8, TILE_ROWS), np.int32)
    terms = aligned_zeros((n_panels, N_TERMS, TILE_ROWS), np.float32)

    def encode(block: slice) -> float:
        centered, norms, is_long = _centered(rows[block], bound)
        heads = centered.astype(np.float32) @ directions
        codes, scales, head_errors = _round_heads(heads, weights)
        known = np.maximum(np.linalg.norm(heads, axis=1) - rounding * norms, 0)
        tails, slack = np.sqrt(np.maximum(norms**2 - known**2, 0)), 3 * rounding * norms + 1e-14
        if len(errors):
            is_long |= errors[block] > 1e-13
        head_errors = np.where(is_long, np.inf, head_errors + slack)
        panels, slots = np.divmod(np.arange(block.start, block.stop), TILE_ROWS)
        offsets = bound.offsets(centered, norms)
        terms[panels, :, slots] = np.column_stack([scales, head_errors, tails + slack, offsets])
        nibbles = codes.astype(np.uint8).reshape(len(codes), -1, 2, 4)
        words[panels, :, slots] = (nibbles[:, :, 0] + 16 * nibbles[:, :, 1]).view(np.int32)[..., 0]
        return float(np.linalg.norm(codes - _MIDDLE_CODE, axis=1).max())

    code_norms = run(encode, chunk_slices(len(rows), VALUES_PER_TASK // width), threads)
    grouped = aligned_zeros((count // GROUP, width, GROUP), np.float32)
    grouped[:] = directions.reshape(width, -1, GROUP).swapaxes(0, 1)
    return _frozen([grouped, weights, words, terms], rounding, max(code_norms) * 1.001)


def _round_heads(heads: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Each head's codes, its scale and its error."""
    weighted = heads / weights
    steps = _STEP * np.sqrt(np.square(weighted).mean(axis=1, keepdims=True)) + 1e-20
    codes = np.clip(np.floor(weighted / steps) + 8, 0, 15)
    shapes = (codes - _MIDDLE_CODE) * weights
    fits = np.einsum("ij,ij->i", heads, shapes) / np.einsum("ij,ij->i", shapes, shapes)
    scales = np.maximum(fits, 0)
    return codes, scales, np.linalg.norm(heads - scales[:, None] * shapes, axis=1)


@routine
def encode_query(
    first_pass: FirstPass, centered: Floats, head: Floats, codes: Array, factors: Array
) -> float:
    """Write a centred query's 8-bit codes, and the factors of its scores. Returns its length."""
    norm = math.sqrt(sum_of_products(centered, centered))
    if not norm <= _MAX_NORM:
        factors[:] = np.nan  # every score is then NaN, which rules nothing out
        return norm
    _project(first_pass.directions, centered, head)
    head_norm, allowance = (
        math.sqrt(sum_of_products(head, head)),
        first_pass.rounding * norm + 1e-14,
    )
    tail = math.sqrt(max(norm**2 - max(head_norm - allowance, 0.0) ** 2, 0.0)) + 1e-14

    for direction in range(len(head)):
        head[direction] *= first_pass.weights[direction]
    scale = _query_scale(head)
    errors, sums = zeros(np.float64, 8), zeros(np.float64, 8)
    for direction in range(0, len(head), 8):
        exact = load(head, direction, 8) * (1 / scale)
        code = rounded(exact)
        errors, sums = multiply_add(exact - code, exact - code, errors), sums + code
        store(codes, direction, convert(code, np.int32))
    # The last term covers the rounding of float32 sums as large as 15 * 127 for each direction.
    error = math.sqrt(sum_of_lanes(errors)) * first_pass.max_code_norm + 1e-3 * len(head)
    factors[0], factors[1] = scale, scale * (error - _MIDDLE_CODE * sum_of_lanes(sums))
    factors[2], factors[3] = rounded_up(head_norm + allowance), rounded_up(tail)
    return norm


@inlined
def _project(directions: Array, centered: Floats, head: Floats) -> None:
    width = directions.shape[1]
    for group in range(len(directions)):
        vectors = directions[group]
        even = odd = zeros(np.float32, GROUP)  # two sums, so that fewer additions wait
        for column in range(np.uint64(width // 2)):
            at = 2 * np.int64(column)
            even = multiply_add(load(vectors, at * GROUP, GROUP), centered[np.uint64(at)], even)
            odd = multiply_add(
                load(vectors, (at + 1) * GROUP, GROUP), centered[np.uint64(at + 1)], odd
            )
        if width % 2:
            even = multiply_add(
                load(vectors, (width - 1) * GROUP, GROUP), centered[width - 1], even
            )
        store(head, group * GROUP, even + odd)


@inlined
def _query_scale(head: Floats) -> float:
    """The finest scale at which codes fit in 8 bits, and their sums with a row's in 16.

    Such a sum has half of a block's columns, and lies between 15 times the sum of their negative
    codes and 15 times that of their positive ones.
    """
    scale = 1e-25
    for first in range(0, len(head), 8 * _BLOCK_WORDS):
        sizes = positives = negatives = zeros(np.float64, 8)
        for direction in range(first, min(len(head), first + 8 * _BLOCK_WORDS), 8):
            values = load(head, direction, 8)
            sizes = max(sizes, abs(values))
            positives, negatives = positives + max(values, 0.0), negatives - min(values, 0.0)
        for position in range(8):
            scale = max(scale, lane(sizes, position) / 127)
        for sums in (positives, negatives):
            for at in (0, 2):
                total = (
                    lane(sums, at) + lane(sums, at + 1) + lane(sums, at + 4) + lane(sums, at + 5)
                )
                scale = max(scale, total / (32767 // 15 - 2 * _BLOCK_WORDS))  # less the rounding
    return np.float64(rounded_up(scale))


@inlined
def fill_products(
    backend: SimdBackend,
    first_pass: FirstPass,
    panel: int,
    codes: Array,
    members: Positions,
    n_queries: int,
    totals: Array,
) -> None:
    """Write the products of up to six queries' codes with those of a panel of rows."""
    rows, n_words = first_pass.words, first_pass.words.shape[1]
    for word in range(0, n_words, _BLOCK_WORDS):
        at, words = (panel * n_words + word) * TILE_ROWS, min(_BLOCK_WORDS, n_words - word)
        if n_queries == 1:
            nibble_tile_of_one(backend, rows, at, codes, members, 2 * word, words, totals, word > 0)
        else:
            nibble_tile(backend, rows, at, codes, members, 2 * word, words, totals, word > 0)


@inlined
def panel_scores(first_pass: FirstPass, panel: int, factors: Array, totals: Array) -> Array:
    """One query's scores for a panel of rows, from its products."""
    terms = first_pass.terms[np.uint64(panel)]
    products = multiply_add(convert(load(totals, 0, TILE_ROWS), np.float32), factors[0], factors[1])
    scores = load(terms, OFFSET * TILE_ROWS, TILE_ROWS)
    scores = multiply_add(load(terms, ERROR * TILE_ROWS, TILE_ROWS), factors[2], scores)
    scores = multiply_add(load(terms, TAIL * TILE_ROWS, TILE_ROWS), factors[3], scores)
    return multiply_add(load(terms, SCALE * TILE_ROWS, TILE_ROWS), products, scores)

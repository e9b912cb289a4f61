import numpy as np
import pytest

from benchmarks.peers.svm_optimum import exact_optimum, objective
from llc_dask.datasets.targets import Targets
from llc_dask.svm.rounds import Ascent, Problem
from llc_dask.svm.sketch import Basis, Sketch, ascend_sketch
from llc_dask.svm.steps import epoch_of
from llc_dask.svm.stream import balanced_weights, progress_of

ROWS, DIMENSION, CLASSES = 600, 300, 3


def overlapping(seed):
    """Unit rows that share a few strong directions, in classes of unequal size."""
    random = np.random.default_rng(seed)
    labels = random.choice(CLASSES, ROWS, p=[0.6, 0.3, 0.1])
    rows = random.normal(size=(ROWS, DIMENSION)) / np.sqrt(1 + np.arange(DIMENSION)) + 0.2
    rows += 0.06 * random.normal(size=(CLASSES, DIMENSION))[labels]
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32), labels


def train(rows, problem, sample, history=None):
    """The model whose gap closed, for rows as they are given, and the number of its round."""
    basis, centred = Basis.of(rows[:sample].copy(), len(rows)), rows.copy()
    sketch, state = (
        Sketch.of(centred, basis),
        Ascent.start(np.arange(CLASSES), CLASSES, *rows.shape),
    )
    for number in range(200):
        proposal = state.propose(problem, sketch, centred @ state.weights.T, number)
        state = state.advance(proposal, proposal.amounts.T @ centred)
        if history is not None:
            history.append(epoch_of((proposal.objective, proposal.gap)))
        if proposal.gap <= 0.03 * proposal.objective:
            weights = state.average_weights
            return weights, state.average_bias - weights @ basis.origin, number
    raise AssertionError("the gap did not close")


@pytest.mark.parametrize(("c", "sample"), [(0.1, 64), (10, 64), (100, 64), (10, 1)])
def test_rounds_reach_the_optimum_however_poor_the_sketch(c, sample):
    rows, labels = overlapping(0)
    weights = np.where(np.arange(ROWS) % 5, balanced_weights(labels), 0)
    *model, _ = train(rows, Problem(Targets.numbered(labels), c * weights, True, 0), sample)
    options = {"c": c, "row_weights": weights[weights > 0]}
    used = rows[weights > 0], labels[weights > 0]
    least = objective(*used, *exact_optimum(*used, CLASSES, **options), **options)
    assert least * 0.999 <= objective(*used, *model, **options) <= least * 1.04


def test_least_squares_reach_the_ridge_solution():
    rows, labels = overlapping(1)
    weights, bias, _ = train(
        rows, Problem(Targets.numbered(labels), np.full(ROWS, 25.0), False, 0), 64
    )
    targets, centred = (
        np.where(labels[:, None] == range(CLASSES), 1.0, -1),
        rows - rows.mean(axis=0),
    )
    best = np.linalg.solve(centred.T @ centred + np.eye(DIMENSION) / 50, centred.T @ targets).T

    def value(weights, bias):
        return (
            np.square(weights).sum() / 2 + 25 * np.square(rows @ weights.T + bias - targets).sum()
        )

    assert value(weights, bias) <= 1.04 * value(
        best, targets.mean(axis=0) - best @ rows.mean(axis=0)
    )


def test_the_sketch_saves_rounds():
    rows, labels = overlapping(2)
    problem = Problem(Targets.numbered(labels), np.full(ROWS, 10.0), True, 0)
    assert train(rows, problem, 128)[2] < 0.7 * train(rows, problem, 1)[2]


def test_steps_on_the_sketch_are_those_on_its_gram_matrix():
    rows, _ = overlapping(3)
    random, count = np.random.default_rng(0), 50
    sketch = Sketch.of(rows[:count].copy(), Basis.of(rows[-20:].copy(), ROWS))
    signs, slopes = random.choice([-1, 1], (count, 2)), random.normal(size=(count, 2))
    least, softness = -random.random((count, 2)), np.full(count, 0.05)
    damping, visits = np.array([1.0, 3.0]), random.integers(count, size=200)
    arrays = (one.astype(np.float32) for one in (softness, signs, slopes, least))
    found, _ = ascend_sketch(tuple(sketch), visits, *arrays, damping, 0.04)

    along = sketch.levels * sketch.steps[:, None].astype(np.float64)
    for label in range(2):
        gram = np.outer(signs[:, label], signs[:, label]) * (along @ along.T + 0.04)
        gram += np.diag(damping[label] * sketch.rests + softness)
        changes = np.zeros(count)
        for row in visits:
            step = (slopes[row, label] - gram[row] @ changes) / gram[row, row]
            changes[row] = max(changes[row] + step, least[row, label])
        np.testing.assert_allclose(found[:, label], changes, atol=1e-4)


def test_more_rows_refine_the_axes_of_a_small_sample():
    rows, _ = overlapping(4)
    rough = Basis.of(rows[:20].copy(), ROWS)
    refined = rough.refined(np.split(rows[:400].copy(), 4))
    np.testing.assert_allclose(refined.axes @ refined.axes.T, np.eye(len(rough.axes)), atol=1e-3)
    before, after = (Sketch.of(rows[400:].copy(), one).rests.mean() for one in (rough, refined))
    assert after < 0.9 * before


@pytest.mark.parametrize("c", [10, 100])
def test_the_objective_never_rises_and_the_rounds_left_are_told_roughly(c):
    (rows, labels), history = overlapping(5), []
    train(rows, Problem(Targets.numbered(labels), np.full(ROWS, float(c)), True, 0), 8, history)
    assert (np.diff([epoch.objective for epoch in history]) <= 1e-5 * history[0].objective).all()
    shares = [progress_of(history[:n]) for n in range(1, len(history) + 1)]
    totals = [n / share / len(history) for n, share in enumerate(shares, 1) if share]
    assert len(totals) >= len(history) - 3
    assert 1 / 3 < min(totals) <= max(totals) < 3

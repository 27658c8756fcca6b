"""Time warping and linear prediction, against librosa and brute force."""

import numpy as np
import pytest
from conftest import extra
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import wfstasr

# Each way is its steps, and the weight of the cell that each reaches.
WAYS = {
    "symmetric1": [[(1, 1, 1)], [(1, 0, 1)], [(0, 1, 1)]],
    "symmetric2": [[(1, 1, 2)], [(1, 0, 1)], [(0, 1, 1)]],
    "symmetricP1": [[(1, 1, 2)], [(1, 1, 2), (1, 0, 1)], [(1, 1, 2), (0, 1, 1)]],
    "asymmetric": [[(1, 0, 1)], [(1, 1, 1)], [(1, 2, 1)]],
    "itakura": [[(1, 1, 1)], [(1, 2, 1)], [(1, 1, 1), (1, 0, 1)], [(1, 2, 1), (1, 0, 1)]],
}


def sequences(*lengths, seed=0):
    random = np.random.default_rng(seed)
    return [random.standard_normal((length, 3)) for length in lengths]


def every_path(costs, steps, weights, band, path=((0, 0),), total=0):
    i, j = path[-1]
    rows, columns = costs.shape
    ahead = [b - a for a, b in path]
    if i >= rows or j >= columns:
        return
    if band is not None and not (
        min(0, columns - rows) - band <= min(ahead) and max(ahead) <= max(0, columns - rows) + band
    ):
        return
    if (i, j) == (rows - 1, columns - 1):
        yield total + costs[0, 0], path
    for way in WAYS[steps]:
        down, across, _ = np.sum(way, axis=0)
        factor = weights[0 if down == across else 1 if down > across else 2]
        cells = [tuple(each) for each in (np.cumsum(way, axis=0)[:, :2] + path[-1]).tolist()]
        if i + down < rows and j + across < columns:
            more = factor * sum(step[2] * costs[cell] for step, cell in zip(way, cells))
            yield from every_path(costs, steps, weights, band, (*path, *cells), total + more)


@given(
    st.integers(1, 6),
    st.integers(1, 6),
    st.sampled_from(list(WAYS)),
    st.sampled_from([(1, 1, 1), (1, 1.7, 0.6)]),
    st.sampled_from([None, 0, 1]),
    st.integers(0, 99),
)
def test_the_path_is_the_cheapest_of_all(rows, columns, steps, weights, band, seed):
    a, b = sequences(rows, columns, seed=seed)
    options = {"steps": steps, "weights": weights, "band": band}
    best, path = min(every_path(cdist(a, b), steps, weights, band), default=(np.inf, None))
    assert wfstasr.dtw_distances([a], [b], **options)[0, 0] == pytest.approx(best)
    if path is None:
        with pytest.raises(wfstasr.InputError, match="cannot join"):
            wfstasr.dtw(a, b, **options)
    else:
        found = wfstasr.dtw(a, b, **options)
        assert found.distance == pytest.approx(best)
        assert found.path.tolist() == list(map(list, path))


@pytest.mark.parametrize("distance", ["euclidean", "cityblock", "mahalanobis"])
def test_it_equals_librosa(distance):
    librosa = extra("librosa")
    a, b = sequences(70, 55)
    totals, path = librosa.sequence.dtw(a.T, b.T, metric=distance)
    found, own = wfstasr.dtw(a, b, distance=distance)
    assert found == pytest.approx(totals[-1, -1], rel=1e-10)
    np.testing.assert_array_equal(own, path[::-1])


def test_lpc_equals_librosa():
    frames = np.random.default_rng(0).standard_normal((4, 400)).cumsum(axis=1)
    expected = extra("librosa").lpc(frames, order=12)
    np.testing.assert_allclose(wfstasr.lpc(frames, 12), expected, atol=1e-8)
    np.testing.assert_allclose(wfstasr.lpc(frames[0], 12), expected[0], atol=1e-8)
    assert wfstasr.lpc(np.zeros(50), 2).tolist() == [1, 0, 0]


@pytest.mark.parametrize("steps", WAYS)
@pytest.mark.parametrize("dtype", [np.float32, float])
def test_many_pairs_at_once_are_as_each_alone(steps, dtype):
    firsts, seconds = sequences(20, 27, 24), sequences(*range(17, 36), seed=1)
    options = {"steps": steps, "band": 3, "distance": "cityblock"}
    expected = [[wfstasr.dtw(a, b, **options).distance for b in seconds] for a in firsts]
    typed = ([each.astype(dtype) for each in part] for part in (firsts, seconds))
    np.testing.assert_allclose(wfstasr.dtw_distances(*typed, **options), expected, rtol=1e-5)


def test_a_covariance_scales_the_distances():
    a, b = sequences(9, 7)
    scaled = wfstasr.dtw(a, b, distance="mahalanobis", covariance=4 * np.eye(3))
    assert scaled.distance == pytest.approx(wfstasr.dtw(a, b).distance / 2)


def test_the_plot(tmp_path):
    extra("matplotlib")
    wfstasr.dtw(*sequences(30, 20), band=4).plot(tmp_path / "path.png")
    assert (tmp_path / "path.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("a", "options", "problem"),
    [
        ([], {}, "a: give it as"),
        ([1, np.nan], {}, "a: some values are NaN"),
        ([[1, 2]], {}, r"\[frame, value\]"),
        ([1], {"steps": "any"}, "symmetric1"),
        ([1], {"distance": "cosine"}, "cityblock"),
        ([1], {"weights": (1, -1, 1)}, "three numbers"),
        ([1], {"band": -1}, "at least 0"),
        (np.zeros(1 << 20), {}, "cut the sequences"),
    ],
)
def test_bad_arguments_get_a_message(a, options, problem):
    with pytest.raises(wfstasr.InputError, match=problem):
        wfstasr.dtw(a, np.zeros(200), **options)

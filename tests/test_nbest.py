"""N-best lists, against every path of small lattices and at their limit."""

import numpy as np
import pytest

from wfstasr.lattice.lattice import ARC, MAX_NBEST, Lattice

WORDS = ["<eps>", "a", "b", "c"]


def lattice_of(rows):
    arcs = np.array(sorted(rows), ARC)
    return Lattice(arcs, np.arange(arcs["target"].max() + 1.0), WORDS, lm_weight=2.0)


def paths(rows, node, end):
    if node == end:
        yield [], 0.0, 0.0
    for source, target, word, _, graph, acoustic in rows:
        for words, more_graph, more_acoustic in paths(rows, target, end) if source == node else ():
            yield [word, *words], graph + more_graph, acoustic + more_acoustic


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("count", [1, 7, 1000])
def test_against_every_path(seed, count):
    rng = np.random.default_rng(seed)
    rows = [
        (node, min(node + step, 7), rng.integers(4), 0, rng.normal(), rng.normal())
        for node in range(7)
        for step in (1, 1, 2, 3)
    ]
    best = {}
    for words, graph, acoustic in paths(rows, 0, 7):
        text = " ".join(WORDS[word] for word in words if word)
        costs = graph + acoustic / 2, graph, acoustic
        best[text] = min(costs, best.get(text, costs))
    wanted = sorted(best, key=best.get)[:count]
    found = lattice_of(rows).nbest(count)
    assert [each.text for each in found] == wanted
    assert np.allclose([each[1:] for each in found], [best[text] for text in wanted], atol=1e-4)


def test_the_longest_list_comes_from_a_lattice_with_many_times_for_each_word():
    """Each of 11 places has three words and 30 times. Word k in place n costs k * 3**n."""
    rows = []
    for place in range(11):
        start, end = 31 * place, 31 * (place + 1)
        for time in range(1, 31):
            rows += [(start, start + time, 1 + k, 0, k * 3**place, time - 1) for k in range(3)]
            rows.append((start + time, end, 0, 0, 0, 0))
    assert [each.cost for each in lattice_of(rows).nbest(MAX_NBEST)] == list(range(MAX_NBEST))

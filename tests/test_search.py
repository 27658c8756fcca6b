"""The search against OpenFst's shortest path, and its pruning."""

import numpy as np
import pynini
import pytest
from hypothesis import given
from hypothesis import strategies as st
from toys import PDFS, Toy

import wfstasr
from wfstasr.search import decoder

MODEL = Toy.make(0).model
FORWARD = np.flatnonzero(~MODEL.units.input_labels["is_loop"])[1:]


def with_words(fst, count=5):
    words = pynini.SymbolTable()
    for name in ["<eps>", *(f"w{n}" for n in range(1, count + 1))]:
        words.add_symbol(name)
    return fst.set_output_symbols(words)


def random_graph(random, states, epsilon_share):
    """ε arcs form chains and cycles. Only those that go forward may have negative costs."""
    fst = pynini.Fst()
    fst.add_states(states)
    fst.set_start(0)
    potential = 2 * random.random(states)
    for state in range(states):
        if random.random() < 0.4:
            fst.set_final(state, random.random())
        for _ in range(random.integers(1, 6)):
            target = int(random.integers(states))
            label = 0 if random.random() < epsilon_share else int(random.choice(FORWARD))
            label += bool(label) and target == state  # the model's label for a loop
            cost = 0.01 + random.random() + potential[target] - potential[state]
            fst.add_arc(
                state,
                pynini.Arc(label, int(random.integers(6) * (random.random() < 0.5)), cost, target),
            )
    return with_words(fst)


def shortest_path(fst, scores, penalty):
    pdfs = MODEL.units.input_labels["pdf"]
    labels = {arc.ilabel for state in fst.states() for arc in fst.arcs(state)} - {0}
    frames, penalties = pynini.Fst(), pynini.Fst()
    frames.add_states(len(scores) + 1)
    frames.set_start(0).set_final(len(scores))
    for frame, row in enumerate(scores):
        for label in labels:
            frames.add_arc(frame, pynini.Arc(label, label, -row[pdfs[label]], frame + 1))
    penalties.set_start(penalties.add_state()).set_final(0)
    for word in range(1, 6):
        penalties.add_arc(0, pynini.Arc(word, word, penalty, 0))
    path = pynini.shortestpath(frames @ fst.copy().set_output_symbols(None) @ penalties)
    if not path.num_states():
        return None
    best = path.paths()
    return [f"w{label}" for label in best.olabels() if label], float(best.weight())


@given(
    st.integers(0, 10**6),
    st.integers(1, 30),
    st.sampled_from([0, 0.3, 0.7]),
    st.sampled_from([0, 0.6]),
)
def test_an_unlimited_beam_finds_openfsts_shortest_path(seed, states, epsilon_share, penalty):
    random = np.random.default_rng(seed)
    fst = random_graph(random, states, epsilon_share)
    scores = -4 * random.random((random.integers(1, 25), PDFS))
    recognizer = wfstasr.Recognizer(graph=wfstasr.Graph.from_fst(fst, MODEL), word_penalty=penalty)
    result, expected = recognizer.decode(scores, scores=True), shortest_path(fst, scores, penalty)
    assert result.reached_final == (expected is not None)
    if expected:
        assert result.cost == pytest.approx(expected[1], abs=2e-3)
        assert result.text.split() == expected[0]
    else:
        assert result.warning


def test_running_out_of_room_changes_nothing(monkeypatch):
    random = np.random.default_rng(1)
    graph = wfstasr.Graph.from_fst(random_graph(random, 500, 0.3), MODEL)
    scores = -4 * random.random((600, PDFS))
    expected = wfstasr.Recognizer(graph=graph).decode(scores, scores=True)
    monkeypatch.setattr(decoder, "_FIRST_HEADS", 32)
    monkeypatch.setattr(decoder, "_STEPS_A_HEAD", 2)
    assert wfstasr.Recognizer(graph=graph).decode(scores, scores=True) == expected


@pytest.mark.parametrize(
    ("options", "lowest", "highest"),
    [
        ({"beam": 100, "max_active": 50}, 20, 60),
        ({"beam": 0.01, "min_active": 30}, 15, 60),
        ({"beam": 0.01, "min_active": 0}, 1, 3),
    ],
)
def test_max_and_min_active_bound_the_live_paths(options, lowest, highest):
    random = np.random.default_rng(2)
    search = decoder.Decoder(
        wfstasr.Graph.from_fst(random_graph(random, 2000, 0), MODEL).hclg.whole(), PDFS, MODEL.units
    )
    search.start(MODEL.defaults.changed(**options))
    counts = []
    for row in -4 * random.random((60, 1, PDFS)):
        search.advance(row)
        counts.append(len(search._live))
    assert lowest <= np.median(counts[10:]) and max(counts[10:]) <= highest


def chain(arcs, final):
    fst = pynini.Fst()
    fst.add_states(1 + max(target for *_, target in arcs))
    for source, *arc in arcs:
        fst.add_arc(source, pynini.Arc(*arc))
    return wfstasr.Graph.from_fst(with_words(fst.set_start(0).set_final(final)), MODEL)


def test_an_unfinished_or_stuck_path_says_so():
    recognizer = wfstasr.Recognizer(graph=chain([(0, 1, 1, 0, 1), (1, 1, 2, 0, 2)], final=2))
    short, whole, long = (recognizer.decode(np.zeros((n, PDFS)), scores=True) for n in (1, 2, 3))
    assert (short.text, short.reached_final) == ("w1", False) and "no final state" in short.warning
    assert (whole.text, whole.reached_final, whole.warning) == ("w1 w2", True, None)
    assert not long.reached_final and "no path" in long.warning


def test_a_negative_epsilon_cycle_is_refused_instead_of_followed_for_ever():
    graph = chain([(0, 0, 0, -1, 1), (1, 0, 0, 0.5, 0)], final=1)
    with pytest.raises(wfstasr.InputError, match="cycle"):
        wfstasr.Recognizer(graph=graph).decode(np.zeros((2, PDFS)), scores=True)


@given(st.integers(0, 1000), st.sampled_from([1e-3, 2, np.inf]))
def test_looking_ahead_changes_which_paths_are_kept_but_no_paths_cost(seed, beam):
    random = np.random.default_rng(seed)
    graph = wfstasr.Graph.from_fst(random_graph(random, 12, 0.3), MODEL)
    scores = -6 * random.random((9, PDFS))
    exact, pruned = (
        wfstasr.Recognizer(graph=graph, confidence=False, min_active=0, **options).decode(
            scores, scores=True
        )
        for options in ({}, {"look_ahead": 3, "beam": beam})
    )
    if beam == np.inf:
        assert pruned.cost == pytest.approx(exact.cost, abs=1e-3)
    elif pruned.reached_final:
        assert pruned.cost >= exact.cost - 1e-3

"""Other sound before and after a command."""

import numpy as np
import pytest
import soundfile
from conftest import KITCHEN, KITCHEN_TEXT

import wfstasr

SAMPLES, RATE = soundfile.read(KITCHEN, dtype="float32")
CHATTER = SAMPLES[int(0.2 * RATE) : int(2.0 * RATE)][::-1]  # speech backwards is no command
SHIFT = len(CHATTER) / RATE + 0.2
AMONG_CHATTER = np.concatenate([CHATTER, SAMPLES[-RATE // 5 :], SAMPLES, CHATTER])


@pytest.fixture(scope="module")
def lights(english):
    return wfstasr.Recognizer(model=english, grammar="lights", nbest=3, lattices=True)


def test_a_command_among_chatter_keeps_its_words_and_times(lights):
    alone, among = (lights.decode(each, sample_rate=RATE) for each in (SAMPLES, AMONG_CHATTER))
    assert among.text == among.nbest[0].text == KITCHEN_TEXT and among.slots == alone.slots
    times = [[(word.start, word.end) for word in each.words] for each in (alone, among)]
    np.testing.assert_allclose(np.array(times[0]) + SHIFT, times[1], atol=0.06)
    assert among.nbest[0].cost == pytest.approx(among.cost, abs=0.05)
    assert (among.phones[0].start, among.phones[-1].end) == (0, pytest.approx(among.duration))


def test_long_pauses_do_not_swell_the_lattice(lights):
    quiet = np.tile(SAMPLES[-RATE // 5 :], 15)
    padded = np.concatenate([quiet, SAMPLES, quiet])
    short, long = (lights.decode(each, sample_rate=RATE).lattice for each in (SAMPLES, padded))
    assert len(long.arcs) < 3 * len(short.arcs)


def test_lazy_saved_and_biased_graphs_hear_the_same(lights, english, tmp_path):
    expected = lights.decode(AMONG_CHATTER, sample_rate=RATE)
    lights.graph.save(tmp_path / "lights.graph")
    lazy = wfstasr.build_graph(model=english, grammar="lights", static=False)
    for graph in (lazy, tmp_path / "lights.graph"):
        asr = wfstasr.Recognizer(graph=graph)
        result = asr.decode(AMONG_CHATTER, sample_rate=RATE)
        assert (result.text, result.cost) == (KITCHEN_TEXT, pytest.approx(expected.cost, abs=0.05))
        assert asr.decode(AMONG_CHATTER, sample_rate=RATE, hotwords=["fan"]).text == KITCHEN_TEXT


def test_chatter_fills_no_optional_slot(english):
    grammar = f"#JSGF V1.0; grammar g; public <a> = [now {{a}}] {KITCHEN_TEXT} [at noon {{b}}];"
    asr = wfstasr.Recognizer(model=english, grammar=grammar)
    result = asr.decode(AMONG_CHATTER, sample_rate=RATE)
    assert (result.text, result.slots) == (KITCHEN_TEXT, {})


def test_without_garbage_the_grammar_explains_all_the_sound(english):
    said = [KITCHEN_TEXT, f"{KITCHEN_TEXT} and the hall and the garden"]
    samples = np.concatenate([SAMPLES, CHATTER])
    for cost, expected in zip((1, np.inf), said):
        asr = wfstasr.Recognizer(model=english, grammar=said, garbage_cost=cost)
        assert asr.decode(samples, sample_rate=RATE).guess == expected


@pytest.mark.parametrize("word", ["on", "light"])
def test_a_word_is_not_fished_out_of_a_sentence(english, word):
    result = wfstasr.Recognizer(model=english, grammar=[word, "stop"]).decode(KITCHEN)
    assert (result.accepted, result.guess) == (False, word)


def test_a_command_ends_though_the_chatter_goes_on(lights):
    with lights.stream(RATE) as stream:
        results = stream.feed(np.concatenate([SAMPLES, CHATTER, CHATTER]))
        assert [result.text for result in results] == [KITCHEN_TEXT]


def test_endless_chatter_is_rejected_in_pieces(lights):
    with lights.stream(RATE) as stream:
        results = stream.feed(np.tile(CHATTER, 12))
        assert results and not any(result.accepted for result in results)
        assert all(result.guess and result.duration < 20 for result in results)

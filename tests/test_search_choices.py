"""Look-ahead, a G from OpenFst, keyword spotting and tuning, on scores whose truth is known."""

import math
import sys

import numpy as np
import pynini
import pytest
from spelling import LETTERS, said
from toys import EXACT, PDFS, Toy

import wfstasr

MODEL = wfstasr.ctc_model(LETTERS)


def test_look_ahead_keeps_a_path_that_is_behind_but_sounds_better():
    """The rare word begins 9 behind, and gains 2 in every frame."""
    model, symbols, fst = Toy.make(0).model, pynini.SymbolTable(), pynini.Fst()
    symbols.add_symbol("<eps>")
    fst.set_start(fst.add_state())
    for pdf, (word, cost) in enumerate({"common": 0, "rare": 9}.items(), 1):
        label = int(np.flatnonzero(model.units.input_labels["pdf"] == pdf)[0])
        state = fst.add_state()
        fst.add_arc(0, pynini.Arc(label, symbols.add_symbol(word), cost, state))
        fst.add_arc(state, pynini.Arc(label, 0, 0, state))
        fst.set_final(state)
    graph = wfstasr.Graph.from_fst(fst.set_output_symbols(symbols), model)
    scores = np.full((10, PDFS), -50.0)
    scores[:, 1:3] = -3, -1

    def heard(**options):
        asr = wfstasr.Recognizer(graph=graph, min_active=0, confidence=False, **options)
        return asr.decode(scores, scores=True).text

    assert heard(**EXACT) == "rare"
    assert heard(beam=3, look_ahead=0) == "common"
    # Look-ahead also widens the beam, but not to as much as the 3 above.
    assert heard(beam=1, look_ahead=4) == "rare"


@pytest.mark.parametrize("table", ["within", "beside"])
def test_a_g_from_openfst_keeps_its_costs_and_its_back_off_arcs(cli, tmp_path, table):
    symbols = pynini.SymbolTable()
    eps, cat, dog, backoff = map(symbols.add_symbol, ["<eps>", "cat", "dog", "#0"])
    g = pynini.Fst()
    start, unigrams = g.add_state(), g.add_state()
    g.set_start(start)
    g.add_arc(start, pynini.Arc(cat, cat, 0.25, unigrams))
    g.add_arc(start, pynini.Arc(backoff, eps, 1.0, unigrams))
    g.add_arc(unigrams, pynini.Arc(cat, cat, 2.0, unigrams))
    g.add_arc(unigrams, pynini.Arc(dog, dog, 0.5, unigrams))
    g.set_final(unigrams, 0.125)
    if table == "within":
        g.set_input_symbols(symbols).set_output_symbols(symbols)
    else:
        symbols.write_text(str(tmp_path / "words.txt"))
    g.write(str(tmp_path / "G.fst"))
    asr = wfstasr.Recognizer(model=MODEL, lm=tmp_path / "G.fst", word_penalty=0, **EXACT)
    for text, cost in {"cat": 0.375, "dog": 1.625, "cat dog cat": 2.875}.items():
        result = asr.decode(said(text), scores=True)
        assert (result.text, result.graph_cost) == (text, pytest.approx(cost, abs=1e-3))
    (tmp_path / "tokens").write_text("\n".join(LETTERS))
    np.save(tmp_path / "x.npy", np.logaddexp(said("cat cat"), said("dog dog")) - math.log(2))
    options = "--scores", "--tokens", tmp_path / "tokens", "--lm", tmp_path / "G.fst"
    assert cli("decode", tmp_path / "x.npy", *options) == (0, "x cat dog\n", [])


def test_spotting_finds_each_occurrence_with_its_time(tmp_path):
    text = "well open sesame said the cat to the other cat and open it did"
    np.save(tmp_path / "a.npy", said(text))
    np.save(tmp_path / "b.npy", said("nothing of the kind"))
    (tmp_path / "c.npy").write_text("damaged")
    spotter = wfstasr.KeywordSpotter(["Cat", "open sesame", "zebra"], model=MODEL)
    found, none, bad = spotter.spot(sorted(tmp_path.iterdir()), scores=True, jobs=2)
    assert [hit.word.lower() for hit in found.words] == ["open sesame", "cat", "cat"]
    letters = [text.index("open"), text.index("cat"), text.rindex("cat")]
    first_tokens = [0.04 * n + 0.02 for n in letters]
    assert [hit.start + 0.1 for hit in found.words] == pytest.approx(first_tokens)
    assert found.accepted and all(hit.confidence >= 0.7 for hit in found.words)
    assert (none.words, none.accepted, none.error) == ([], False, None)
    assert bad.error and not bad.accepted


def test_the_threshold_of_spotting_is_on_the_confidence(tmp_path):
    np.save(tmp_path / "a.npy", np.logaddexp(said("a cot") - 0.1, said("a cat") - 2.4))

    def hits(threshold):
        spotter = wfstasr.KeywordSpotter("cat", model=MODEL, threshold=threshold)
        return next(spotter.spot(tmp_path / "a.npy", scores=True)).words

    (hit,) = hits(0)
    assert hits(hit.confidence - 1e-4) == [hit] and hits(hit.confidence + 1e-4) == []


def test_tuning_needs_no_matplotlib(tmp_path, monkeypatch):
    for name in ("matplotlib", "matplotlib.figure"):
        monkeypatch.setitem(sys.modules, name, None)
    np.save(tmp_path / "a.npy", np.logaddexp(said("a cot") - 0.3, said("a cat") - 1.3))
    lm = wfstasr.ngram.train(["a cat"] * 5 + ["a cot"], order=2)
    asr = wfstasr.Recognizer(model=MODEL, lm=lm, lm_weight=0.55)
    before = asr.options
    tuning = wfstasr.tune(asr, tmp_path / "a.npy", {"a": "a cat"}, scores=True)
    assert (tuning.start.score.errors, tuning.best.score.errors) == (1, 0)
    assert asr.options == before and tuning.best.options.lm_weight > 0.55
    asr.options = tuning.best.options
    assert asr.decode(tmp_path / "a.npy", scores=True).text == "a cat"
    with pytest.raises(wfstasr.InputError, match="pip install"):
        tuning.plot(tmp_path / "beams.png")

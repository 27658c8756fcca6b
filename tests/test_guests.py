"""A hotword that is searched beside a graph must be heard as if it had been added to it."""

import numpy as np
import pytest
from toys import EXACT, Toy, arpa_text, lexicon_of, random_entries, random_ngrams, random_scores

import wfstasr
from wfstasr.graph.hclg import HclgWithGuests


@pytest.mark.parametrize("seed", range(12))
def test_guests_equal_added_words(seed, tmp_path, monkeypatch):
    monkeypatch.setattr("wfstasr.graph.compiling._OWN_WORDS", 0)
    random, words = np.random.default_rng(seed), ["w0", "w1", "w2"]
    guests = [("one", (seed % 3,), 1.0), *random_entries(random, ["g0", "g1"])]
    (tmp_path / "lm").write_text(arpa_text(random_ngrams(random, words, order=1 + seed % 3)))
    graph = wfstasr.build_graph(
        model=Toy.make(seed).model,
        lexicon=lexicon_of(random_entries(random, words) + guests),
        lm=tmp_path / "lm",
        static=False,
    )
    # Exact lattices would be large, and the few best sentences are enough to compare.
    options = {"nbest": 4, "lattices": True, "lattice_beam": 3, "hotword_bonus": 2, **EXACT}
    hosting = wfstasr.Recognizer(graph=graph, **options)
    added = wfstasr.Recognizer(graph=graph, add_words=["one", "g0", "g1"], **options)
    hotwords, heard = {"one": 1.5, "g0": 2, "w0 g1": 1.3}, set()
    engine = hosting._sessions(None, None, hotwords).next().engine
    assert isinstance(engine.graph.hclg, HclgWithGuests)
    for frames in range(3, 16):
        scores = random_scores(100 * seed + frames, frames)
        ours, truth = (a.decode(scores, scores=True, hotwords=hotwords) for a in (hosting, added))
        assert ours.reached_final == truth.reached_final
        if not truth.reached_final:
            continue
        assert ours.cost == pytest.approx(truth.cost, abs=1e-3)
        assert [each.cost for each in ours.nbest] == pytest.approx(
            [each.cost for each in truth.nbest], abs=1e-3
        )
        if len(truth.nbest) > 1 and truth.nbest[1].cost - truth.nbest[0].cost < 1e-3:
            continue  # homophones tie
        assert [(w.word, w.start, w.end, w.pronunciation) for w in ours.words] == [
            (w.word, w.start, w.end, w.pronunciation) for w in truth.words
        ]
        # Confidences come from lattices, which are approximate beyond their best paths.
        assert [w.confidence for w in ours.words] == pytest.approx(
            [w.confidence for w in truth.words], abs=0.05
        )
        heard.update(ours.text.split())
    assert heard & {"one", "g0", "g1"}
    assert not {"one", "g0", "g1"} & set(hosting.decode(scores, scores=True).text.split())

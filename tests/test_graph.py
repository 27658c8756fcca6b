"""HCLG against brute force, and against OpenFst's composition of the public H, C, L and G."""

import numpy as np
import pynini
import pytest
from conftest import HOME_LM, KITCHEN, KITCHEN_TEXT
from toys import (
    PDFS,
    cheapest_reading,
    random_scores,
    toy_sources,
)

import wfstasr


def decode(graph, scores):
    return wfstasr.Recognizer(graph=graph).decode(scores, scores=True)


@pytest.mark.parametrize("seed", range(24))
def test_words_times_and_cost_equal_brute_force(seed, tmp_path):
    toy, entries, table, sources = toy_sources(seed, tmp_path, word_count=3)
    scores = random_scores(seed, frames=5)
    cost, words, times = toy.brute_force(entries, lambda w: cheapest_reading(table, w), scores)
    result = decode(wfstasr.build_graph(**sources), scores)
    assert result.reached_final
    assert result.cost == pytest.approx(cost, abs=1e-3)
    assert result.text.split() == list(words)
    assert tuple((word.start, word.end) for word in result.words) == times


@pytest.mark.parametrize("seed", range(12))
def test_openfst_composes_the_public_parts_into_an_equivalent_graph(seed, tmp_path):
    *_, sources = toy_sources(seed, tmp_path, word_count=12)
    ours = wfstasr.build_graph(**sources)
    theirs = wfstasr.Transducers.build(**sources).to_graph()
    exported = wfstasr.Graph.from_fst(ours.to_fst(), sources["model"])
    for frames in (7, 40):
        expected = decode(ours, random_scores(seed, frames))
        for graph in (theirs, exported):
            result = decode(graph, random_scores(seed, frames))
            assert result.cost == pytest.approx(expected.cost, abs=0.02)
            assert [(w.word, w.start, w.end) for w in result.words] == [
                (w.word, w.start, w.end) for w in expected.words
            ]


def test_acoustic_costs_are_the_scores_of_the_frames(tmp_path):
    *_, sources = toy_sources(3, tmp_path, word_count=6)
    per_frame = np.random.default_rng(0).random(30)
    scores = np.repeat(-per_frame[:, None], PDFS, axis=1) + random_scores(0, 30) * 1e-6
    recognizer = wfstasr.Recognizer(**sources, lm_weight=3, word_penalty=-4)
    result = recognizer.decode(scores, scores=True)
    assert result.words
    assert result.acoustic_cost == pytest.approx(per_frame.sum(), abs=1e-2)
    assert result.cost == pytest.approx(result.graph_cost + result.acoustic_cost / 3)
    for word in result.words:
        frames = per_frame[int(word.start) : int(word.end)]
        assert word.acoustic_cost == pytest.approx(frames.sum(), abs=1e-2)


def test_a_part_can_be_replaced(english):
    parts = wfstasr.Transducers.build(model=english, lm=HOME_LM)
    words = parts.G.output_symbols()
    only = pynini.accep("turn on the light in the hall", token_type=words)
    only.set_input_symbols(words).set_output_symbols(words)
    heard = [
        wfstasr.Recognizer(graph=p.to_graph(), beam=200).decode(KITCHEN).text
        for p in (parts, parts.replace(G=only))
    ]
    assert heard == [KITCHEN_TEXT, "turn on the light in the hall"]


def test_a_saved_graph_is_mapped_and_whole(home_graph, english):
    graph = wfstasr.Graph.load(home_graph)
    assert not graph.hclg.whole().arcs.flags.owndata
    assert graph.model.units.structure == english.units.structure
    assert b"site-packages" not in home_graph.read_bytes()
    assert wfstasr.Recognizer(graph=graph).decode(KITCHEN).text == KITCHEN_TEXT


@pytest.mark.parametrize("name", ["folder", "graph.fst"])
def test_an_exported_graph_decodes_and_opens_in_openfst(cli, home_graph, english, tmp_path, name):
    assert cli("export", home_graph, "-o", tmp_path / name)[0] == 0
    fst = pynini.Fst.read(str(next(tmp_path.rglob("*.fst"))))
    assert fst.verify() and fst.output_symbols().member("kitchen")
    assert (
        wfstasr.Recognizer(graph=tmp_path / name, model=english).decode(KITCHEN).text
        == KITCHEN_TEXT
    )

"""Lattices against brute force, and their files against Kaldi and OpenFst."""

import json
import re

import numpy as np
import pynini
import pytest
from conftest import HOME_LM, KITCHEN, KITCHEN_TEXT
from hypothesis import assume, given
from hypothesis import strategies as st
from test_search import FORWARD, MODEL, random_graph, with_words
from toys import PDFS

import wfstasr
from wfstasr.cli.main import main
from wfstasr.evaluation.edits import align_sentences

WIDE = {"beam": 1000, "lattice_beam": 1000, "lattices": True, "confidence": False}


def word_graph(random):
    """Each arc is a word of one frame, so that a graph's paths are its lattice's."""
    fst, width = pynini.Fst(), MODEL.units.hmms.width
    labels = [n for n in FORWARD if MODEL.units.input_labels["phone_state"][n] % width == 0]
    fst.add_states(4)
    for state in range(4):
        fst.set_final(state, random.random())
        for word in random.choice(range(1, 6), 3, replace=False):
            target = (state + random.integers(1, 4)) % 4
            fst.add_arc(
                state,
                pynini.Arc(int(random.choice(labels)), int(word), random.random(), int(target)),
            )
    fst.add_arc(
        0, pynini.Arc(int(labels[0]), int(word), random.random(), 1)
    )  # a second way to say a word
    return with_words(fst.set_start(0))


def all_paths(fst, scores):
    paths = [((), 0.0, fst.start())]
    for row in scores:
        paths = [
            (
                (*words, f"w{arc.olabel}"),
                cost + float(arc.weight) - row[MODEL.units.input_labels["pdf"][arc.ilabel]],
                arc.nextstate,
            )
            for words, cost, state in paths
            for arc in fst.arcs(state)
        ]
    return sorted((cost + float(fst.final(state)), words) for words, cost, state in paths)


def decoded(seed, frames, **options):
    random = np.random.default_rng(seed)
    fst, scores = word_graph(random), -3 * random.random((frames, PDFS))
    recognizer = wfstasr.Recognizer(graph=wfstasr.Graph.from_fst(fst, MODEL), **WIDE | options)
    return recognizer.decode(scores, scores=True), all_paths(fst, scores)


@given(st.integers(0, 10**6), st.integers(1, 5), st.sampled_from([1.5, 1000]))
def test_nbest_is_that_of_brute_force(seed, frames, beam):
    result, paths = decoded(seed, frames, nbest=20, lattice_beam=beam)
    best = {}
    for cost, words in paths:
        best.setdefault(" ".join(words), cost)
    expected = [cost for cost in best.values() if cost < paths[0][0] + beam - 1e-3][:20]
    assert [h.cost for h in result.nbest][: len(expected)] == pytest.approx(expected, abs=1e-3)
    assert len({h.text for h in result.nbest}) == len(result.nbest)
    assert [h.cost for h in result.nbest[: len(expected)]] == pytest.approx(
        [best[h.text] for h in result.nbest[: len(expected)]], abs=1e-3
    )


@given(st.integers(0, 10**6), st.integers(1, 30), st.sampled_from([0, 0.3, 0.7]))
def test_a_lattice_holds_the_best_path_through_epsilon_cycles(seed, states, epsilon_share):
    random = np.random.default_rng(seed)
    graph = wfstasr.Graph.from_fst(random_graph(random, states, epsilon_share), MODEL)
    result = wfstasr.Recognizer(graph=graph, nbest=1).decode(
        -4 * random.random((5, PDFS)), scores=True
    )
    assert result.nbest[0][:2] == (result.text, pytest.approx(result.cost, abs=1e-2))


def lattice_paths(lattice):
    paths, done = [((), 0)], []
    while paths:
        arcs, node = paths.pop()
        done += [arcs] * int(node == len(lattice.times) - 1)
        paths += [
            ((*arcs, n), lattice.arcs["target"][n])
            for n in np.flatnonzero(lattice.arcs["source"] == node)
        ]
    return done


@given(st.integers(0, 10**6), st.integers(1, 4))
def test_posteriors_and_the_total_are_those_of_brute_force(seed, frames):
    lattice = decoded(seed, frames)[0].lattice
    paths, expected = lattice_paths(lattice), np.zeros(len(lattice.arcs))
    chances = np.exp([-lattice.costs[list(path)].sum() for path in paths])
    for path, chance in zip(paths, chances):
        expected[list(path)] += chance / chances.sum()
    assert lattice.posteriors() == pytest.approx(expected, abs=1e-6)
    assert lattice.total_cost == pytest.approx(-np.log(chances.sum()), abs=1e-6)


@given(st.integers(0, 10**6), st.integers(1, 4))
def test_the_total_is_that_of_the_graphs_paths(seed, frames):
    result, paths = decoded(seed, frames)
    assume(len({words for _, words in paths}) == len(paths))
    assert result.lattice.total_cost == pytest.approx(
        -np.logaddexp.reduce([-cost for cost, _ in paths]), abs=1e-3
    )


@given(st.integers(0, 10**6), st.lists(st.sampled_from(["w1", "w2", "w3", "other"]), max_size=5))
def test_the_oracle_is_the_nearest_path(seed, said):
    from rapidfuzz.distance import Levenshtein

    result, paths = decoded(seed, 3)
    assert result.lattice.oracle_errors(said) == min(
        Levenshtein.distance(said, words) for _, words in paths
    )


@pytest.fixture(scope="module")
def dictated():
    return wfstasr.Recognizer(lattices=True, nbest=5).decode(KITCHEN)


def test_a_lattices_best_path_is_the_results(dictated):
    best = dictated.nbest[0]
    assert best.text == dictated.text and len(dictated.nbest) > 1
    assert best[1:] == pytest.approx(
        (dictated.cost, dictated.graph_cost, dictated.acoustic_cost), abs=0.2
    )
    slots = dictated.lattice.confusion_network()
    assert [sum(p for _, p in slot.words) for slot in slots] == pytest.approx(
        [1] * len(slots), abs=0.01
    )
    assert "kitchen" in [slot.words[0][0] for slot in slots]
    assert all(0 < word.confidence < 1 for word in dictated.words)


def test_a_function_reranks_sentences(dictated):
    second = dictated.nbest[1].text
    assert (
        wfstasr.Recognizer(rescore=lambda text: -50.0 * (text == second)).decode(KITCHEN).text
        == second
    )


def test_rescoring_gives_the_costs_of_decoding_with_that_model():
    other = wfstasr.ngram.train([KITCHEN_TEXT, "turn off the light", "the kitchen light"], order=2)
    rescored = wfstasr.Recognizer(lm=HOME_LM, rescore=other).decode(KITCHEN)
    direct = wfstasr.Recognizer(lm=other).decode(KITCHEN)
    assert rescored.text == direct.text and rescored.cost == pytest.approx(direct.cost, abs=0.05)


def test_openfst_and_slf_files_hold_the_lattice(dictated, tmp_path):
    dictated.lattice.save(tmp_path / "a.fst")
    fst = pynini.Fst.read(str(tmp_path / "a.fst"))
    assert pynini.shortestpath(fst).string(fst.output_symbols()) == dictated.text
    dictated.lattice.save(tmp_path / "a.slf")
    costs = {0: 0.0}
    for source, target, acoustic, graph in re.findall(
        r"S=(\d+) E=(\d+) W=\S+ a=(\S+) l=(\S+)", (tmp_path / "a.slf").read_text()
    ):
        cost = costs[int(source)] - float(graph) - float(acoustic) / dictated.lattice.lm_weight
        costs[int(target)] = min(cost, costs.get(int(target), np.inf))
    assert costs[max(costs)] == pytest.approx(dictated.cost, abs=0.05)


def test_kaldi_reads_our_lattices(cli, peer, shared, tmp_path):
    audio = sorted((shared / "data/libri-dev/audio").iterdir())[:3]
    _, out, _ = cli("decode", *audio, "--lattices", tmp_path)
    words = dict(line.split()[::-1] for line in (tmp_path / "words.txt").read_text().splitlines())
    best = peer(
        f"cat {tmp_path}/*.lat | lattice-best-path --acoustic-scale={1 / 7.5} ark:- ark,t:-"
    )
    assert [[id, *map(words.get, rest)] for id, *rest in map(str.split, best.splitlines())] == [
        line.split() for line in out.splitlines()
    ]


def test_wrong_words_get_lower_confidence(cli, shared):
    data = shared / "data/libri-dev"
    said = {
        id: rest for id, *rest in map(str.split, (data / "text").read_text().lower().splitlines())
    }
    _, out, _ = cli(
        "decode", *sorted((data / "audio").iterdir())[::25], "--nbest", 2, "--minimum-risk"
    )
    results = list(map(json.loads, out.splitlines()))
    edits = "".join(align_sentences([(said[r["id"]], r["text"].split()) for r in results])).replace(
        "D", ""
    )
    chances, is_right = (
        np.array([w["confidence"] for r in results for w in r["words"]]),
        np.array(list(edits)) == "C",
    )
    assert (chances[is_right][:, None] > chances[~is_right]).mean() > 0.75


def test_the_command_and_python_give_the_same(dictated, capsys, tmp_path):
    (tmp_path / "said").write_text(f"kitchen {KITCHEN_TEXT} zorblat\n")
    assert main(["decode", str(KITCHEN), "--posteriors", "--oracle", str(tmp_path / "said")]) == 0
    out, err = capsys.readouterr()
    fields = json.loads(out)
    assert "oracle WER 12.50% in 8 words" in err
    assert fields["total_cost"] == pytest.approx(dictated.lattice.total_cost)
    assert fields["confusion_network"][-1]["words"][0][0] == "kitchen"
    assert main(["decode", str(KITCHEN), "--format", "srt"]) == 0
    assert capsys.readouterr().out == dictated.as_format("srt")

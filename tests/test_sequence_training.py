"""Sums over paths in a batch, the criteria and their gradients, and training by them."""

import itertools
import runpy
from collections import Counter

import numpy as np
import pytest
from conftest import ROOT, extra
from hypothesis import given
from hypothesis import strategies as st

import wfstasr
from wfstasr._core.arrays import offsets, records
from wfstasr.acoustic.gmm import gaussians_of
from wfstasr.graph.build import Builder
from wfstasr.search.batch_sums import BATCH, STEP, ChunkGraph
from wfstasr.training.chain import Chain
from wfstasr.training.criteria import SEQUENCE_CRITERIA, Criteria, Sums, likelihoods_of
from wfstasr.training.denominator import phone_model
from wfstasr.training.examples import Examples
from wfstasr.training.mixtures import Mixtures
from wfstasr.training.prealignment import aligned

STATES, PDFS, FRAMES = 3, 4, 4
PHONES = np.array([0, 0, 1, 2])


def small_graph(random, leak=0.1):
    steps = records(
        STEP,
        2 * STATES,
        next=random.integers(STATES, size=2 * STATES),
        pdf=random.permutation(2 * STATES) % PDFS,
        chance=random.uniform(0.1, 1, 2 * STATES),
    )
    shares = random.dirichlet(np.ones(STATES)).astype(np.float32)
    return ChunkGraph(offsets(np.full(STATES, 2)), steps, shares, leak)


def weights_by_pdfs(graph):
    """The weight of every sequence of pdfs, from matrices that are multiplied out."""
    moves = np.zeros((PDFS, STATES, STATES))
    for number, (target, pdf, chance) in enumerate(graph.steps.tolist()):
        moves[pdf, number // 2, target] += chance
    moves = moves @ (np.eye(STATES) + graph.leak * graph.shares)
    sequences = np.array(list(itertools.product(range(PDFS), repeat=FRAMES)))
    return sequences, np.array(
        [np.linalg.multi_dot([graph.shares, *moves[s]]).sum() for s in sequences]
    )


def along(table, sequences):
    return table[np.arange(FRAMES), sequences].sum(axis=1)


@given(st.integers(0, 999), st.sampled_from([0, 0.1]))
def test_the_sums_are_those_of_all_paths(seed, leak):
    random = np.random.default_rng(seed)
    graph = small_graph(random, leak)
    scores = 3 * random.standard_normal((FRAMES, PDFS, BATCH), np.float32)
    sequences, weights = weights_by_pdfs(graph)
    masses = weights[:, None] * np.exp(along(scores, sequences))
    totals, posteriors = graph.sums(np.exp(scores))
    np.testing.assert_allclose(totals, np.log(masses.sum(axis=0)), atol=1e-4)
    expected = np.einsum("sfp,sc->fpc", np.eye(PDFS)[sequences], masses / masses.sum(axis=0))
    np.testing.assert_allclose(posteriors, expected, atol=1e-5)


@pytest.mark.parametrize("criterion", SEQUENCE_CRITERIA)
@pytest.mark.parametrize("seed", range(3))
def test_values_are_as_defined_and_gradients_match_finite_differences(criterion, seed):
    random = np.random.default_rng(seed)
    graph = small_graph(random)
    sequences, weights = weights_by_pdfs(graph)
    said = sequences[random.choice(np.flatnonzero(weights))]
    is_same = sequences == said if criterion == "smbr" else PHONES[sequences] == PHONES[said]
    accuracies = is_same.sum(axis=1)
    boost = 0.4 if criterion == "bmmi" else 0

    def defined(scores):
        masses = weights[:, None] * np.exp(along(scores, sequences) - boost * accuracies[:, None])
        if criterion in ("smbr", "mpe"):
            return accuracies @ masses / masses.sum(axis=0)
        return along(scores, said[None])[0] - np.log(masses.sum(axis=0))

    scores = random.standard_normal((FRAMES, PDFS, BATCH))
    likelihoods = likelihoods_of(scores.astype(np.float32))
    occupied = np.eye(PDFS, dtype=np.float32)[said][..., None].repeat(BATCH, axis=2)
    reference = Sums(along(np.log(likelihoods), said[None])[0], occupied)
    values, gradient = Criteria(graph, PHONES, boost).judge(criterion, likelihoods, reference)
    np.testing.assert_allclose(values, defined(scores), atol=1e-3)
    for cell in np.ndindex(FRAMES, PDFS):
        nudge = np.zeros_like(scores)
        nudge[cell] = 1e-5
        slopes = (defined(scores + nudge) - defined(scores - nudge)) / 2e-5
        np.testing.assert_allclose(gradient[cell], slopes, atol=1e-3)


@given(
    st.lists(st.lists(st.integers(1, 3), min_size=1, max_size=40), min_size=1, max_size=8),
    st.sampled_from([0, 3, 100]),
)
def test_the_phone_model_is_deterministic_and_has_each_sentence(sentences, histories):
    fst, chances = phone_model(list(map(np.array, sentences)), histories)
    arcs = {(s, int(arc["phone_state"])): arc for s, arc in zip(fst.sources.tolist(), fst.arcs)}
    assert len(arcs) == len(fst.arcs) - 1
    masses = np.bincount(fst.sources, np.exp(-fst.arcs["cost"][:-1]), len(fst.states))
    np.testing.assert_allclose(masses + np.exp(-fst.final), 1, atol=1e-5)
    for sentence, own in zip(sentences, chances):
        state = fst.start
        for phone, chance in zip(sentence, own, strict=True):
            assert np.exp(-arcs[state, phone]["cost"]) == pytest.approx(chance, rel=1e-5)
            state = int(arcs[state, phone]["next"])
        assert fst.final[state] < np.inf
    if not histories:
        pairs = Counter(pair for each in sentences for pair in itertools.pairwise([0, *each, 0]))
        assert chances[0][0] == pairs[0, sentences[0][0]] / len(sentences)


def test_extended_baum_welch_keeps_variances_positive_and_goes_the_right_way():
    old = Mixtures(np.ones(2), np.zeros((2, 1)), np.ones((2, 1)), np.arange(3))
    towards = np.array([[100.0, 200, 100], [0, 0, 0]])
    away = np.array([[0.0, 0, 0], [3000, 90_000, 100]])
    new = old.moved(towards, away)
    assert 0 < new.means[0, 0] < 1 and new.means[1, 0] < 0 and new.variances.min() >= 0.5


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    runpy.run_path(ROOT / "examples/train_tiny.py")["write_data"](folder)
    wfstasr.ngram.train(folder / "sentences.txt", order=1).write(folder / "lm.arpa")
    wfstasr.train(folder / "train", folder / "lexicon.txt", folder / "gmm")
    return folder


def errors(tiny, model):
    results = wfstasr.Recognizer(model=model, lm=tiny / "lm.arpa").decode_all(tiny / "test")
    return wfstasr.score(tiny / "test.txt", results).errors


def test_a_chains_reference_is_among_its_rivals_and_has_the_right_gradient(tiny):
    builder = Builder(tiny / "gmm")
    with aligned(tiny / "train", None, builder, tiny / "unused", 1, False, True) as speech:
        chain = Chain.of(speech, builder.model.units, gaussians_of(builder.model)[1], 3)
        batch = next(Examples(speech, 30, 3, 1.0).epoch(np.random.default_rng(0)))
    random = np.random.default_rng(0)
    shape = batch.times.shape[1], chain.units.pdf_count, BATCH
    scores, direction = random.standard_normal((2, *shape), np.float32)

    def reference(scores):
        return chain.reference(np.exp(scores), batch.numbers, batch.times)

    values, gradient = reference(scores)
    np.testing.assert_allclose(gradient.sum(axis=1), 1, atol=1e-3)
    up, down = (reference(scores + step * direction).values for step in (0.01, -0.01))
    np.testing.assert_allclose(
        (up - down) / 0.02, (gradient * direction).sum(axis=(0, 1)), atol=0.02
    )
    assert (values < chain.criteria.denominator.sums(np.exp(scores))[0]).all()


@pytest.mark.parametrize("criterion", SEQUENCE_CRITERIA)
def test_a_network_is_trained_by_each_criterion(criterion, tiny, cli, tmp_path):
    extra("torch"), extra("onnx"), extra("onnxruntime")
    options = "--tdnn", "--model", tiny / "gmm", "--epochs", 15, "--width", 48, "--jobs", 1
    status, _, lines = cli(
        "train", tiny / "train", "-o", tmp_path / "net", "--criterion", criterion, *options
    )
    model = wfstasr.load_model(tmp_path / "net")
    assert status == 0 and model.frame_seconds == pytest.approx(0.03) and errors(tiny, model) <= 2
    assert any("expected accuracy" in line for line in lines) == (criterion in ("smbr", "mpe"))


def test_two_batches_a_step_give_one_network_on_one_thread_or_two(tiny, tmp_path, monkeypatch):
    extra("torch"), extra("onnx"), extra("onnxruntime")
    monkeypatch.setattr("wfstasr.training.course._BATCHES_FOR_PAIRS", 1)
    for jobs in (1, 2):
        wfstasr.train_tdnn(
            tiny / "train", tiny / "gmm", tmp_path / str(jobs), epochs=2, width=24, jobs=jobs
        )
    assert (tmp_path / "1/network.onnx").read_bytes() == (tmp_path / "2/network.onnx").read_bytes()


def test_boosted_mmi_raises_the_posteriors_of_a_gmm(tiny, cli, tmp_path):
    options = {"criterion": "bmmi", "gaussians": 40, "until": "triphones"}
    training = wfstasr.train(tiny / "train", tiny / "lexicon.txt", tmp_path / "gmm", **options)
    posteriors = [value for name, value in training.likelihoods if name.startswith("bmmi")]
    assert len(posteriors) > 1 and posteriors == sorted(posteriors)
    assert errors(tiny, training.model) <= 1
    assert training.model.defaults.lm_weight > wfstasr.load_model(tiny / "gmm").defaults.lm_weight
    for criterion, more in (("smbr", []), ("ml", ["--tdnn"])):
        arguments = tiny / "train", "--lexicon", tiny / "lexicon.txt", "-o", tmp_path / "bad", *more
        status, _, (message,) = cli("train", *arguments, "--criterion", criterion)
        assert status == 2 and "criterion must be one of" in message

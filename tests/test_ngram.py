"""Training, editing, scoring and sampling, against KenLM, OpenGrm and the definitions."""

import collections
import json
import math
import sys

import numpy as np
import pytest
from conftest import HOME_LM, ROOT, need
from hypothesis import given
from hypothesis import strategies as st

import wfstasr
from wfstasr import ngram
from wfstasr.acoustic.english import english_lm
from wfstasr.language.ngram.text import Corpus
from wfstasr.language.ngram.training import SMOOTHINGS

COOKING, HELD_OUT = ROOT / "lm/cooking.txt", ROOT / "lm/held-out.txt"
texts = st.lists(
    st.lists(st.sampled_from("abcde"), min_size=1, max_size=7).map(" ".join),
    min_size=1,
    max_size=30,
)


@pytest.fixture(scope="module")
def kenlm():
    try:
        import kenlm
    except ImportError:
        need(False, "the extra [kenlm] is not installed")
    return kenlm


def zipf_text(seed, sentences=3000):
    random = np.random.default_rng(seed)
    steps = (random.zipf(1.6, random.integers(1, 12)) for _ in range(sentences))
    return [" ".join(f"w{n}" for n in (step + np.roll(step, 1) // 2) % 300) for step in steps]


def probability(model, *words):
    return 10.0 ** float(model.log_probabilities(model.find(words)[None])[0])


def assert_sums_to_one(model):
    every = np.arange(len(model.words))
    for histories in [np.zeros((1, 0), int), *model.ngrams()[:-1]]:
        histories = histories[:: 1 + len(histories) // 150]
        rows = np.column_stack(
            [histories.repeat(len(every), axis=0), np.tile(every, len(histories))]
        )
        totals = (
            (10.0 ** model.log_probabilities(rows).astype(float))
            .reshape(len(histories), -1)
            .sum(axis=1)
        )
        np.testing.assert_allclose(totals, 1, atol=1e-4)


@given(texts, st.integers(1, 5), st.sampled_from(list(SMOOTHINGS)), st.sampled_from([None, 2]))
def test_every_trained_distribution_sums_to_one(text, order, smoothing, max_words):
    assert_sums_to_one(ngram.train(text, order=order, smoothing=smoothing, max_words=max_words))


@given(texts, texts, st.integers(1, 4), st.sampled_from(list(SMOOTHINGS)))
def test_every_edited_distribution_sums_to_one(text, other, order, smoothing):
    model = ngram.train(text, order=order, smoothing=smoothing)
    assert_sums_to_one(
        ngram.interpolate([model, ngram.train([*other, "f g"], order=2)], [0.3, 0.7])
    )
    if smoothing != "maximum-likelihood":
        assert_sums_to_one(ngram.prune(model, size=len(model.words) + 5))
        assert_sums_to_one(ngram.limit_vocabulary(model, max_words=2))


def test_the_simple_smoothings_follow_their_definitions():
    text, size = ["a b c", "a b b", "a b c", "c a b"], 5  # with </s> and <unk>
    ml, laplace, bell = (
        ngram.train(text, smoothing=s) for s in ("maximum-likelihood", "laplace", "witten-bell")
    )
    assert probability(ml, "a", "b", "c") == pytest.approx(2 / 4)
    assert probability(ml, "a", "b", "a") < 1e-90
    assert probability(laplace, "a", "b", "c") == pytest.approx(3 / (4 + size))
    assert probability(laplace, "a", "b", "a") == pytest.approx(1 / (4 + size))
    assert probability(laplace, "<s>", "a") == pytest.approx(4 / (4 + size))
    assert probability(bell, "a", "b", "c") == pytest.approx(
        (2 + 3 * probability(bell, "b", "c")) / (4 + 3)
    )


def test_kneser_ney_equals_a_direct_reading_of_chen_and_goodman():
    text = zipf_text(0)
    padded = [("<s>", *sentence.split(), "</s>") for sentence in text]
    counts = [
        collections.Counter(s[i : i + n] for s in padded for i in range(len(s) - n + 1))
        for n in (1, 2, 3)
    ]
    for n in (0, 1):
        follows = collections.Counter(longer[1:] for longer in counts[n + 1])
        counts[n] = {
            g: c if g[0] == "<s>" else follows[g] for g, c in counts[n].items() if g != ("<s>",)
        }

    def expected(words):
        if not words:
            return 1 / (len(counts[0]) + 1)
        table = counts[len(words) - 1]
        n = collections.Counter(table.values())
        discount = [0] + [
            k - (k + 1) * n[1] / (n[1] + 2 * n[2]) * n[k + 1] / n[k] for k in (1, 2, 3)
        ]
        rivals = [count for other, count in table.items() if other[:-1] == words[:-1]]
        own = table.get(words, 0) - discount[min(table.get(words, 0), 3)]
        left = sum(discount[min(count, 3)] for count in rivals)
        return (own + left * expected(words[1:])) / sum(rivals) if rivals else expected(words[1:])

    model = ngram.train(text)
    for words in [
        *list(counts[2])[::250],
        ("w1", "w2", "w77"),
        ("<s>", "w1"),
        ("w1", "w1", "<unk>"),
    ]:
        assert probability(model, *words) == pytest.approx(expected(words), rel=1e-4)


def test_kneser_ney_predicts_as_well_as_opengrm(peer, tmp_path):
    (tmp_path / "text").write_text("\n".join(zipf_text(0)) + "\n")
    peer(
        f"cd {tmp_path}; ngramsymbols text > symbols; farcompilestrings --fst_type=compact --symbols=symbols --keep_symbols text | "
        "ngramcount --order=3 | ngrammake --method=kneser_ney --bins=3 | ngramprint --ARPA > theirs"
    )
    ours, theirs = (
        ngram.perplexity(m, zipf_text(1))
        for m in (ngram.train(tmp_path / "text"), tmp_path / "theirs")
    )
    assert ours.perplexity < 1.01 * theirs.perplexity


@pytest.mark.parametrize("order", [2, 3, 5])
def test_sentence_scores_equal_kenlms(kenlm, tmp_path, order):
    model = ngram.train(zipf_text(0), order=order)
    sentences = [*zipf_text(1, 200), "w1 unheard w2 unheard"]
    for variant in (model, ngram.prune(model, threshold=1e-5)):
        variant.write(tmp_path / "lm.arpa")
        theirs = kenlm.Model(str(tmp_path / "lm.arpa"))
        ours = ngram.sentence_scores(tmp_path / "lm.arpa", sentences)
        assert [sentence for sentence, _ in ours] == sentences
        assert [value for _, value in ours] == pytest.approx(
            list(map(theirs.score, sentences)), abs=1e-4
        )


def test_a_kenlm_binary_scores_but_does_not_decode(kenlm, cli):
    binary = ROOT / "tests/data/home.kenlm"  # lm/home.arpa, through KenLM's build_binary
    theirs, ours = (
        json.loads(cli("lm", "perplexity", lm, HELD_OUT, "--format", "json")[1])
        for lm in (binary, HOME_LM)
    )
    assert theirs == pytest.approx(ours, rel=1e-5) and ours["unknown_words"] > 0
    assert dict(ngram.sentence_scores(binary, HELD_OUT)) == pytest.approx(
        dict(ngram.sentence_scores(HOME_LM, HELD_OUT)), abs=1e-4
    )
    with pytest.raises(wfstasr.InputError, match="give the ARPA file"):
        wfstasr.Recognizer(lm=binary)


def test_a_missing_extra_gives_the_command_that_installs_it(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "kenlm", None)
    status, _, messages = cli("lm", "score", ROOT / "tests/data/home.kenlm", HELD_OUT)
    assert status == 2 and "pip install kenlm" in messages[0]


def test_the_english_binary_lm_equals_its_arpa_form(shared):
    binary, text = ngram.read(english_lm()), ngram.read(shared / "lm/en-us.arpa.xz")
    assert repr(binary) == repr(text)
    sentences = (shared / "data/libri-dev/text").read_text().splitlines()
    assert dict(ngram.sentence_scores(binary, sentences)) == pytest.approx(
        dict(ngram.sentence_scores(text, sentences)), abs=1e-3
    )


def test_a_truncated_binary_lm_is_refused(tmp_path):
    (tmp_path / "cut.lm.bin").write_bytes(english_lm().read_bytes()[:3_000_000])
    with pytest.raises(wfstasr.InputError, match=r"cut\.lm\.bin.*damaged"):
        ngram.read(tmp_path / "cut.lm.bin")


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("Hello, World! It’s “fine”... (Really?)", "hello world|it's fine|really"),
        (
            "Dr. Lee's well-known 'plan' costs $1,200.50 at 9:30.",
            "dr lee's well-known plan costs one thousand two hundred dollars fifty at nine thirty",
        ),
        (
            "Get 'em, goin' to the U.S.A. today—the cats' home",
            "get 'em goin' to the u.s.a. today the cats' home",
        ),
        (
            "<s> ÉCOLE  \t<UNK> </s>\r\n\r\nनमस्ते दुनिया। and/or -- so did I. Yes",
            "école <unk>|नमस्ते दुनिया|and or so did i|yes",
        ),
    ],
)
def test_ordinary_text_is_understood(written, meant):
    corpus = Corpus.read([written])
    assert " ".join(corpus.words[t] for t in corpus.items[1:-1]).replace(" </s> ", "|") == meant


def test_interpolation_finds_the_weights_that_made_the_text():
    models = [
        ngram.train([" ".join(f"{name}{n}" for n in range(9))] * 50, order=1) for name in "ab"
    ]
    text = ["a1 a2 a3 a4 b1"] * 20
    weights = ngram.fit_weights(models, text)
    assert weights == pytest.approx([0.8, 0.2], abs=0.01)
    mixture = ngram.interpolate(models, weights)
    assert probability(mixture, "a1") == pytest.approx(
        weights[0] * probability(models[0], "a1"), rel=1e-4
    )


def test_interpolation_mixes_listed_ngrams_exactly_and_joins_letter_cases():
    home, cooking = (
        ngram.read(HOME_LM),
        ngram.train([COOKING.read_text().upper().replace(".", "")], raw=True),
    )
    mixture = ngram.interpolate([home, cooking], [1, 3])
    expected = 0.25 * probability(home, "turn", "on", "the") + 0.75 * probability(
        cooking, "TURN", "ON", "THE"
    )
    assert probability(mixture, "turn", "on", "the") == pytest.approx(expected, rel=1e-4)
    assert "THE" not in mixture.words


def test_pruning_keeps_what_matters():
    model, test = ngram.train(zipf_text(0)), zipf_text(1)
    total = sum(len(level.keys) for level in model.levels)
    pruned = ngram.prune(model, size=total // 5)
    assert 0.98 * total / 5 < sum(len(level.keys) for level in pruned.levels) <= total / 5
    whole, fifth, unigrams = (
        ngram.perplexity(m, test).perplexity
        for m in (model, pruned, ngram.prune(model, threshold=9))
    )
    assert fifth < 1.05 * whole < unigrams


@pytest.mark.parametrize("smoothing", ["kneser-ney", "maximum-likelihood"])
def test_sentences_are_sampled_with_their_probabilities(smoothing):
    model = ngram.train(["a b", "a b a", "b", "a a b"], smoothing=smoothing)
    drawn = collections.Counter(ngram.sample(model, 40_000, seed=1))
    assert list(ngram.sample(model, 5, seed=2)) == list(ngram.sample(model, 5, seed=2))
    for sentence, value in ngram.sentence_scores(model, ["a b", "b", "b a", "a", "a a b", "b b"]):
        assert drawn[sentence] == pytest.approx(
            40_000 * 10**value, abs=4 * math.sqrt(drawn[sentence]) + 1
        )


@pytest.mark.parametrize("name", ["lm.arpa", "lm.arpa.gz", "lm.arpa.xz"])
def test_the_shipped_models_are_what_train_writes(cli, tmp_path, name):
    assert cli("lm", "train", COOKING, "--order", 3, "-o", tmp_path / name)[0] == 0
    assert ngram.sentence_scores(tmp_path / name, HELD_OUT) == ngram.sentence_scores(
        ROOT / "lm/cooking.arpa", HELD_OUT
    )


@pytest.mark.parametrize(
    ("text", "options", "complaint"),
    [("...", [], "no words"), ("a b", ["--order", 0], "order must")],
)
def test_training_refuses_what_cannot_work(cli, tmp_path, text, options, complaint):
    (tmp_path / "text").write_text(text)
    status, _, messages = cli("lm", "train", tmp_path / "text", *options, "-o", tmp_path / "out")
    assert status == 2 and complaint in messages[0] and not (tmp_path / "out").exists()

"""Every kind of G answers questions about words, as KenLM or a list of its sentences would."""

import itertools
import math

import numpy as np
import pytest
from conftest import HOME_LM, ROOT, extra
from toys import arpa_text, random_ngrams

import wfstasr


def sentences_of(words, longest):
    return [s for n in range(longest + 1) for s in itertools.product(words, repeat=n)]


def kenlms_costs(model, words):
    return [-math.log(10) * score for score, *_ in model.full_scores(" ".join(words))]


@pytest.mark.parametrize("order", [2, 3, 4])
def test_ngrams_against_kenlm(tmp_path, order):
    random = np.random.default_rng(order)
    corpus = [" ".join(random.choice([*"abc"], random.integers(1, 6))) for _ in range(12)]
    wfstasr.ngram.train(corpus, order=order).write(tmp_path / "lm.arpa")
    ours = wfstasr.word_model(lm=tmp_path / "lm.arpa")
    theirs = extra("kenlm").Model(str(tmp_path / "lm.arpa"))
    for words in sentences_of("abc", 4):
        assert ours.costs(words) == pytest.approx(kenlms_costs(theirs, words), abs=1e-3)
    assert ours.costs(["A", "b"]) == ours.costs(["a", "B"])
    assert set("abc") <= set(ours.next_words(ours.start) or "abc")


@pytest.mark.parametrize("seed", range(4))
def test_ngrams_back_off_only_where_they_must(tmp_path, seed):
    table = random_ngrams(np.random.default_rng(seed), [*"abc"], order=1 + seed)
    (tmp_path / "lm.arpa").write_text(arpa_text(table))
    model = wfstasr.word_model(lm=tmp_path / "lm.arpa")

    def log10(ngram):
        if ngram in table:
            return table[ngram][0]
        return table.get(ngram[:-1], (0, 0))[1] + log10(ngram[1:])

    for words in sentences_of("abc", 3):
        padded = ("<s>", *words, "</s>")
        total = sum(log10(padded[max(0, n - seed) : n + 1]) for n in range(1, len(padded)))
        assert sum(model.costs(words)) == pytest.approx(-math.log(10) * total, abs=1e-3)
    assert model.step(model.start, "zebra")[0] == math.inf


def test_a_kenlm_binary_answers_as_its_arpa_file_does():
    extra("kenlm")
    binary = wfstasr.word_model(lm=ROOT / "tests/data/home.kenlm")
    arpa = wfstasr.word_model(lm=HOME_LM)
    for text in ["turn on the light", "Kitchen the TURN", "", "turn zebra on"]:
        assert binary.costs(text.split()) == pytest.approx(arpa.costs(text.split()), abs=1e-3)
    with pytest.raises(wfstasr.InputError, match="give the ARPA file"):
        wfstasr.word_model(lm=ROOT / "tests/data/home.kenlm", grammar=["yes"])


def test_an_ambiguous_grammar_against_its_parser():
    grammar = wfstasr.Grammar.of(
        "#JSGF V1.0; grammar g; public <s> = /3/ a [b] <t> | /1/ a b+ | /2/ c; <t> = b | c a;"
    )
    model = wfstasr.word_model(grammar=grammar)
    parses = {words: grammar.parse(list(words)) for words in sentences_of("abc", 5)}
    allowed = {words for words, parse in parses.items() if parse}
    assert len(allowed) == 7
    for words, parse in parses.items():
        assert sum(model.costs(words)) == pytest.approx(parse.cost if parse else math.inf, abs=1e-4)
    for start in {words[:n] for words in allowed for n in range(4)}:
        state = model.start
        for word in start:
            state = model.step(state, word)[1]
        longer = [words for words in allowed if words[: len(start)] == start and words != start]
        assert model.next_words(state) == sorted({words[len(start)] for words in longer})


def test_a_slot_costs_what_its_word_does_and_then_its_phrase():
    lm = wfstasr.ngram.train(["call $contact now", "call home", "stop now"], order=2, raw=True)
    rules = "#JSGF V1.0; grammar g; public <contact> = /3/ ann lee | /1/ bob;"
    plain, filled = wfstasr.word_model(lm=lm), wfstasr.word_model(lm=lm, grammar=rules)
    frame = sum(plain.costs(["call", "$contact", "now"]))
    for name, chance in (("ann lee", 0.75), ("bob", 0.25)):
        cost = sum(filled.costs(f"call {name} now".split()))
        assert cost == pytest.approx(frame - math.log(chance), abs=1e-3)
    assert sum(filled.costs(["call", "ann", "now"])) == math.inf
    assert sum(filled.costs(["call", "home"])) == pytest.approx(sum(plain.costs(["call", "home"])))


def test_hotwords_against_counting():
    hotwords = {"a b": 2.0, "c": 0.5, "a a c": 1.5}
    model = wfstasr.word_model(hotwords=hotwords)
    for words in sentences_of("abcx", 4):
        text = f" {' '.join(words)} "
        if " a a c " not in text:
            expected = 4 * text.count("a b") + 0.5 * text.count("c")
            assert sum(model.costs(words)) == pytest.approx(-expected)
    assert sum(model.costs([*"aaac"])) <= -4.5
    assert model.next_words(model.start) is None


@pytest.mark.parametrize("arguments", [{}, {"hotwords": ["a"], "grammar": ["a"]}])
def test_arguments_that_make_no_model_are_refused(arguments):
    with pytest.raises(wfstasr.InputError, match="give"):
        wfstasr.word_model(**arguments)

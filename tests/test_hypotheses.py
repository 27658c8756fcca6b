"""The beam over hypotheses, on models that follow a script."""

import itertools
import math
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scripted import RATE, heard, scripted_model, sound

import wfstasr

ORDER = [" A", " Tw", "elve", "-", "ounce", ",", "", {" latte": 0.3, " lot": 0.7}, "."]
MENU = "#JSGF V1.0; grammar g; public <order> = a (twelve ounce | large) {size} (latte | mocha);"


def test_without_g_the_text_is_the_models_own():
    result = heard(ORDER)
    assert result.text == "A Twelve-ounce, lot."
    assert [(word.start, word.end) for word in result.words] == [(0, 0.2), (0.2, 1), (1.4, 1.6)]
    assert result.words[2].confidence < result.words[0].confidence
    assert result.acoustic_cost == pytest.approx(-math.log(0.7))


def test_a_grammar_gives_its_own_words():
    result = heard(ORDER, grammar=MENU)
    assert (result.text, result.slots) == ("a twelve ounce latte", {"size": "twelve ounce"})
    assert [round(word.start, 1) for word in result.words] == [0, 0.2, 0.8, 1.4]


@pytest.mark.parametrize(
    ("slots", "sentence", "language"),
    [
        ([" A", " 1", "2", "-", "ounce", " latte"], "a twelve ounce latte", "en"),
        ([" Set", " twenty", "-one", "!"], "set 21", "en"),
        ([" Au", " ", "2", "1", " Ét", "age"], "au vingt et un etage", "fr"),
        ([" 开", b"\xe7\x81", b"\xaf", "。"], "开灯", "zh"),
        ([" Hello", " all"], "hello all", "en"),
    ],
)
def test_written_and_spoken_forms_meet(slots, sentence, language):
    assert heard(slots, [language], grammar=[sentence, "stop"]).text == sentence


@pytest.mark.parametrize("threshold", [0.5, 0])
def test_other_speech_is_never_given_as_other_words(threshold):
    result = heard([" Hi", " there"], grammar=MENU, threshold=threshold)
    assert (result.accepted, result.words) == (False, [])


def test_an_lm_and_hotwords_choose_but_leave_the_writing():
    lm = wfstasr.ngram.train(["a twelve ounce latte"] * 9 + ["a lot"], order=2)
    assert heard(ORDER, lm=lm, lm_weight=1).text == "A Twelve-ounce, latte."
    assert heard(ORDER, hotwords=["Latte"]).text == "A Twelve-ounce, latte."
    assert heard([" Zep", "pelin", "!"], lm=lm).text == "Zeppelin!"
    assert heard(ORDER, rescore=lm, lm_weight=1).text == "a twelve ounce latte"


def test_nbest_and_reranking():
    assert [each.text[-6:] for each in heard(ORDER, nbest=2).nbest] == [", lot.", "latte."]
    assert heard(ORDER, rescore=lambda text: 99 * ("lot" in text)).text.endswith("latte.")


@given(seed=st.integers(0, 10**6))
@mock.patch("wfstasr.search.hypotheses._PASSING_COST", 0)
@mock.patch("wfstasr.search.breaks._SHORTEST_PAUSE", math.inf)
def test_a_wide_beam_finds_the_likeliest_sentence_of_a_grammar(seed):
    random, pieces = np.random.default_rng(seed), ["", " 1", "2", " 2", "1"]
    slots = [dict(zip(pieces, random.dirichlet(np.ones(5)))) for _ in range(4)]
    chances = dict.fromkeys(["1 2", "12", "2 1 1", "21 2", "11"], 0.0)  # in numbers, spaces count
    for choice in itertools.product(pieces, repeat=len(slots)):
        if (text := "".join(choice).strip()) in chances:
            chances[text] += math.prod(slot[piece] for slot, piece in zip(slots, choice))
    result = heard(slots, ["xx"], grammar=list(chances), max_active=2000, beam=250, threshold=0)
    assert result.acoustic_cost == pytest.approx(-math.log(max(chances.values())), abs=1e-3)


def test_a_stream_encodes_each_utterance_once():
    model = scripted_model([" Stop", "."])
    audio = np.concatenate([np.zeros(RATE), sound(3), np.zeros(3 * RATE), sound(2)])
    with wfstasr.Recognizer(model=model, grammar=["stop"]).stream(RATE) as stream:
        results = [r for chunk in np.array_split(audio, 90) for r in stream.feed(chunk)]
        assert [result.text for result in results] == ["stop"]
        assert [result.text for result in stream.finish()] == ["stop"]
    assert model.scorer.windows == pytest.approx([4, 2.5], abs=0.15)


def test_a_recording_longer_than_a_window_is_one_sentence():
    model = scripted_model([" Go", "."])
    asr = wfstasr.Recognizer(model=model, grammar=["go", "go go"])
    assert asr.decode(sound(45), sample_rate=RATE).text == "go go"
    assert len(model.scorer.windows) == 2 and max(model.scorer.windows) <= 30


def test_alignment():
    aligner, audio = wfstasr.Aligner(model=scripted_model(ORDER)), sound(1.8)
    result = aligner.align(audio, "A twelve-ounce latte.", sample_rate=RATE)
    assert [(word.word, word.start) for word in result.words][1:] == [
        ("twelve-ounce", 0.2),
        ("latte", 1.4),
    ]
    with pytest.raises(wfstasr.InputError, match="does not fit"):
        aligner.align(audio, "good morning", sample_rate=RATE)


def test_an_lm_does_not_drop_a_word_that_the_model_is_sure_of():
    lm = wfstasr.ngram.train(["say it", "say"], raw=True)
    slots = [" say", {" pneumonoultramicroscopic": 0.99, "": 0.01}]
    assert heard(slots, lm=lm).text == "say pneumonoultramicroscopic"


def test_a_grammar_that_has_the_models_own_text_takes_no_more_calls_of_the_network():
    model = scripted_model([" go", {" on": 0.9999, " up": 0.0001}, " now"])
    asr = wfstasr.Recognizer(model=model, grammar=["go on now", "go up now"])
    assert asr.decode(sound(0.6), sample_rate=RATE).text == "go on now"
    assert model.predictor.calls == [1, 1, 1]


def test_numerals_that_lead_nowhere_do_not_crowd_out_a_grammars_sentence():
    numerals = {f" {number}": 0.04 for number in range(20, 44)}
    result = heard([numerals | {" brew": 0.01}, " tea"], grammar=["brew tea"], threshold=0)
    assert result.text == "brew tea"

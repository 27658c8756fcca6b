"""Alignment, and explanations that rest on it."""

import json
import shutil

import pytest
from conftest import HOME_LM, KITCHEN, KITCHEN_TEXT

import wfstasr


@pytest.fixture(scope="module")
def aligner():
    return wfstasr.Aligner()


def test_aligning_what_was_decoded_gives_the_same_times(aligner):
    aligned, decoded = (
        aligner.align(KITCHEN, KITCHEN_TEXT),
        wfstasr.Recognizer(lm=HOME_LM).decode(KITCHEN),
    )
    assert aligned.phones == decoded.phones
    for spans in (aligned.phones, aligned.states):
        assert [0, *(span.end for span in spans)] == [
            *(span.start for span in spans),
            aligned.duration,
        ]
    assert [p.name for p in aligned.phones if p.start < aligned.words[0].end] == [
        "SIL",
        "T",
        "ER",
        "N",
    ]


def test_typed_text_and_unknown_words_align(aligner):
    result = aligner.align(KITCHEN, "Turn on the light, in the kitchin.")
    assert result.text == "Turn on the light in the kitchin" and result.words[-1].phones.startswith(
        "K IH CH"
    )


@pytest.mark.parametrize("text", ["please bring us several umbrellas", "turn", ""])
def test_a_transcript_that_does_not_fit_is_reported(aligner, text):
    with pytest.raises(wfstasr.InputError, match="does not fit"):
        aligner.align(KITCHEN, text)


def test_too_many_words_are_refused_only_if_all_must_have_times(aligner):
    assert aligner.align(KITCHEN, f"{KITCHEN_TEXT} " * 20).text == KITCHEN_TEXT
    with pytest.raises(wfstasr.InputError, match="does not fit"):
        aligner.align(KITCHEN, f"{KITCHEN_TEXT} " * 20, force=True)


def test_one_bad_transcript_does_not_lose_the_batch(cli, tmp_path):
    for name, text in (
        ("a", "please bring us several umbrellas"),
        ("b", None),
        ("c", f"\ufeff{KITCHEN_TEXT}\r\n"),
    ):
        shutil.copy(KITCHEN, tmp_path / f"{name}.wav")
        text and (tmp_path / f"{name}.txt").write_text(text)
    status, out, errors = cli("align", tmp_path, "--format", "json", "-q")
    assert status == 2 and json.loads(out)["text"] == KITCHEN_TEXT and json.loads(out)["states"]
    assert "a: the transcript does not fit" in errors[0] and "b: it has no transcript" in errors[1]


@pytest.mark.parametrize(
    ("options", "said", "cause", "part"),
    [
        ({"lm": HOME_LM}, "Turn on the light in the kitchen.", "none", "what was said"),
        ({"lm": HOME_LM}, "turn on the zorblat", "lexicon", "'zorblat'"),
        ({"lm": HOME_LM}, "turn on the elephant", "vocabulary", "'elephant'"),
        ({"lm": HOME_LM}, "turn off the light in the kitchen", "model", "in acoustics"),
        ({"lm": HOME_LM}, f"{KITCHEN_TEXT} " * 20, "audio", "more words than"),
        (
            {"grammar": "lights"},
            "turn on the light near the kitchen",
            "grammar",
            "after 'turn on the light' it has 'near'",
        ),
        ({"grammar": "lights"}, "turn on the", "grammar", "it ends"),
        ({"grammar": "lights"}, "turn off the light in the kitchen", "model", "in acoustics"),
        ({"grammar": "lights", "threshold": 1}, KITCHEN_TEXT, "rejection", "threshold=1"),
    ],
)
def test_explain_tells_causes_apart(options, said, cause, part):
    explanation = wfstasr.explain(wfstasr.Recognizer(**options), KITCHEN, said)
    assert explanation.cause == cause and part in str(explanation)


def test_the_beam_that_explain_names_mends_the_search_error():
    asr = wfstasr.Recognizer(lm=HOME_LM, beam=0.5, min_active=0)
    explanation = wfstasr.explain(asr, KITCHEN, KITCHEN_TEXT)
    assert explanation.cause == "search" and asr.decode(KITCHEN).text != KITCHEN_TEXT
    asr.options = explanation.options
    assert asr.decode(KITCHEN).text == KITCHEN_TEXT


def test_the_costs_that_explain_shows_are_the_searchs():
    asr = wfstasr.Recognizer(lm=HOME_LM)
    costs = wfstasr.explain(asr, KITCHEN, "turn off the light in the kitchen").costs
    assert (
        costs["said"].total
        > costs["best"].total
        == pytest.approx(asr.decode(KITCHEN).cost, abs=0.05)
    )

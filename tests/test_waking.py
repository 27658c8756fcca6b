"""Streams that sleep until a wake phrase is said."""

import json

import numpy as np
import pytest
import soundfile
from conftest import HOME_LM, KITCHEN
from scripted import scripted_model, sound
from spelling import LETTERS, said
from test_conformance import CASES

import wfstasr

WAKE = "hey computer"
COMMANDS = ["open the door", "play some music", "turn off the computer"]


def heard(asr, source, pieces=1, **arguments):
    """A stream's results, and the phrases that woke it."""
    results, wakings = [], []
    with asr.stream(**arguments) as stream:
        for chunk in np.array_split(source, pieces):
            results += stream.feed(chunk)
            wakings += stream.wakings
        return results + stream.finish(), wakings + stream.wakings


def script(*parts):
    """Scores of a CTC model for some texts, with a pause for each number of seconds."""
    return np.concatenate(
        [said(f"{p} ", gap=2) if isinstance(p, str) else said("", round(50 * p)) for p in parts]
    )


@pytest.fixture(scope="module", params=["grammar", "dictation"])
def asr(request):
    grammar = COMMANDS if request.param == "grammar" else None
    return wfstasr.Recognizer(model=wfstasr.ctc_model(LETTERS), grammar=grammar)


@pytest.mark.parametrize(
    ("parts", "expected", "times_woken"),
    [
        (["open the door", 2], [], 0),
        ([f"{WAKE} open the door"], ["open the door"], 1),
        ([WAKE], [], 1),
        ([WAKE, 4.5, "open the door", 2], ["open the door"], 1),
        ([WAKE, 5.5, "open the door", 2], [], 1),
        ([f"{WAKE} open the door", 2, "play some music", 2], ["open the door"], 1),
        ([f"play some music {WAKE} open the door", 2], ["open the door"], 1),
        (["so it goes " * 21 + f"{WAKE} open the door", 2], ["open the door"], 1),
        ([f"{WAKE} open the door", 2, f"{WAKE} play some music"], COMMANDS[:2], 2),
        ([WAKE, 2, f"{WAKE} open the door", 2], ["open the door"], 2),
        ([WAKE, 3, WAKE, 4, "open the door", 2], ["open the door"], 2),
        (["the computer", 0.2, "open the door", 2], [], 0),
        (["hey there computer open the door", 2], [], 0),
        ([40, WAKE, 1, "open the door", 40], ["open the door"], 1),
    ],
)
def test_only_what_follows_the_phrase_is_given(asr, parts, expected, times_woken):
    scores = script(*parts)
    results, wakings = whole = heard(asr, scores, scores=True, wake=WAKE)
    assert [result.text.lower() for result in results if result.accepted] == expected
    assert [waking.word for waking in wakings] == [WAKE] * times_woken
    for pieces in (7, len(scores)):
        chunked = heard(asr, scores, pieces, scores=True, wake=WAKE)
        assert ([r.words for r in chunked[0]], chunked[1]) == ([r.words for r in whole[0]], wakings)


def test_the_phrase_may_be_part_of_a_command(asr):
    scores = script("computer turn off the computer", 2)
    (result,), wakings = heard(asr, scores, scores=True, wake="Computer!")
    assert result.text.lower() == "turn off the computer" and len(wakings) == 1


def test_a_phrase_may_be_long(asr):
    phrase = "oh mighty and wise computer of this house and all of its many rooms please hear me"
    (result,), _ = heard(asr, script(13, f"{phrase} open the door"), scores=True, wake=phrase)
    assert result.text.lower() == "open the door"


def test_times_are_those_of_the_stream(asr):
    scores = script(20, "okay house", 1, "open the door", 2)
    (result,), (waking,) = heard(asr, scores, scores=True, wake=[WAKE, "okay house"])
    assert (waking.word, waking.start) == ("okay house", pytest.approx(20, abs=0.2))
    assert result.words[0].start == pytest.approx(21.7, abs=0.2)


def test_a_sleeping_stream_shows_nothing_and_can_be_woken(asr):
    stream = asr.stream(scores=True, wake=WAKE, wake_seconds=2)
    assert stream.feed(script("open the door")) == stream.partial == stream.stable == []
    assert not stream.awake and stream.seconds == pytest.approx(0.88)
    stream.feed(script(WAKE, 0.5, "play some"))
    assert stream.awake and len(stream.wakings) == 1 and stream.partial[0].word.lower() == "play"
    assert len(stream.feed(script("music", 2))) == 1
    assert not stream.awake and not stream.wakings
    stream.wake()
    assert [r.text.lower() for r in stream.feed(script(1, "open the door", 2))] == ["open the door"]
    stream.wake()
    assert stream.feed(script(2.5, "open the door", 2)) == [] and not stream.awake


def test_a_change_of_grammar_while_asleep_applies():
    asr = wfstasr.Recognizer(model=wfstasr.ctc_model(LETTERS), grammar=COMMANDS, fallback=True)
    stream = asr.stream(scores=True, wake=WAKE)
    (result,) = stream.feed(script(f"{WAKE} fix my sink", 2, "so it"))
    assert (result.text.lower(), result.dictated) == ("fix my sink", True)
    asr.use(grammar=["fix my sink"])
    (result,) = stream.feed(script(f"{WAKE} fix my sink", 2))
    assert result.accepted


@pytest.mark.parametrize("family", [name for name in CASES if name != "Whisper"])
def test_every_family_wakes(family, tmp_path):
    case = CASES[family](tmp_path)
    words = case.text.split()
    phrase, rest = " ".join(words[: len(words) // 2]), " ".join(words[len(words) // 2 :])
    if family in ("Sphinx GMM", "combination"):
        phrase, rest = "turn on the light", "in the kitchen"
    for source in ({"grammar": [rest, case.wrong]}, {"lm": case.lm(rest)}):
        asr = case.recognizer(**source)
        for pieces in (1, 23):
            results, wakings = heard(asr, case.source, pieces, **case.given_as, wake=phrase)
            assert ([r.text for r in results], [w.word for w in wakings]) == ([rest], [phrase])
    assert heard(asr, case.source, **case.given_as, wake=case.wrong) == ([], [])


def test_the_end_of_a_word_after_the_phrase_is_no_utterance():
    """The recording's last word goes on a little after the phrase."""
    samples, rate = soundfile.read(KITCHEN)
    asr = wfstasr.Recognizer(grammar="yesno", fallback=HOME_LM, add_words={"kitch": "K IH CH AH"})
    stream = asr.stream(rate, wake="light in the kitch", wake_threshold=0)
    assert stream.feed(np.pad(samples, (0, 3 * rate))) == []
    assert stream.awake


def test_a_model_that_writes_text_hears_a_command_after_a_pause(monkeypatch):
    """The model writes the phrase for a loud sound, and the command for a soft one."""
    model = scripted_model([" hey", " computer", " open", " the", " door"])
    table, begin = model.scorer.table, model.scorer.begin

    def by_loudness(samples):
        model.scorer.table = table[:2] if samples.max() > 0.2 else table[2:]
        return begin(samples)

    monkeypatch.setattr(model.scorer, "begin", by_loudness)
    parts = [0.2 * sound(0.6), sound(0.25), 0.2 * sound(0.6), 0.2 * sound(0.6)]
    samples = np.concatenate([np.pad(part, 16000) for part in parts])
    (result,), _ = heard(wfstasr.Recognizer(model=model), samples, 9, sample_rate=16000, wake=WAKE)
    assert result.text == "open the door" and 5 < result.words[0].start < 6
    assert len(model.scorer.windows) == 4


@pytest.mark.parametrize(
    ("slots", "phrase", "confidences"),
    [
        ([" Hey,", " Com", "puter."], WAKE, [1]),
        ([" Wakeup", " 21"], "wake up twenty one", [1]),
        ([{" Hay": 0.8, " Hey": 0.1}, " computer"], WAKE, [pytest.approx(8 ** (-1 / 8), abs=0.01)]),
        ([{" The": 0.998, " Hey": 0.002}, " computer"], WAKE, []),
    ],
)
def test_a_model_that_writes_text_may_write_the_phrase_in_its_own_way(slots, phrase, confidences):
    asr = wfstasr.Recognizer(model=scripted_model(slots))
    _, wakings = heard(asr, sound(0.2 * len(slots)), sample_rate=16000, wake=phrase)
    assert [(w.word, w.confidence) for w in wakings] == [(phrase, each) for each in confidences]


def test_a_sleeping_encoder_hears_speech_once_and_silence_never():
    model = scripted_model([" open", " the", " door"])
    samples = np.pad(sound(0.6), 20 * 16000)
    assert heard(wfstasr.Recognizer(model=model), samples, sample_rate=16000, wake=WAKE) == ([], [])
    assert len(model.scorer.windows) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"wake": " ?"}, "at least one word"),
        ({"wake": []}, "at least one word"),
        ({"wake": WAKE, "wake_threshold": 50}, "wake_threshold.* from 0 to 1"),
        ({"wake": WAKE, "wake_seconds": 0}, "wake_seconds.* above 0"),
        ({"wake_seconds": 3}, "needs a phrase"),
    ],
)
def test_bad_options_are_refused(asr, arguments, message):
    with pytest.raises(wfstasr.InputError, match=message):
        asr.stream(scores=True, **arguments)


def test_listen(cli, tmp_path, monkeypatch):
    (tmp_path / "raw").write_bytes(soundfile.read(KITCHEN, dtype="int16")[0].tobytes())

    def listen(*options):
        with (tmp_path / "raw").open() as samples:
            monkeypatch.setattr("sys.stdin", samples)
            return cli("listen", "-", "--lm", HOME_LM, *options)[1]

    assert listen("--wake", "hey Zorblax", "--partial") == ""
    lines = listen("--wake", "hey Zorblax", "--wake", "turn on the light", "--format", "json")
    waking, result = map(json.loads, lines.splitlines())
    assert (waking["wake"], result["text"]) == ("turn on the light", "in the kitchen")

"""Transcripts that differ from their audio, and the subtitles and utterances made of them."""

import gzip
import json
import re

import numpy as np
import pytest
import soundfile
from conftest import KITCHEN, KITCHEN_TEXT
from hypothesis import given
from hypothesis import strategies as st

import wfstasr
from wfstasr._core.words import plain_words
from wfstasr.formats.scripts import read_script
from wfstasr.language.script import tokens_of
from wfstasr.results.matching import Matching

SPEECH, RATE = soundfile.read(KITCHEN)
SAID = "Turn on the light, in the kitchen!"
UNREAD = "Several purple umbrellas were brought from Madagascar."


@pytest.fixture(scope="module")
def aligner():
    return wfstasr.Aligner()


def spoken(count, before=()):
    return np.concatenate([*before, *[np.append(SPEECH, np.zeros(RATE))] * count])


def words(text, seconds=0.3):
    """Words in a row, where _ is other speech and / a pause."""
    items = enumerate(text.split())
    return [
        wfstasr.Word(w.strip("_"), n * seconds, (n + 1) * seconds, 0, None, "")
        for n, w in items
        if w != "/"
    ]


@pytest.mark.parametrize("count", [2, 20])
def test_an_unread_sentence_is_listed_and_gets_no_times(aligner, count):
    faithful = aligner.align(spoken(count), " ".join([SAID] * count), sample_rate=RATE)
    assert not faithful.mismatches and not faithful.warning
    result = aligner.align(
        spoken(count), " ".join([SAID, UNREAD, *[SAID] * (count - 1)]), sample_rate=RATE
    )
    assert [(each.kind, each.text) for each in result.mismatches] == [("unspoken", UNREAD)]
    assert [w.start for w in result.words] == pytest.approx(
        [w.start for w in faithful.words], abs=0.1
    )
    assert all(0 < word.confidence <= 1 for word in result.words + faithful.words)
    assert result.as_format("srt").count(SAID) == count and "purple" not in result.as_format("srt")


def test_other_speech_and_a_changed_word_are_listed(aligner):
    text = f"{SAID} {SAID.replace('light', 'dishwasher')}"
    result = aligner.align(
        spoken(2, [np.tile(SPEECH[::-1], 2), np.zeros(RATE)]), text, sample_rate=RATE
    )
    other, changed = result.mismatches
    assert (
        other.kind == "untranscribed" and other.start < 1 and 4 < other.end < result.words[0].start
    )
    assert (changed.kind, changed.text) == ("replaced", "dishwasher,") and len(result.words) == 13
    assert "Turn on the dishwasher, in the kitchen!" in result.as_format("vtt")


@pytest.mark.parametrize("count", [1, 20])
def test_another_recordings_transcript_is_refused(aligner, count):
    with pytest.raises(wfstasr.InputError, match="does not fit"):
        aligner.align(spoken(count), f"{UNREAD} It rained on the roof. " * count, sample_rate=RATE)


def test_an_unread_sentence_that_begins_like_the_next_is_found_whole():
    text = "One two three four five. The cat sat on a mat. The dog ran far away today."
    matching = Matching(
        tokens_of(text), words("one two three four five / the dog ran far away today")
    )
    assert [each.text for each in matching.mismatches()] == ["The cat sat on a mat."]


def test_a_text_models_own_spellings_match():
    heard = words("he paid twenty one dollars to Mr. Smyth today")
    matching = Matching(tokens_of("He paid $21 to mister Smith today."), heard, "en")
    assert not matching.mismatches() and matching.words()[2].end == heard[4].end


@given(
    st.lists(st.sampled_from(["a", "b.", "C", "d", "e,"]), max_size=30),
    st.lists(st.sampled_from("abcde_/"), max_size=30),
    st.sampled_from([None, "en"]),
)
def test_every_word_is_either_timed_or_listed(text, heard, language):
    tokens = tokens_of(" ".join(text))
    matching = Matching(tokens, words(" ".join(heard)), language)
    listed = sum(len(each.text.split()) for each in matching.mismatches())
    assert listed + len(matching.words()) == len(tokens) >= len(matching.captions())
    for before, after in zip(matching.pairs, matching.pairs[1:]):
        assert before.token < after.token and before.end <= after.first


@given(st.text("ab I'\"“”.,!?—-()\n 1$", max_size=40))
def test_tokens_keep_all_of_the_text(text):
    tokens = tokens_of(text)
    assert [token.word for token in tokens] == plain_words(text)
    assert not tokens or "".join(token.written for token in tokens).replace(" ", "") == "".join(
        text.split()
    )


def test_drifting_subtitles_are_retimed_and_keep_their_cues(cli, tmp_path):
    cues = "1\r\n00:00:09,000 --> 00:00:10,000\r\n<i>Turn on</i>\r\nthe light\r\n\r\n2\r\n00:00:11,000 --> 00:00:12,000\r\nin the kitchen.\r\n"
    (tmp_path / "a.srt.gz").write_bytes(gzip.compress(cues.encode("utf-8-sig")))
    for option in ("--transcript", "--text"):
        status, out, _ = cli("align", KITCHEN, option, tmp_path / "a.srt.gz", "--format", "srt")
        assert status == 0 and re.fullmatch(
            r"1\n00:00:00,1.*\nTurn on the light\n\n2\n00:00:01.*\nin the kitchen.\n\n", out
        )


@pytest.mark.parametrize(
    ("format", "encoding"), [("textgrid", "utf-8"), ("textgrid", "utf-16"), ("vtt", "utf-8")]
)
def test_our_own_outputs_are_transcripts(aligner, cli, tmp_path, format, encoding):
    soundfile.write(tmp_path / "a.wav", SPEECH, RATE)
    path = tmp_path / f"a.{format.replace('textgrid', 'TextGrid')}"
    path.write_text(aligner.align(KITCHEN, KITCHEN_TEXT).as_format(format), encoding)
    assert read_script(path).split() == KITCHEN_TEXT.split()
    assert (
        json.loads(cli("align", tmp_path / "a.wav", "--format", "json")[1])["text"] == KITCHEN_TEXT
    )
    path.write_text("rubbish")
    assert f"{path}:1: " in cli("align", tmp_path / "a.wav")[2][0]


def test_cut_keeps_the_utterances_that_match(aligner, cli, tmp_path):
    soundfile.write(tmp_path / "book.wav", spoken(4), RATE)
    (tmp_path / "book.txt").write_text(
        f"{SAID} {UNREAD} {SAID.replace('light', 'dishwasher')} {SAID} {SAID}"
    )
    status, out, _ = cli("cut", tmp_path / "book.wav", "-o", tmp_path / "data")
    assert status == 0 and out.startswith("3 utterances")
    results = list(aligner.align_all(tmp_path / "data"))
    assert [result.text.lower() for result in results] == [KITCHEN_TEXT] * 3
    assert "not an empty folder" in cli("cut", tmp_path / "book.wav", "-o", tmp_path / "data")[2][0]


def cues(text, seconds=0.3):
    timed = words(text, seconds)
    blocks = (
        wfstasr.Result("", timed, duration=timed[-1].end + 5).as_format("srt").strip().split("\n\n")
    )
    return [block.split("\n")[1:] for block in blocks]


def test_cues_break_at_sentences_and_clauses():
    text = "Mr. Brown came home very late that night. When he had at last opened the door of the old house, the dog that he had left behind ran out into the street."
    assert [" ".join(cue[1:]) for cue in cues(text)] == re.split(r"(?<=t\.|e,) ", text)
    assert all(len(line) <= 42 for cue in cues(text) for line in cue[1:])


def test_a_cue_stays_until_it_can_be_read_and_is_not_shouted():
    assert cues("I'M SURE THAT I CAN HEAR EVERYTHING", 0.1) == [
        ["00:00:00,000 --> 00:00:02,118", "I'm sure that I can hear everything"]
    ]
    assert cues("BBC NEWS.")[0][1] == "BBC NEWS."


def test_subtitles_are_retimed_from_python_too(aligner, tmp_path):
    cues = ["Turn on the light", "in the kitchen."]
    blocks = (f"1\n00:00:09,000 --> 00:00:10,000\n{cue}\n\n" for cue in cues)
    (tmp_path / "a.srt").write_text("".join(blocks))
    result = aligner.align(KITCHEN, wfstasr.read_script(tmp_path / "a.srt"))
    assert result.as_format("srt").split("\n")[2::4] == cues

"""Marks such as `[noise]` and `!SIL` in the transcripts for alignment and training."""

import runpy

import pytest
from conftest import KITCHEN, KITCHEN_TEXT, ROOT
from spelling import LETTERS, said

import wfstasr

MARKED = f"!SIL {KITCHEN_TEXT} [noise]."


@pytest.mark.parametrize("name", ["english", "kaldi_tri"])
def test_marks_take_the_pauses_and_leave_the_words_their_times(request, name):
    aligner = wfstasr.Aligner(model=request.getfixturevalue(name))
    first, *words, last = aligner.align(KITCHEN, MARKED).words
    assert (first.word, first.phones, last.word) == ("!SIL", "SIL", "[noise]")
    assert len(last.phones.split()) == 1
    plain = aligner.align(KITCHEN, KITCHEN_TEXT).words
    assert [w.start for w in words] == pytest.approx([w.start for w in plain], abs=0.03)


def test_a_mark_in_a_file_is_heard_as_the_lexicon_has_it(cli, tmp_path):
    (tmp_path / "text").write_text("kitchen turn on the [beep] in the kitchen <Laughter>")
    (tmp_path / "mine").write_text("[beep] L AY T")
    lexicons = "--lexicon", tmp_path / "mine", "--lexicon", "default"
    status, output, _ = cli("align", KITCHEN, "--text", tmp_path / "text", *lexicons)
    durations = {line.split()[4]: float(line.split()[3]) for line in output.splitlines()}
    assert status == 0 and durations["[beep]"] > 0.2 and "<Laughter>" in durations


@pytest.mark.parametrize("mark", ["<unk>", "<UNK>"])
def test_an_unknown_word_is_a_mark_like_any_other(english, mark):
    text = f"{mark} {KITCHEN_TEXT}"
    assert wfstasr.Aligner(model=english).align(KITCHEN, text).text == text


def test_a_ctc_model_gives_marks_no_letters():
    aligner, scores = wfstasr.Aligner(model=wfstasr.ctc_model(LETTERS)), said("a big hall")
    assert aligner.align(scores, "!SIL a [noise] big hall", scores=True).text == "a big hall"


def test_training_hears_silence_and_noise_for_marks(tmp_path):
    runpy.run_path(ROOT / "examples/train_tiny.py")["write_data"](tmp_path)
    for path in (tmp_path / "train").rglob("*.txt"):
        path.write_text(f"!SIL {path.read_text()} [noise]")
    wfstasr.train(tmp_path / "train", tmp_path / "lexicon.txt", tmp_path / "model")
    lexicon = wfstasr.Lexicon.read(wfstasr.load_model(tmp_path / "model").lexicon_path)
    assert [lexicon.lookup(mark)[0][0] for mark in ("!SIL", "[noise]")] == ["SIL", "SPN"]
    assert lexicon.find(["SIL", "noise"]).tolist() == [-1, -1]

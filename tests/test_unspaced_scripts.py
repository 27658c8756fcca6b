"""CTC models of scripts that put no space between words, alone or mixed with spaced ones."""

import itertools
import re

import numpy as np
import pytest
from toys import EXACT

import wfstasr

HAN = [*"请播放音乐月"]
LETTERS = ["<blank>", "|", *HAN, *"abjz"]
PIECES = ["<blank>", "▁", *HAN, *(f"▁{letter}" for letter in HAN), "▁ja", "zz", *"abjz"]


def scores_for(tokens, said):
    """Each token is followed by a blank. In `x/y`, x is slightly likelier than y."""
    scores = np.zeros((2 * len(said.split()), len(tokens)))
    scores[1::2, 0] = 12
    for frame, choices in enumerate(said.split()):
        for rank, token in enumerate(choices.split("/")):
            scores[2 * frame, tokens.index(token)] = 12 - 0.3 * rank
    return scores


@pytest.mark.parametrize(
    "tokens, said",
    [
        (LETTERS, "播 放 j a z z 音 月/乐"),
        (LETTERS, "播 放 | j a z z | 音 月/乐"),
        (LETTERS, "播 | 放 | j a z z | 音 | 月/乐"),
        (PIECES, "▁ 播 放 ▁ja zz 音 月/乐"),
        (PIECES, "▁播 ▁放 ▁ja zz ▁音 ▁月/▁乐"),
    ],
)
def test_words_are_heard_wherever_the_model_puts_its_spaces(tokens, said, tmp_path):
    text, scores, model = "播放 jazz 音乐", scores_for(tokens, said), wfstasr.ctc_model(tokens)
    unigrams = "".join(f"-0.6 {word}\n" for word in ("<s>", "</s>", *text.split()))
    (tmp_path / "lm").write_text(f"\\data\\\nngram 1=5\n\n\\1-grams:\n{unigrams}\n\\end\\\n")
    for source in ({"lm": tmp_path / "lm"}, {"grammar": [text, "播放"]}):
        for static in (False, True):
            asr = wfstasr.Recognizer(model=model, static=static, **source)
            assert asr.decode(scores, scores=True).text == text
    free = wfstasr.Recognizer(model=model)
    assert free.decode(scores, scores=True).text.endswith("月")
    assert free.decode(scores, scores=True, hotwords=["音乐"]).text.endswith("乐")


def test_without_an_lm_words_end_only_at_the_models_spaces():
    asr = wfstasr.Recognizer(model=wfstasr.ctc_model(LETTERS))
    assert asr.decode(scores_for(LETTERS, "播 放 a b | 音 乐"), scores=True).text == "播放ab 音乐"


@pytest.mark.parametrize(
    "text, pattern",
    [
        ("音乐 音", "音 *乐 *音"),
        ("音 a 乐", "音 *a *乐"),
        ("a a", "a +a"),
        ("aa", "aa"),
        ("音 音", "音 *音"),
        ("a音 乐a", "a音 *乐 *a"),
    ],
)
def test_each_way_to_say_a_text_counts_once(text, pattern, monkeypatch):
    tokens = ["<blank>", " ", "音", "乐", "a"]
    logits = np.random.default_rng(0).standard_normal((6, len(tokens)))
    logs = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
    ways = [
        logs[range(len(logs)), path].sum()
        for path in itertools.product(range(len(tokens)), repeat=len(logs))
        if re.fullmatch(
            pattern, "".join(tokens[n] for n, _ in itertools.groupby(path) if n).strip()
        )
    ]
    model = wfstasr.ctc_model(tokens)
    total = wfstasr.Aligner(model=model).log_likelihood(logs, text, scores=True)
    assert total == pytest.approx(np.logaddexp.reduce(ways), abs=1e-3)
    monkeypatch.setattr(type(model.units), "surroundings", None)  # no garbage and no bonuses
    asr = wfstasr.Recognizer(model=model, grammar=[text], threshold=0, blank_skip=1, **EXACT)
    assert asr.decode(logs, scores=True).acoustic_cost == pytest.approx(-max(ways), abs=1e-3)


def test_which_models_need_spaces():
    assert wfstasr.ctc_model(["<blank>", "|", *"abc가"]).units.alphabet.needs_spaces
    for letters in ("音", "あ", "ก"):
        assert not wfstasr.ctc_model(["<blank>", "|", "a", letters]).units.alphabet.needs_spaces

"""Whisper: its networks beside Transformers', and the rules by which it writes."""

import json
import subprocess
import sys

import numpy as np
import pytest
import soundfile
from conftest import extra
from scripted import sound
from tiny_whisper import END, FRAMES, NAMES, random_whisper, scripted_whisper, token

import wfstasr
from wfstasr.acoustic.attention.features import log_mels
from wfstasr.acoustic.attention.times import token_times

RATE = 16000
DOOR = [" Open", " the", " door", "."]


def decoded(folder, samples=None, language=None, **arguments):
    asr = wfstasr.Recognizer(
        model=wfstasr.load_model(folder, language=language, denoise=False), **arguments
    )
    return asr.decode(sound(1.5) if samples is None else samples, sample_rate=RATE)


def predictor_of(folder, **arguments):
    return wfstasr.load_model(folder, **arguments).predictor


@pytest.mark.parametrize(("bands", "seconds"), [(80, 0.02), (80, 1.3), (128, 2.98), (128, 3)])
def test_features_are_those_of_transformers(bands, seconds):
    extractor = extra("transformers").WhisperFeatureExtractor(bands, chunk_length=3)
    theirs = extractor(sound(seconds), sampling_rate=RATE).input_features[0]
    assert log_mels(sound(seconds), bands, 300) == pytest.approx(theirs.T, abs=1e-3)


@pytest.mark.parametrize(("bands", "is_multilingual"), [(80, False), (128, True)])
def test_a_tree_of_hypotheses_has_the_scores_of_transformers(tmp_path, bands, is_multilingual):
    torch, transformers = extra("torch"), extra("transformers")
    folder = random_whisper(tmp_path, bands, is_multilingual=is_multilingual)
    theirs = transformers.WhisperForConditionalGeneration.from_pretrained(folder).eval()
    features = torch.tensor(log_mels(sound(2), bands, 2 * FRAMES).T[None])
    task = ["fr", "transcribe"] if is_multilingual else []
    marks = [token(f"<|{mark}|>") for mark in ("startoftranscript", *task, "notimestamps")]
    language = "fr" if is_multilingual else None
    window = predictor_of(folder, language=language, precision="float32").begin(sound(2))
    states, texts = [window.start], [[]]
    for position, (parents, tokens) in enumerate(
        [([0, 0], [5, 6]), ([1, 0, 1], [7, 7, 8]), ([2, 1], [9, 3])], 1
    ):
        states = window.extend([states[n] for n in parents], tokens)
        texts = [[*texts[n], each] for n, each in zip(parents, tokens)]
        ids = torch.tensor([marks + text for text in texts])
        logits = theirs(features.repeat(len(ids), 1, 1), decoder_input_ids=ids).logits
        expected = logits[:, -1, : END + 1].log_softmax(-1).detach().numpy()
        assert window.moves(states, position).log_probabilities == pytest.approx(expected, abs=0.02)


def test_an_int8_score_does_not_depend_on_the_rest_of_its_call(tmp_path):
    window = predictor_of(random_whisper(tmp_path), precision="int8").begin(sound(2))
    together = window.moves(window.extend([window.start] * 3, [5, 6, 7]), 1).log_probabilities
    alone = window.moves(window.extend([window.start], [6]), 1).log_probabilities
    assert together[1] == pytest.approx(alone[0], abs=1e-3)


@pytest.mark.parametrize("is_multilingual", [True, False])
def test_it_writes_its_own_text_with_times(tmp_path, is_multilingual):
    result = decoded(scripted_whisper(tmp_path, DOOR, is_multilingual=is_multilingual))
    assert result.text == "Open the door."
    assert [word.start for word in result.words] == pytest.approx([0, 0.3, 0.6], abs=0.08)


def test_a_pause_belongs_to_no_token():
    attention = np.repeat(np.eye(4), [20, 10, 30, 10], axis=1)
    loudness = np.repeat([-70, -20, -70, -20, -70], [5, 20, 15, 20, 10])
    times = token_times(attention, np.array([True, False, True]), loudness)
    assert times[[0, 2]] == pytest.approx(np.array([[0.1, 0.5], [0.8, 1.2]]))


def test_suppressed_tokens_are_not_written(tmp_path):
    script = [{" my": 25, " Open": 20}, {"(": 25, "<|fr|>": 25, " my": 20}, " door"]
    rules = {"suppress_tokens": [token("(")], "begin_suppress_tokens": [token(" my")]}
    assert decoded(scripted_whisper(tmp_path, script, **rules)).text == "Open my door"


def test_a_character_may_span_tokens(tmp_path):
    assert decoded(scripted_whisper(tmp_path, [" the", "Ã", "©"])).text == "theé"


def test_the_language_is_detected_or_given(tmp_path):
    folder = scripted_whisper(tmp_path, DOOR, opening={"<|fr|>": 20, "<|en|>": 15})
    assert predictor_of(folder).begin(sound(1)).language == "fr"
    assert predictor_of(folder, language="en-GB").begin(sound(1)).language == "en"
    with pytest.raises(wfstasr.InputError, match="no language 'German'; give one of en, fr"):
        predictor_of(folder, language="German")


def test_an_english_model_takes_only_english(tmp_path):
    folder = scripted_whisper(tmp_path, DOOR, is_multilingual=False)
    assert decoded(folder, language="en").text == "Open the door."
    with pytest.raises(wfstasr.InputError, match="only English"):
        predictor_of(folder, language="fr")


@pytest.mark.parametrize("level", [0, 0.1])
def test_silence_and_hiss_have_no_words(tmp_path, level):
    folder = scripted_whisper(tmp_path, DOOR)
    samples = level * np.random.default_rng(0).standard_normal(3 * RATE)
    assert decoded(folder, samples).words == []
    assert not decoded(folder, samples, grammar=["open the door"]).accepted


def test_a_doubted_window_needs_a_sure_text(tmp_path):
    opening = {"<|nospeech|>": 22, "<|en|>": 20}
    sure = scripted_whisper(tmp_path / "sure", DOOR, opening)
    unsure = scripted_whisper(tmp_path / "unsure", [{" the": 20, " my": 19.9, "x": 19.8}], opening)
    assert (decoded(sure).text, decoded(unsure).text) == ("Open the door.", "")


def test_a_loop_is_left_but_spoken_repeats_are_kept(tmp_path):
    script = [{" my": 20, "<|endoftext|>": 15}, {" door": 20, "<|endoftext|>": 15}] * 10
    spoken = scripted_whisper(tmp_path / "spoken", script)
    stuck = scripted_whisper(tmp_path / "stuck", script, is_stuck=True)
    assert decoded(spoken, sound(2)).text == " ".join(["my door"] * 10)
    assert decoded(stuck, sound(2)).text == " ".join(["my door"] * 6)


def test_a_text_that_never_ends_is_cut_off(tmp_path):
    folder = random_whisper(tmp_path, suppress_tokens=[END])
    assert 0 < len(decoded(folder, sound(2)).text) < 400


def test_long_audio_goes_in_windows(tmp_path):
    result = decoded(scripted_whisper(tmp_path, DOOR), sound(5))
    assert result.text == "Open the door. Open the door."
    assert 1.5 <= result.words[3].start <= 3.1


def test_given_texts_cost_nothing_for_their_case(tmp_path):
    extra("tokenizers")
    script = [" Open", {",": 25, " the": 20, " my": 19}, " door"]
    folder = scripted_whisper(tmp_path, script, opening={"<|fr|>": 20})
    predictor = predictor_of(folder, precision="float32")
    texts = ["OPEN THE DOOR", "open my door", "open the", "", "door " * 100]
    right, second, *wrong = predictor.text_costs(sound(1.5), texts)
    assert (right, second) == pytest.approx(np.log1p(np.exp([-1, 1])), abs=0.02)
    assert min(wrong) > 15 and np.isfinite(wrong).all()
    twice = ["open the door open my door", "open the door"]
    both, once = predictor.text_costs(sound(5), twice)
    assert both == pytest.approx(right + second, abs=0.02) and once > 15


def test_a_tokenizer_of_another_model_is_refused(tmp_path):
    folder = scripted_whisper(tmp_path, DOOR)
    (folder / "added_tokens.json").write_text(json.dumps({"<|other|>": len(NAMES)}))
    with pytest.raises(wfstasr.InputError, match=r"not supported .its tokenizer has no <\|start"):
        wfstasr.load_model(folder)


def test_decoding_imports_no_torch(tmp_path):
    soundfile.write(tmp_path / "said.wav", sound(1.5), RATE)
    folder = scripted_whisper(tmp_path / "model", DOOR)
    program = (
        "import sys, wfstasr; model = wfstasr.load_model(sys.argv[1], denoise=False);"
        "print(wfstasr.Recognizer(model=model).decode(sys.argv[2]).text);"
        "assert not {'torch', 'transformers'} & set(sys.modules)"
    )
    command = [sys.executable, "-c", program, folder, tmp_path / "said.wav"]
    assert subprocess.check_output(command, text=True) == "Open the door.\n"


@pytest.mark.parametrize(("english", "text"), [(19, "twelve door"), (10, "")])
def test_a_grammar_tries_a_language_that_is_nearly_as_likely(tmp_path, english, text):
    folder = scripted_whisper(tmp_path, ["1", "2", " door"], {"<|fr|>": 20, "<|en|>": english})
    assert decoded(folder, grammar=["twelve door"]).text == text


@pytest.mark.parametrize(("french", "text"), [(10, "the"), (20, "")])
def test_a_sound_in_no_clear_language_needs_a_surer_text(tmp_path, french, text):
    opening = {"<|nospeech|>": 20.5 if french == 20 else 19.9, "<|en|>": 20.1, "<|fr|>": french}
    slot = dict.fromkeys("abcdefghi", 19.9) | {" the": 20}
    assert decoded(scripted_whisper(tmp_path, [slot], opening)).text == text

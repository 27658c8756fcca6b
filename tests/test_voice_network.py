"""The voice network, and what hearing makes of it."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

import wfstasr
from wfstasr.acoustic.frames import utterance_of
from wfstasr.acoustic.gmm.gaussians import TiedMixtures
from wfstasr.acoustic.hearing import Hearing
from wfstasr.cli.main import main
from wfstasr.features import voice
from wfstasr.features.activity import has_voice
from wfstasr.features.cleaning import Cleaner
from wfstasr.features.kaldi import KaldiFrontend
from wfstasr.features.voicing import Voicing
from wfstasr.formats.audio import Audio

RATE = 16000
ROOT = Path(__file__).parents[1]
SPEECH = soundfile.read(ROOT / "examples/kitchen.wav", dtype="float32")[0]
SAID = "turn on the light in the kitchen"
HOME_LM = ROOT / "lm/home.arpa"


def noise(kind, seconds, seed=0):
    random, t = np.random.default_rng(seed), np.arange(int(seconds * RATE)) / RATE
    white = random.standard_normal(len(t))
    since_strike = t % 0.37
    sound = {
        "hiss": white,
        "rumble": np.convolve(white, np.hanning(40), "same"),
        "hum": sum(np.sin(2 * np.pi * 120 * n * t) / n for n in range(1, 12)) + 0.03 * white,
        "beeps": np.sin(2 * np.pi * 880 * t) * (t % 0.5 < 0.2) + 0.01 * white,
        "dishes": (np.sin(2 * np.pi * 2300 * t) + white / 2) * np.exp(-60 * since_strike)
        + 0.02 * white,
    }[kind]
    return (sound / sound.std()).astype(np.float32)


def in_noise(kind, decibels, before=1.5, after=1.5):
    speech = np.pad(SPEECH, (int(before * RATE), int(after * RATE)))
    level = SPEECH.std() * 10 ** (-decibels / 20)
    return (speech + level * noise(kind, len(speech) / RATE + 1)[: len(speech)]) / 3


def cepstra(samples):
    return voice.FRONTEND(Audio.from_array(samples, RATE))


@pytest.fixture(scope="module")
def dictation():
    return wfstasr.Recognizer(lm=HOME_LM)


def test_the_recurrent_layer_equals_its_equations():
    random = np.random.default_rng(0)
    weights, gates = random.normal(0, 0.5, (15, 6)), random.normal(0, 1, (20, 15))
    states = np.zeros((21, 5), np.float32)
    voice._recur(weights.astype(np.float32), gates.astype(np.float32), states)
    state = np.zeros(5)
    for step, inputs in enumerate(gates):
        own = weights[:, :-1] @ state + weights[:, -1]
        reset, kept = (1 / (1 + np.exp(-inputs[:10] - own[:10]))).reshape(2, 5)
        state = kept * state + (1 - kept) * np.tanh(inputs[10:] + reset * own[10:])
        assert states[step + 1] == pytest.approx(state, abs=1e-5)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.sampled_from([voice.FRONTEND, KaldiFrontend()]),
    st.integers(0, 200),
    st.lists(st.integers(0, 200), max_size=8),
)
def test_cleaning_is_the_same_however_the_frames_are_divided(frontend, length, cuts):
    base = frontend(Audio.from_array(in_noise("hiss", 15, before=0.3), RATE))[:length]
    whole = Cleaner(frontend).push(base, is_last=True)
    cleaner = Cleaner(frontend)
    parts = [cleaner.push(piece) for piece in np.split(base, sorted(cuts))]
    parts.append(cleaner.push(base[:0], is_last=True))
    assert len(whole.frames) == len(whole.is_voiced) == len(whole.hints) == length
    for expected, column in zip(whole, zip(*parts)):
        np.testing.assert_allclose(np.concatenate(column), expected, atol=2e-3)


@pytest.mark.parametrize("kind", ["hiss", "rumble", "hum", "beeps", "dishes"])
def test_speech_is_told_from_noise_at_any_level(kind):
    for gain in (1, 0.03):
        speech = voice.speech_probability(gain * in_noise(kind, 10), RATE)
        assert np.median(speech[30:130]) < 0.1 and np.median(speech[-90:]) < 0.1
        assert np.median(speech[170 : 130 + len(SPEECH) // 160]) > 0.9


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.sampled_from([0.0, 0.5, 1.0]), st.integers(1, 70)), max_size=7),
    st.lists(st.integers(0, 300), max_size=8),
)
def test_doubtful_frames_are_voiced_only_near_sure_ones(runs, cuts):
    speech = np.array([chance for chance, length in runs for _ in range(length)])
    sure = np.flatnonzero(speech == 1).tolist() + [len(speech) - 1] * (len(speech) <= 100)
    expected = [
        speech[max(0, t - 30) : t + 1].any() and any(t - 50 <= s <= t + 60 for s in sure)
        for t in range(len(speech))
    ]
    voicing = Voicing()
    decided = [voicing.push(piece) for piece in np.split(speech, sorted(cuts))]
    assert np.concatenate([*decided, voicing.push(speech[:0], True)]).tolist() == expected


def test_a_large_network_is_spared_noise_but_no_speech():
    assert not has_voice(noise("hum", 3) / 30, RATE)
    assert has_voice(in_noise("hiss", -5), RATE)
    assert has_voice(noise("hiss", 0.3) / 30, RATE)  # it is too short to tell


def test_babble_alone_gives_few_words(shared):
    samples, rate = soundfile.read(shared / "data/noise/babble.flac")
    assert len(wfstasr.Recognizer(lm=HOME_LM).decode(samples, sample_rate=rate).words) <= 10


def test_cleaning_brings_noisy_cepstra_nearer_to_the_clean_ones():
    def centred(frames):
        spoken = frames[160 : 140 + len(SPEECH) // 160]
        return spoken - spoken.mean(axis=0)

    clean, noisy = cepstra(in_noise("hiss", 60)), cepstra(in_noise("hiss", 5))
    cleaned = voice.VoiceNetwork().push(noisy, is_last=True).cepstra
    before, after = (np.square(centred(each) - centred(clean)).mean() for each in (noisy, cleaned))
    assert after < 0.8 * before


@pytest.mark.parametrize("kind", ["hiss", "rumble", "hum", "beeps", "dishes"])
def test_noise_alone_gives_no_words(dictation, kind):
    samples = 0.03 * noise(kind, 4)
    assert dictation.decode(samples, sample_rate=RATE).text == ""
    with dictation.stream(RATE) as stream:
        assert stream.feed(samples) + stream.finish() == []


def test_speech_is_heard_in_noise_that_hides_it_from_the_gaussians(dictation):
    raw = wfstasr.Recognizer(model=wfstasr.load_model(denoise=False), lm=HOME_LM)
    noisy = [in_noise(kind, 3) for kind in ("dishes", "beeps", "hum", "rumble", "hiss")]
    ours, plain = (
        sum(asr.decode(samples, sample_rate=RATE).text == SAID for samples in noisy)
        for asr in (dictation, raw)
    )
    assert ours >= 4 and plain < ours


def test_the_command_line_can_leave_the_noise_in(tmp_path, capsys):
    soundfile.write(tmp_path / "beeps.wav", 0.03 * noise("beeps", 4), RATE)
    command = ["decode", str(tmp_path / "beeps.wav"), "--lm", str(HOME_LM)]
    main(command)
    assert capsys.readouterr().out.split()[1:] == []
    main([*command, "--no-denoise"])
    assert capsys.readouterr().out.split()[1:] != []


def test_narrow_band_speech_regains_its_upper_bands():
    def upper(frames):
        centres, to_cepstra = voice.FRONTEND.bands()
        return (frames @ np.linalg.pinv(to_cepstra))[:, centres > 4500].mean(axis=1)

    wide = cepstra(SPEECH)
    narrow = voice.FRONTEND(Audio.from_array(soxr.resample(SPEECH, RATE, 8000), 8000))
    restored = voice.VoiceNetwork().push(narrow, is_last=True).cepstra
    before, after = (np.abs(upper(each) - upper(wide)).mean() for each in (narrow, restored))
    assert after < before / 2


def test_only_the_frames_near_speech_are_scored(monkeypatch):
    counts, score = [], TiedMixtures.__call__
    monkeypatch.setattr(
        TiedMixtures, "__call__", lambda self, x: counts.append(len(x)) or score(self, x)
    )
    model = wfstasr.load_model()
    samples = in_noise("hiss", 20, before=5, after=5)
    scores = Hearing(model).unadapted(utterance_of(samples, model, RATE)).all_scores()
    assert len(scores) == len(cepstra(samples))
    assert len(SPEECH) // 320 < sum(counts) < len(SPEECH) // 160 + 60


def test_a_long_noisy_pause_does_not_move_the_mean():
    pipeline = wfstasr.load_model().features

    def mean(samples):
        cleaned = pipeline.cleaned(cepstra(samples), is_from_audio=True)
        count, total, _ = pipeline.moments(cleaned.frames, cleaned.is_voiced)
        return total / count

    assert mean(in_noise("dishes", 5, after=20)) == pytest.approx(
        mean(in_noise("dishes", 5)), abs=1
    )


def test_one_short_word_keeps_its_own_colour():
    pipeline = wfstasr.load_model().features
    word = cepstra(SPEECH)[20:60]
    own = pipeline(word)[:, :13].mean(axis=0)
    assert abs(own[0]) < 1e-3 and np.abs(own[1:]).max() > 3
    assert np.abs(pipeline(np.tile(word, (5, 1)))[:, :13].mean(axis=0)).max() < 1e-3


def test_a_network_of_the_users_is_spared_the_noise():
    english, counts = wfstasr.load_model(), []

    def network(batch):
        counts.append(batch.shape[1])
        return english.scorer(batch[0])

    model = wfstasr.hybrid_model(english, network, output="log-likelihoods")
    samples = in_noise("dishes", 15, after=30)
    assert (
        wfstasr.Recognizer(model=model, lm=HOME_LM).decode(samples, sample_rate=RATE).text == SAID
    )
    assert sum(counts) < len(samples) / 160 / 2


def test_a_streams_first_short_command_comes_soon_after_it_ends():
    asr = wfstasr.Recognizer(grammar=["turn on", "stop"], threshold=0)
    end = wfstasr.Aligner().align(SPEECH, SAID, sample_rate=RATE).words[1].end
    samples = np.pad(SPEECH[: int(end * RATE)], (RATE, 3 * RATE))
    samples += 1e-4 * noise("hiss", 6)[: len(samples)]
    with asr.stream(RATE) as stream:
        fed = next(n for n in range(0, len(samples), 160) if stream.feed(samples[n : n + 160]))
    assert 0.5 < fed / RATE - (1 + end) < 0.85


@pytest.mark.parametrize("rate", [8000, 16000])
@pytest.mark.parametrize("settings", [{}, {"use_energy": False}, {"filterbank": True}])
def test_kaldis_features_are_marked_if_they_come_from_audio(rate, settings):
    frontend = KaldiFrontend(sample_frequency=rate, **settings)
    pipeline = wfstasr.load_model().features
    window = pipeline.window.splice(0, 0, frontend.dimension)
    pipeline = dataclasses.replace(pipeline, frontend=frontend, window=window)
    base = frontend(Audio.from_array(in_noise("dishes", 15), RATE))
    frames, is_voiced, _ = pipeline.cleaned(base, is_from_audio=True)
    assert (frames == base).all()
    assert not is_voiced[50:130].any() and not is_voiced[-60:].any()
    assert is_voiced[180 : 130 + len(SPEECH) // 160].all()
    assert pipeline.cleaned(base, is_from_audio=False).is_voiced.all()

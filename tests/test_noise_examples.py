"""The programs in examples/noise compute what they say, and help where they should."""

import dataclasses
import importlib
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import soxr
from conftest import HOME_LM, KITCHEN, KITCHEN_TEXT, ROOT

import wfstasr

FOLDER = ROOT / "examples/noise"
PROGRAMS = ["wiener", "vts", "unreliable_bands", "lm_weight"]
RATE = 16000


@pytest.fixture(scope="module")
def noise():
    """The modules of the folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(FOLDER)
        yield SimpleNamespace(**{n: importlib.import_module(n) for n in ["common", *PROGRAMS]})
    for name in ["common", *PROGRAMS]:
        del sys.modules[name]


@pytest.fixture(scope="module")
def model(noise):
    return noise.common.plain_model()


@pytest.fixture(scope="module")
def asr(model):
    return wfstasr.Recognizer(model=model, lm=HOME_LM)


@pytest.fixture(scope="module")
def speech():
    """The example sentence, with a second of silence on each side."""
    samples, rate = soundfile.read(KITCHEN)
    return np.pad(soxr.resample(samples, rate, RATE), RATE) / 4


def hiss(speech, decibels):
    white = np.random.default_rng(0).standard_normal(len(speech))
    return white * speech[RATE:-RATE].std() / 10 ** (decibels / 20)


def audio_of(samples, rate=RATE):
    return wfstasr.Audio.from_array(samples, rate)


def scores_of(model, audio):
    frames = model.features(model.features.frontend(audio))
    return model.scorer.within(frames, 0, len(frames))


def test_new_densities_give_the_mixtures_likelihoods(model):
    random = np.random.default_rng(0)
    shape = model.scorer.densities()[0].shape
    means, variances = random.normal(0, 3, shape), random.uniform(5, 20, shape)
    frame = random.normal(0, 3, 39).astype(np.float32)
    scorer = model.scorer.with_densities(means, variances)
    densities = np.exp(-((frame - means) ** 2) / variances / 2) / np.sqrt(2 * np.pi * variances)
    by_stream = densities.reshape(-1, 128, 3, 13).prod(axis=3)[scorer.codebook]
    expected = np.log(np.einsum("spd,pds->ps", scorer.weights, by_stream)).sum(axis=1)
    assert np.allclose(scorer.within(frame[None], 0, 1)[0], expected, atol=1e-2)
    with pytest.raises(wfstasr.InputError, match="must be"):
        model.scorer.with_densities(means[1:], variances[1:])
    with pytest.raises(wfstasr.InputError, match="not positive"):
        model.scorer.with_densities(means, 0 * variances)


def test_the_log_bands_give_the_models_cepstra(noise, model, speech):
    audio, frontend = audio_of(speech + hiss(speech, 30)), model.features.frontend
    cepstra = noise.common.log_bands(model, audio) @ frontend.bands()[1]
    assert np.allclose(cepstra, frontend(audio), atol=1e-2)


def test_the_wiener_filter_leaves_clean_speech_and_takes_out_hiss(noise, speech):
    assert np.allclose(noise.wiener.filtered(speech, RATE), speech, atol=1e-4)
    added = hiss(speech, 5)
    left = noise.wiener.filtered(speech + added, RATE) - speech
    assert 20 * np.log10(added.std() / left.std()) > 4


def test_the_series_gives_the_moments_of_simulated_mixtures(noise, model):
    """With small variances, the first terms of the series are all that matter."""
    random = np.random.default_rng(0)
    _, to_cepstra = model.features.frontend.bands()
    to_bands = np.linalg.pinv(to_cepstra)
    means = model.scorer.densities()[0]
    small = model.scorer.with_densities(means, np.full(means.shape, 3.0))
    channel, floor = np.linspace(9, 7, 25), np.linspace(6, 10, 25)
    moved = noise.vts.moved(
        dataclasses.replace(model, scorer=small), channel, floor, np.full(39, 1.0)
    )
    new_means, new_variances = moved.scorer.densities()
    for gaussian in (300, 2000, 4100):
        x = random.normal(means[gaussian, :13], np.sqrt(3), (20000, 13)) @ to_bands
        n = floor + random.normal(0, np.sqrt(1 + noise.vts.LEAST_VARIANCE), (20000, 13)) @ to_bands
        y = 2 * np.log(np.exp((x + channel) / 2) + np.exp(n / 2)) @ to_cepstra
        assert np.allclose(new_means[gaussian, :13], y.mean(axis=0), atol=0.15)
        assert np.allclose(new_variances[gaussian, :13], y.var(axis=0), rtol=0.1)


def test_the_channel_is_found_under_noise(noise, model):
    random = np.random.default_rng(0)
    to_bands = np.linalg.pinv(model.features.frontend.bands()[1])
    means, variances = (values[:, :13] for values in model.scorer.densities())
    drawn = random.integers(0, len(means), 2000)
    channel = 10 + np.sin(np.arange(25) / 4)
    x = random.normal(means[drawn], np.sqrt(variances[drawn])) @ to_bands + channel
    amplitudes = np.exp(random.normal(8, 0.1, (3000, 25)) / 2)
    amplitudes[1000:] += np.exp(x / 2)
    bands = 2 * np.log(amplitudes)
    assert np.abs(bands[1000:].mean(axis=0) - channel).mean() > 0.8
    assert np.abs(noise.vts.channel_of(model, bands) - channel).mean() < 0.3


def test_the_unreliable_bands_are_the_absent_and_the_covered(noise, model, speech):
    def unreliable(samples, rate):
        is_reliable = noise.unreliable_bands.reliable_bands(model, audio_of(samples, rate))
        return model.features.frontend.bands()[0][~is_reliable].round().tolist()

    samples = speech + hiss(speech, 40)
    tone = 0.5 * np.sin(2 * np.pi * 2015 * np.arange(len(speech)) / RATE)
    assert unreliable(samples, RATE) == []
    assert unreliable(soxr.resample(samples, RATE, 8000), 8000) == [4212, 4645, 5118, 5632, 6191]
    assert 2015 in unreliable(samples + tone, RATE)
    assert all(1400 < hertz < 2600 for hertz in unreliable(samples + tone, RATE))


def test_without_its_absent_bands_narrow_speech_scores_more_as_wide_speech_does(
    noise, model, speech
):
    samples = speech + hiss(speech, 40)
    wide, narrow = audio_of(samples), audio_of(soxr.resample(samples, RATE, 8000), 8000)
    is_reliable = noise.unreliable_bands.reliable_bands(model, narrow)
    partial = noise.unreliable_bands.hearing_only(model, is_reliable)

    def difference(model):
        return (scores_of(model, wide) - scores_of(model, narrow))[100:-100].std(axis=1).mean()

    assert difference(partial) < difference(model) / 2


def test_the_lm_weight_rises_with_entropy_and_is_put_back(noise, asr, speech):
    assert noise.lm_weight.entropy(np.log([[2.0, 1, 1]]) - 200) == pytest.approx(1.5 * np.log(2))
    quiet, noisy = (audio_of(speech + hiss(speech, decibels)) for decibels in (50, 0))
    assert 1 <= noise.lm_weight.weight_factor(quiet) < noise.lm_weight.weight_factor(noisy) - 0.1
    usual = asr.options
    result = noise.lm_weight.decode(asr, noisy)
    used = result.acoustic_cost / (result.cost - result.graph_cost)
    assert used == pytest.approx(usual.lm_weight * noise.lm_weight.weight_factor(noisy), 1e-3)
    assert asr.options == usual


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_program_hears_noisy_and_narrow_speech_and_nothing_in_silence(
    noise, asr, speech, program
):
    decode = getattr(noise, program).decode
    samples = speech + hiss(speech, 25)
    assert decode(asr, audio_of(samples)).text == KITCHEN_TEXT
    assert decode(asr, audio_of(soxr.resample(samples, RATE, 8000), 8000)).text == KITCHEN_TEXT
    assert decode(asr, audio_of(np.zeros(RATE))).text == ""


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_program_decodes_files_and_names_a_bad_one(program):
    command = [sys.executable, FOLDER / f"{program}.py", KITCHEN, HOME_LM, "--lm", HOME_LM]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, f"{KITCHEN_TEXT}\n")
    assert "home.arpa: cannot read this as audio" in done.stderr

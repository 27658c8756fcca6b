"""Features of the right width but the wrong kind are refused, and no sound of the right kind is."""

import dataclasses

import numpy as np
import pytest
from conftest import KITCHEN, KITCHEN_TEXT

import wfstasr
from wfstasr.acoustic.frames import FrameReader
from wfstasr.features.kaldi import KaldiFrontend
from wfstasr.features.pipeline import FeaturePipeline
from wfstasr.features.window_map import WindowMap
from wfstasr.formats.audio import Audio, read_audio

TIME = np.arange(32000) / 16000
NOISE = np.random.default_rng(0).normal(0, 0.1, len(TIME))
SOUNDS = [
    0 * TIME,
    NOISE,
    NOISE * (TIME < 1),
    NOISE * np.exp(-4 * TIME),
    np.cumsum(NOISE) / 100,
    0.5 * np.sin(2 * np.pi * 50 * TIME),
    0.5 * np.sin(2 * np.pi * 120 * TIME) * (TIME % 1 < 0.5),
    0.9 * np.sign(np.sin(2 * np.pi * 440 * TIME)),
    0.5 * np.sin(2 * np.pi * 1000 * TIME) * np.exp(-3 * TIME),
]


def filterbank(width):
    return KaldiFrontend(filterbank=True, use_energy=False, num_mel_bins=width)


@pytest.fixture(params=["english", "kaldi_tri"])
def model(request):
    return request.getfixturevalue(request.param)


def test_other_kinds_of_features_are_refused_with_the_cause(model):
    audio, pipeline = read_audio(KITCHEN), model.features
    right, bands = pipeline.frontend(audio), filterbank(13)(audio)
    for features, cause in [
        (bands, "filterbanks"),
        (bands - bands.mean(axis=0), "filterbanks"),
        (filterbank(pipeline.dimension)(audio), "filterbanks"),
        (right / right.std(axis=0), "variance was normalised"),
        (100 * right, "another kind or scale"),
        (100 * pipeline(right), "another kind or scale"),
    ]:
        with pytest.raises(wfstasr.InputError, match=cause):
            FrameReader(model, False).checked(features)


def test_speech_noise_tones_and_silence_of_the_right_kind_pass(model):
    reader = FrameReader(model, False)
    for audio in [read_audio(KITCHEN), *(Audio.from_array(sound, 16000) for sound in SOUNDS)]:
        base = model.features.frontend(audio)
        for features in (base, base - base.mean(axis=0), model.features(base)):
            np.testing.assert_array_equal(reader.checked(features), features)


def test_a_network_on_filterbanks_refuses_cepstra(english):
    pipeline = FeaturePipeline(filterbank(23), WindowMap.splice(0, 0, 23))
    model = wfstasr.hybrid_model(
        dataclasses.replace(english, features=pipeline, scorer=None),
        lambda batch: np.zeros((batch.shape[1], english.pdf_count)),
        output="log-likelihoods",
    )
    reader, speech = FrameReader(model, False), read_audio(KITCHEN)
    for audio in [speech, *(Audio.from_array(sound, 16000) for sound in SOUNDS)]:
        reader.checked(pipeline.frontend(audio))
    with pytest.raises(wfstasr.InputError, match="look like MFCCs"):
        reader.checked(KaldiFrontend(num_ceps=23)(speech))


def test_wrong_features_lose_only_their_own_utterance(cli, english, home_graph, tmp_path):
    np.save(tmp_path / "bad.npy", filterbank(13)(read_audio(KITCHEN)))
    np.save(tmp_path / "good.npy", english.features.frontend(read_audio(KITCHEN)))
    status, out, messages = cli("decode", *sorted(tmp_path.iterdir()), "--graph", home_graph)
    assert status and f"good {KITCHEN_TEXT}" in out and "filterbanks" in messages[0]

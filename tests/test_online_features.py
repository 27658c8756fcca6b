"""I-vectors, the sliding mean, PLP and pitch, beside Kaldi's own programs."""

import dataclasses

import numpy as np
import pytest
from conftest import KITCHEN, ROOT
from hypothesis import given, settings
from hypothesis import strategies as st

import wfstasr
from wfstasr.features.extractor import Extractor
from wfstasr.features.kaldi import KaldiFrontend, read_kaldi_frontend, with_pitch
from wfstasr.features.pitch import Pitch
from wfstasr.features.running import RunningPipeline
from wfstasr.features.sliding_mean import RunningMean
from wfstasr.formats.audio import read_audio
from wfstasr.formats.kaldi_writer import encode_matrix
from wfstasr.formats.utterances import Inputs

VOSK = ROOT / "tests/data/vosk"
WAV = f"'scp:echo u {KITCHEN}|'"


def matrix(path):
    (utterance,) = Inputs().utterances([path])
    return np.array(utterance.load())


@pytest.fixture(scope="module")
def pipeline():
    return wfstasr.load_model(VOSK, denoise=False).features


@pytest.fixture(scope="module")
def cepstra(pipeline):
    """They are longer than the mean's window, and than the i-vector's max-count."""
    once = pipeline.frontend(read_audio(KITCHEN))
    return np.vstack([once * scale for scale in (1, 0.9, 1.1, 1, 0.8)])


@pytest.mark.parametrize("options", ["", "--norm-vars=true --cmn-window=300 --global-frames=50"])
def test_the_sliding_mean_is_within_a_thousandth(peer, tmp_path, pipeline, cepstra, options):
    (tmp_path / "in.ark").write_bytes(b"u " + encode_matrix(cepstra))
    peer(
        f"cd {tmp_path}; apply-cmvn-online {options} --speaker-frames=300 "
        f"{VOSK}/am/global_cmvn.stats ark:in.ark ark:out.ark"
    )
    mean = pipeline.online.mean
    if options:
        mean = dataclasses.replace(mean, window=300, usual_frames=50, scales=True)
    np.testing.assert_allclose(
        RunningMean(mean).push(cepstra), matrix(tmp_path / "out.ark"), atol=1e-3
    )


def kaldis_ivectors(peer, work, folder, cepstra):
    (work / "in.ark").write_bytes(b"u " + encode_matrix(cepstra))
    peer(
        f"cd {folder}/ivector; ivector-extract-online2 --max-count=100 --lda-matrix=final.mat "
        "--splice-config=splice.conf --cmvn-config=online_cmvn.conf --diag-ubm=final.dubm "
        "--global-cmvn-stats=global_cmvn.stats --ivector-extractor=final.ie "
        f"'ark:echo u u|' ark:{work}/in.ark ark:{work}/out.ark"
    )
    return matrix(work / "out.ark")


def test_ivectors_are_within_a_hundredth(peer, tmp_path, pipeline, cepstra):
    expected = kaldis_ivectors(peer, tmp_path, VOSK, cepstra)
    assert np.abs(expected).max() > 0.5
    np.testing.assert_allclose(pipeline(cepstra)[::10, 13:], expected, atol=0.01)


@settings(max_examples=15)
@given(cuts=st.lists(st.integers(0, 300), max_size=9), length=st.integers(1, 300))
def test_any_chunking_gives_the_same_ivectors(pipeline, cepstra, cuts, length):
    running = RunningPipeline(pipeline)
    pieces = [running.push(piece).frames for piece in np.split(cepstra[:length], sorted(cuts))]
    waiting = running.waiting().frames
    streamed = np.vstack([*pieces, running.finish().frames])
    np.testing.assert_allclose(streamed, pipeline(cepstra[:length]), atol=1e-4)
    assert (waiting == streamed[len(streamed) - len(waiting) :]).all()


@pytest.mark.parametrize(
    "options", ["", "--use-energy=false --htk-compat --cepstral-scale=10 --lpc-order=14"]
)
def test_plp_is_within_a_hundredth(peer, tmp_path, options):
    (tmp_path / "plp.conf").write_text("\n".join(["--dither=0", *options.split()]))
    peer(f"cd {tmp_path}; compute-plp-feats --config=plp.conf {WAV} ark:out.ark")
    ours = read_kaldi_frontend(tmp_path / "plp.conf")(read_audio(KITCHEN))
    np.testing.assert_allclose(ours, matrix(tmp_path / "out.ark"), atol=0.01)


@pytest.mark.parametrize(
    "options",
    [
        "",
        "--snip-edges=false --max-f0=800 --add-raw-log-pitch=true",
        "--delay=5 --normalization-right-context=10 --add-pov-feature=false",
    ],
)
def test_pitch_is_within_0_005_on_average_and_0_1_at_most(peer, tmp_path, options):
    conf = tmp_path / "pitch.conf"
    conf.write_text("\n".join(["--delta-pitch-noise-stddev=0", *options.split()]))
    peer(f"compute-and-process-kaldi-pitch-feats --config={conf} {WAV} ark:{tmp_path}/out.ark")
    frontend = with_pitch(KaldiFrontend(snip_edges="snip" not in options), conf)
    ours = frontend(read_audio(KITCHEN))[:, 13:]
    gaps = np.abs(ours - matrix(tmp_path / "out.ark")[: len(ours)])
    assert len(ours) >= 233 and gaps.mean() < 0.005 and gaps.max() < 0.1


@settings(max_examples=10)
@given(cuts=st.lists(st.integers(0, 37000), max_size=6), length=st.sampled_from([90, 700, 37000]))
def test_any_chunking_gives_the_same_pitch(cuts, length):
    samples, frontend = read_audio(KITCHEN).samples[:length], KaldiFrontend(pitch=Pitch())

    def streamed(pieces):
        extractor = Extractor(frontend, 16000, is_live=True)
        return np.vstack([*map(extractor.push, pieces), extractor.push(samples[:0], True)])

    np.testing.assert_allclose(
        streamed(np.split(samples, sorted(cuts))), streamed([samples]), atol=1e-3
    )


def test_the_pitch_of_a_tone_is_its_frequency():
    tone = 0.3 * np.sin(2 * np.pi * 180 * np.arange(16000) / 16000)
    frontend = KaldiFrontend(pitch=Pitch(add_raw_log_pitch=True))
    hertz = np.exp(frontend(wfstasr.Audio.from_array(tone, 16000))[:, -1])
    assert np.median(hertz) == pytest.approx(180, rel=0.01)

"""Training on speech with noise mixed in, and the examples that try other ways to bear noise."""

import importlib
import itertools
import runpy
import shutil
import subprocess
import sys

import numpy as np
import pytest
import soundfile
from conftest import ROOT, extra
from scipy.fft import dct
from scipy.special import logsumexp
from scipy.stats import norm

import wfstasr
from wfstasr.features.kaldi import KaldiFrontend
from wfstasr.formats.audio import Audio
from wfstasr.training.noise import Mixing, Noises, mixed, stretch_of
from wfstasr.training.trainer import Trainer

TINY = runpy.run_path(ROOT / "examples/train_tiny.py")
EXAMPLES = ROOT / "examples/training_for_noise"
RATE = 16000


def hiss(seed, size):
    return (0.1 * np.random.default_rng(seed).standard_normal(size)).astype(np.float32)


def write_noisy(tiny, name, noise, decibels):
    shutil.copytree(tiny / "test", tiny / name)
    for path in (tiny / name).glob("*.wav"):
        speech = soundfile.read(path)[0]
        soundfile.write(path, mixed(speech, noise[: len(speech)], decibels, RATE), RATE, "FLOAT")


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    TINY["write_data"](folder)
    wfstasr.ngram.train(folder / "sentences.txt", order=1).write(folder / "lm.arpa")
    (folder / "noise").mkdir()
    soundfile.write(folder / "noise/short.flac", hiss(1, (9000, 2)), 44100)
    soundfile.write(folder / "noise/long.wav", hiss(2, 20 * RATE), RATE)
    write_noisy(folder, "hissing", hiss(3, 9 * RATE), 2)
    write_noisy(folder, "roaring", hiss(3, 9 * RATE), -7)
    return folder


def train(tiny, output, **options):
    return wfstasr.train(tiny / "train", tiny / "lexicon.txt", output, **options)


@pytest.fixture(scope="module")
def plain(tiny):
    return train(tiny, tiny / "plain").model


@pytest.fixture(scope="module")
def hardened(tiny):
    return train(tiny, tiny / "hardened", mix_noise=tiny / "noise", jobs=2).model


def errors(tiny, model, inputs):
    results = wfstasr.Recognizer(model=model, lm=tiny / "lm.arpa").decode_all(tiny / inputs)
    return wfstasr.score(tiny / "test.txt", results).errors


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_ratio_is_between_the_loudest_parts_whatever_the_pauses():
    speech = np.append(np.full(2048, 0.5), np.zeros(9000))
    noise = np.append(np.full(9000, 0.1), np.full(2048, 0.01))
    assert mixed(speech, noise, 20, RATE) - speech == pytest.approx(noise / 2, abs=1e-6)
    assert (mixed(speech, 0 * noise, 20, RATE) == speech).all()


def test_a_stretch_wraps_around_only_if_the_noise_is_too_short():
    random = np.random.default_rng(0)
    starts = {stretch_of(np.arange(5), 4, random)[0] for _ in range(50)}
    assert starts == {0, 1}
    assert (np.diff(stretch_of(np.arange(3), 10, random)) % 3 == 1).all()


@pytest.mark.parametrize(("noise_rate", "speech_rate"), [(8000, 16000), (44100, 22050)])
def test_noise_keeps_its_pitch_and_its_ratio_at_any_rate(tmp_path, noise_rate, speech_rate):
    tone = 0.2 + 0.5 * np.sin(2 * np.pi * 1000 * np.arange(3 * noise_rate) / noise_rate)
    soundfile.write(tmp_path / "tone.wav", tone, noise_rate)
    noises = Mixing(tmp_path, (20, 20)).noises(KaldiFrontend(), False)
    speech = np.full(speech_rate, 0.5, np.float32)
    added = noises.around(Audio.from_array(speech, speech_rate), 0, 0).samples - speech
    assert np.abs(np.fft.rfft(added)).argmax() == 1000
    assert added.std() == pytest.approx(0.05, rel=0.01)


def test_a_room_has_one_ratio_and_the_rooms_cover_the_range():
    noises = Noises([np.ones(10, np.float32)], RATE, (10, 20), seed=0)
    speech = Audio.from_array(np.ones(100, np.float32), RATE)
    added = [[noises.around(speech, room, n).samples[0] - 1 for n in (0, 1)] for room in range(99)]
    first, second = -20 * np.log10(added).T
    assert (first == second).all()
    assert (first.min(), first.max()) == pytest.approx((10, 20), abs=0.5)


def test_of_a_large_collection_the_starts_of_evenly_spaced_recordings_are_kept(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("wfstasr.training.noise._KEPT_SECONDS", 1)
    monkeypatch.setattr("wfstasr.training.noise._MOST_RECORDINGS", 2)
    for n in range(4):
        soundfile.write(tmp_path / f"{n}.wav", hiss(n, RATE), RATE)
    kept = Mixing(tmp_path).noises(KaldiFrontend(), False).recordings
    assert np.array(kept) == pytest.approx(np.array([hiss(0, 8000), hiss(2, 8000)]), abs=0.005)


def test_a_gmm_that_was_trained_with_noise_hears_through_other_noise(tiny, plain, hardened):
    assert errors(tiny, hardened, "test") == 0
    assert errors(tiny, hardened, "hissing") <= 2
    assert errors(tiny, plain, "hissing") > 10


def test_the_flag_alone_mixes_in_synthesised_noise(tiny, plain, cli, tmp_path):
    files = tiny / "train", "--lexicon", tiny / "lexicon.txt", "-o", tmp_path / "model"
    assert cli("train", "-q", *files, "--mix-noise")[0] == 0
    assert errors(tiny, tmp_path / "model", "hissing") < errors(tiny, plain, "hissing") / 2


def test_a_stopped_run_resumes_only_with_the_same_noise(tiny, hardened, tmp_path, monkeypatch):
    def stop(self):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("wfstasr.training.gmm._CHECKPOINT_SECONDS", -1e9)
        patch.setattr(Trainer, "decorrelate", stop)
        train(tiny, tmp_path / "model", mix_noise=tiny / "noise", jobs=1)
    shutil.copy(tmp_path / ".model.checkpoint", tmp_path / ".other.checkpoint")
    resumed = train(tiny, tmp_path / "model", mix_noise=tiny / "noise", jobs=1)
    assert resumed.likelihoods[0][0].startswith("LDA")
    assert contents(tmp_path / "model") == contents(tiny / "hardened")
    other = train(tiny, tmp_path / "other", mix_noise=tiny / "noise", snr=(0, 9))
    assert other.likelihoods[0][0].startswith("monophones")


@pytest.mark.parametrize(
    "options", [["--until", "monophones"], ["--until", "triphones", "--adapt"]]
)
def test_other_recipes_take_noise_and_name_a_bad_utterance_once(tiny, cli, tmp_path, options):
    data = shutil.copytree(tiny / "train", tmp_path / "data")
    (data / "s0-3.txt").write_text("masi " * 200)
    noise = "--mix-noise", *sorted((tiny / "noise").iterdir()), "--snr", 0, 12
    files = "--lexicon", tiny / "lexicon.txt", "-o", tmp_path / "model"
    status, _, (message,) = cli("train", "-q", data, *files, *noise, *options)
    assert status == 0 and "s0-3: it would not align" in message
    assert errors(tiny, tmp_path / "model", "hissing") <= 3


def test_a_noisy_copy_has_the_pdfs_of_its_original(tiny, plain):
    clean = wfstasr.aligned_frames(tiny / "test", plain)
    both, reseeded = (
        wfstasr.aligned_frames(tiny / "test", plain, mix_noise=tiny / "noise", seed=n)
        for n in (0, 1)
    )
    assert len(both) == 2 * len(clean) == 40
    for alone, original, copy, other in zip(clean, both, both[20:], reseeded[20:]):
        assert alone.words == copy.words == (tiny / f"test/{copy.id}.txt").read_text().split()
        assert (alone.features == original.features).all() and (alone.pdfs == copy.pdfs).all()
        assert copy.features[:, 0].std() < original.features[:, 0].std()
        assert (copy.features != other.features).any()
        best = plain.scorer(plain.features.window(original.features)).argmax(axis=1)
        assert (best == original.pdfs).mean() > 0.7


def test_features_take_no_noise_unless_their_audio_is_there_too(tiny, plain, tmp_path):
    paths = sorted(tiny.glob("train/*.wav"))
    for path in paths:
        frames = plain.features.frontend(Audio.from_array(*soundfile.read(path)))
        np.save(tmp_path / f"{path.stem}.npy", frames)
    for table, entry in {
        "feats.scp": lambda path: f"{path.stem}.npy",
        "text": lambda path: path.with_suffix(".txt").read_text(),
    }.items():
        (tmp_path / table).write_text("".join(f"{p.stem} {entry(p)}\n" for p in paths))
    options = {"mix_noise": tiny / "noise", "until": "monophones"}
    arguments = tmp_path, tiny / "lexicon.txt", tmp_path / "model"
    with pytest.raises(wfstasr.InputError, match=r"mixed into audio.* leave out mix_noise="):
        wfstasr.train(*arguments, **options)
    with pytest.raises(wfstasr.InputError, match="only features for s0-0"):
        wfstasr.train(*arguments, **options, feature_config=tiny / "plain/mfcc.conf")
    with pytest.raises(wfstasr.InputError, match="only features for s0-0"):
        wfstasr.aligned_frames(tmp_path, plain, mix_noise=tiny / "noise")
    (tmp_path / "wav.scp").write_text("".join(f"{path.stem} {path}\n" for path in paths))
    assert len(wfstasr.aligned_frames(tmp_path, plain, mix_noise=tiny / "noise")) == 2 * len(paths)
    assert errors(tiny, wfstasr.train(*arguments, **options).model, "hissing") <= 3


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ("--mix-noise silent.wav", "silent.wav: this noise is silent"),
        ("--mix-noise broken.wav", "broken.wav: cannot read this as audio"),
        ("--mix-noise features.npy", "features.npy: these are features"),
        ("--mix-noise missing.wav", "missing.wav"),
        ("--mix-noise empty", "empty: there is no audio"),
        ("--snr 0 10", "--snr goes with noise to mix in; add --mix-noise"),
        ("--mix-noise silent.wav --snr 10 -5", "the lowest and then the highest"),
        ("--mix-noise silent.wav --snr nan 5", "the lowest and then the highest"),
    ],
)
def test_bad_noise_gives_one_message(tiny, cli, tmp_path, monkeypatch, options, problem):
    monkeypatch.chdir(tmp_path)
    soundfile.write("silent.wav", np.zeros(RATE), RATE)
    (tmp_path / "broken.wav").write_text("not audio")
    (tmp_path / "empty").mkdir()
    np.save("features.npy", np.zeros((9, 13), np.float32))
    files = tiny / "train", "--lexicon", tiny / "lexicon.txt", "-o", "model"
    status, _, (message,) = cli("train", "-q", *files, *options.split())
    assert status == 2 and problem in message


def test_a_tdnn_takes_recordings_of_noise_or_a_number(tiny, plain, cli, tmp_path):
    extra("torch"), extra("onnx"), extra("onnxruntime")
    command = "train", "-q", tiny / "train", "--tdnn", "--model", tiny / "plain", "--jobs", 1
    for name, noise in (
        ("mixed", ["--mix-noise", tiny / "noise", "--snr", -10, 0]),
        ("steady", ["--noise", 0]),
    ):
        options = "--epochs", 12, "--width", 48, *noise
        assert cli(*command, *options, "-o", tmp_path / name)[0] == 0
    assert errors(tiny, tmp_path / "mixed", "test") <= 4
    # The voice network would take so faint a voice for no speech at all.
    models = (wfstasr.load_model(tmp_path / name, denoise=False) for name in ("mixed", "steady"))
    with_noise, without = (errors(tiny, model, "roaring") for model in models)
    assert with_noise < without / 2


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    return importlib.import_module


def run_example(name, tiny, test, *more):
    """Run a program as a user would, and return the error rates that it prints."""
    paths = [tiny / each for each in ("train", "lexicon.txt", "lm.arpa", test, "test.txt", *more)]
    done = subprocess.run([sys.executable, EXAMPLES / name, *paths], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return {name: float(wer) for name, wer in (n.split(": WER ") for n in done.stdout.splitlines())}


def test_the_bands_are_the_filterbank_of_the_audio(example):
    bands, audio = example("bands"), Audio.from_array(hiss(0, 4000), RATE)
    settings = {"num_mel_bins": bands.BANDS, "use_energy": False}
    cepstra = KaldiFrontend(num_ceps=bands.BANDS, cepstral_lifter=0, **settings)(audio)
    energies = KaldiFrontend(filterbank=True, **settings)(audio)
    assert bands.log_energies(cepstra) == pytest.approx(energies, abs=1e-3)


def test_hmm2_sums_over_every_path_across_frequency(example):
    hmm2, random = example("hmm2"), np.random.default_rng(0)
    means = random.normal(0, 0.5, (hmm2.STATES, 2, 3))
    deviations = random.uniform(0.8, 1.5, means.shape)
    weights = np.array([0.3, 0.7])
    stay = random.uniform(0.3, 0.8, hmm2.STATES)
    frame = random.standard_normal((1, 3 * hmm2.PLACES))
    logs = norm.logpdf(frame.reshape(-1, 1, 1, 3), means, deviations).sum(axis=3) + np.log(weights)
    emissions, places = logsumexp(logs, axis=2), np.arange(hmm2.PLACES)
    total, occupancy = 0, np.zeros_like(emissions)
    for moves in itertools.combinations(places[1:], hmm2.STATES - 1):
        path = np.searchsorted(moves, places, side="right")
        steps = stay ** (np.bincount(path) - 1) * (1 - stay)
        chance = steps.prod() * np.exp(emissions[places, path].sum())
        total += chance
        occupancy[places, path] += chance

    at_zero = norm.logpdf(0, means, deviations).sum(axis=2) + np.log(weights)
    form = np.dstack([means / deviations**2, -0.5 / deviations**2, at_zero])
    scorer = hmm2.Hmm2(form[:, :, None], stay[:, None])
    assert scorer.within(frame, 0, 1).item() == pytest.approx(np.log(total))
    shares = hmm2.expected(form, stay, hmm2.powers(frame))
    assert shares.sum(axis=(2, 3)) == pytest.approx(occupancy / total)


def test_hmm2_learns_where_a_spectrum_changes(example):
    hmm2, random = example("hmm2"), np.random.default_rng(0)
    levels = np.repeat([-4, 4, -4, 4], [2, 4, 3, 2]).repeat(3)
    _, stay = hmm2.train_pdf(levels + random.standard_normal((500, len(levels))), passes=30)
    assert 1 / (1 - stay) == pytest.approx([2, 4, 3, 2], abs=0.1)


def test_hmm2_recognises_speech(tiny):
    assert run_example("hmm2.py", tiny, "test")["HMM2"] < 5


def test_the_rules_of_multi_band_against_counting(example):
    torch = extra("torch")
    multi_band = example("multi_band")
    assert len(set(multi_band.SUBSETS)) == 2**4 - 1
    posteriors = np.random.default_rng(0).dirichlet(np.ones(5), (4, 1))
    outcomes = np.array(list(itertools.product([False, True], repeat=4)))[1:, :, None, None]
    some_right = np.where(outcomes, posteriors, 1 - posteriors).prod(axis=1).sum(axis=0)
    combined = multi_band.product_of_errors(torch.tensor(posteriors)).numpy()
    assert combined == pytest.approx(some_right / some_right.sum())
    one_and_two_bits = torch.tensor([[[0.5, 0.5, 0, 0]], [[0.25] * 4]])
    combined = multi_band.full_combination(one_and_two_bits).numpy()
    assert combined == pytest.approx(np.array([[5, 5, 1, 1]]) / 12, abs=1e-3)


def test_multi_band_recognises_speech_by_each_rule(tiny, example, tmp_path):
    extra("torch")
    gmm = example("bands").monophones(tiny / "train", tiny / "lexicon.txt", tmp_path)
    utterances = wfstasr.aligned_frames(tiny / "train", gmm)
    models = example("multi_band").multi_band_models(gmm, utterances, steps=100)
    clean = {name: errors(tiny, model, "test") for name, model in models.items()}
    assert max(clean.values()) <= 3, clean


def test_noise_in_one_band_reaches_only_the_experts_that_have_it(example):
    extra("torch")
    multi_band = example("multi_band")
    energies = np.zeros((20, multi_band.BANDS), np.float32)
    energies[:, 13] = 3
    inputs = multi_band.windows(dct(energies, norm="ortho"))
    for subset in multi_band.SUBSETS:
        loudest = multi_band.heard_by(subset, inputs).abs().max().item()
        assert loudest == pytest.approx(float(2 in subset), abs=1e-4)


def test_the_noise_estimate_is_the_mean_of_the_quietest_past_frames(example):
    aware = example("noise_aware")
    frames = np.random.default_rng(0).standard_normal((aware.PAST + 20, 3))
    for n, row in enumerate(aware.with_estimate(frames)):
        past = frames[n : n + aware.PAST + 1].tolist()
        assert row == pytest.approx([*past[-1], *np.mean(sorted(past)[: aware.QUIETEST], axis=0)])


def test_a_noise_aware_tdnn_hears_a_stream_in_any_chunks(tiny, hardened, example, tmp_path):
    extra("torch"), extra("onnx"), extra("onnxruntime")
    utterances = wfstasr.aligned_frames(tiny / "train", hardened, mix_noise=tiny / "noise")
    options = {"epochs": 10, "width": 48, "jobs": 1}
    model = example("noise_aware").noise_aware_model(hardened, utterances, tmp_path, **options)
    assert errors(tiny, model, "hissing") <= 4
    asr = wfstasr.Recognizer(model=model, lm=tiny / "lm.arpa")
    samples = soundfile.read(tiny / "hissing/s0-0.wav")[0]
    costs = []
    for count in (1, 37):
        with asr.stream(RATE) as stream:
            results = [r for chunk in np.array_split(samples, count) for r in stream.feed(chunk)]
            costs.append([result.cost for result in results + stream.finish()])
    assert costs[0] and costs[0] == pytest.approx(costs[1], rel=1e-4)

"""Ways to train for noise, on AN4. No noise of a test is heard in training.

Training mixes in its own synthesised noise, or files of babble, hum, knocks, music and coloured
noise. Ratios are between the loudest 128 ms of speech and of noise.
"""

import dataclasses
import logging
import sys
import time

import noises
import numpy as np
import soundfile
from harness import ROOT, SHARED, chosen, main, row, transcripts

import wfstasr
from wfstasr.training.noise import mixed, stretch_of

sys.path.append(str(ROOT / "examples/training_for_noise"))

AN4 = SHARED / "data/an4"
LEXICON = AN4 / "an4.dic"
RATE = noises.RATE
EPOCHS = 10
TABLES = ("text", "utt2spk", "wav.scp")


def white():
    return np.random.default_rng(0).standard_normal(60 * RATE)


def siren():
    """A tone that wails between 800 and 1,400 Hz, once every two seconds."""
    hertz = 1100 + 300 * np.sin(np.pi * np.arange(60 * RATE) / RATE)
    return np.sin(2 * np.pi * np.cumsum(hertz) / RATE)


def kitchen():
    return soundfile.read(SHARED / "data/noise/kitchen.flac")[0]


TESTS = {"clean": None, "white": (white, 20), "siren": (siren, 10), "kitchen": (kitchen, 12)}


def part_of(source, folder, keep, noise=None, decibels=0):
    """Write a data folder with the utterances whose ids `keep` picks, and with any noise added."""
    if (folder / "wav.scp").exists():
        return folder
    folder.mkdir(exist_ok=True)
    tables = {name: transcripts((source / name).read_text()) for name in TABLES}
    ids = keep(tables["text"])
    random = np.random.default_rng(0)
    samples = noise() if noise else None
    for id in ids:
        path = source / tables["wav.scp"][id]
        if noise:
            speech = soundfile.read(path)[0]
            both = mixed(speech, stretch_of(samples, len(speech), random), decibels, RATE)
            path = folder / f"{id}.wav"
            soundfile.write(path, both, RATE, "FLOAT")
        tables["wav.scp"][id] = path
    for name, table in tables.items():
        (folder / name).write_text("".join(f"{id} {table[id]}\n" for id in ids))
    return folder


def training_noise(work):
    folder = work / "training-noise"
    folder.mkdir(exist_ok=True)
    kinds = (noises.steady, noises.gusts, noises.knocks, noises.hum, noises.music, noises.babble)
    for seed, kind in enumerate(4 * kinds):
        if not (path := folder / f"{seed}.wav").exists():
            soundfile.write(path, noises.noise(kind, seed, 8), RATE)
    return folder


def error_rate(asr, folder):
    return wfstasr.score(folder / "text", asr.decode_all(folder)).wer


def recognizer(model):
    return wfstasr.Recognizer(model=model, lm=AN4 / "an4.lm", confidence=False)


def report(what, model, work, remark=""):
    asr = recognizer(model)
    rates = []
    for name, noise in TESTS.items():
        folder = part_of(AN4 / "test", work / f"test-{name}", chosen, *(noise or ()))
        rates.append(f"{name} {error_rate(asr, folder):.1f}")
    row(what, "", f"WER {', '.join(rates)}", remark)


def trained(what, work, train, *arguments, **options):
    started = time.process_time()
    model = train(AN4 / "train", *arguments, jobs=1, **options).model
    report(what, model, work, f"{time.process_time() - started:.0f} s of CPU")


def gmm(work):
    trained("GMM, no noise", work, wfstasr.train, LEXICON, work / "clean-gmm")
    trained("GMM, synthesised noise", work, wfstasr.train, LEXICON, work / "gmm", mix_noise=True)


def recordings(work):
    noise = training_noise(work)
    trained(
        "GMM, files of noise", work, wfstasr.train, LEXICON, work / "files-gmm", mix_noise=noise
    )


def tdnn(work):
    """Both networks take the same number of steps, on the GMM of the part `gmm`."""
    folders = work / "gmm", work / "tdnn"
    options = {"epochs": EPOCHS, "criterion": "ce"}  # as in the example that they are compared with
    trained("TDNN, no noise", work, wfstasr.train_tdnn, *folders, **options)
    trained(
        "TDNN, synthesised noise", work, wfstasr.train_tdnn, *folders, mix_noise=True, **options
    )


def noise_aware(work):
    """The example's network, and the same one with zeros in place of its estimate."""
    from noise_aware import PAST, noise_aware_model, with_estimate

    def with_zeros(frames):
        return np.hstack([frames, 0 * frames])[PAST:]

    model = wfstasr.load_model(work / "gmm")
    utterances = wfstasr.aligned_frames(AN4 / "train", model, mix_noise=True)
    options = {"epochs": EPOCHS // 2, "width": 288, "jobs": 1}  # it hears each utterance twice
    for what, extend in (("Noise-aware TDNN", with_estimate), ("With no estimate", with_zeros)):
        report(what, noise_aware_model(model, utterances, work, extend, **options), work)


def bands(work):
    """These train on clean speech. Every fifth speaker is held out, to choose each LM weight."""
    from bands import monophones
    from hmm2 import hmm2_models
    from multi_band import multi_band_models

    def held_out(ids):
        speakers = sorted({id.split("-")[0] for id in ids})[2::5]
        return [id for id in ids if id.split("-")[0] in speakers]

    def others(ids):
        return sorted(set(ids) - set(held_out(ids)))

    train = part_of(AN4 / "train", work / "most-speakers", others)
    tuning = part_of(AN4 / "train", work / "held-out", lambda ids: held_out(ids)[::3])
    base = monophones(train, LEXICON, work)
    utterances = wfstasr.aligned_frames(train, base)
    for make_models in (hmm2_models, multi_band_models):
        for name, model in make_models(base, utterances).items():
            weighted = [
                dataclasses.replace(model, defaults=model.defaults.changed(lm_weight=weight))
                for weight in (3, 6, 12)
            ]
            best = min(weighted, key=lambda each: error_rate(recognizer(each), tuning))
            report(f"Monophones, {name}", best, work, f"LM weight {best.defaults.lm_weight:g}")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    main(__doc__, [gmm, recordings, tdnn, noise_aware, bands], takes_part=True)

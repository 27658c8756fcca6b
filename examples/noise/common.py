"""What the programs here share: a recording's bands and pauses, and the command line."""

import argparse
import dataclasses
import functools

import numpy as np

import wfstasr

LEVEL_FRAMES = 21  # a level is averaged over this many frames, so that a stop is not a pause
PAUSE_RANGE = 0.25  # a pause is in this lowest part of the range from the noise to the speech
ABSENT_NATS = 4.5  # this is 20 dB


@functools.cache
def plain_model():
    """The English model, without the network that takes noise out by default."""
    return wfstasr.load_model(denoise=False)


def log_bands(model, audio, **settings):
    """The log energies [frame, band] that the model's cepstra are made from."""
    frontend = model.features.frontend
    # With a cepstrum for each band and no lifter, the transform is orthogonal and loses nothing.
    whole = dataclasses.replace(frontend, ncep=frontend.nfilt, lifter=0, **settings)
    _, to_cepstra = whole.bands()
    bands = whole(audio) @ to_cepstra.T
    if not len(bands):
        raise wfstasr.InputError("the audio is shorter than one frame")
    return bands.astype(float)


def pauses_and_speech(logs):
    """Mark the frames of a log spectrum [frame, band] that are surely noise, and surely speech."""
    padded = np.pad(logs.mean(axis=1), LEVEL_FRAMES // 2, "edge")
    levels = np.convolve(padded, np.ones(LEVEL_FRAMES) / LEVEL_FRAMES, "valid")
    noise, speech = np.quantile(levels, [0.1, 0.98])
    return levels <= noise + PAUSE_RANGE * (speech - noise), levels >= (noise + speech) / 2


def absent_bands(bands):
    """Mark the bands above the recording's bandwidth, which hold only what the window leaks."""
    levels = bands.mean(axis=0)
    is_faint = levels < np.median(levels) - ABSENT_NATS
    return np.logical_and.accumulate(is_faint[::-1])[::-1]


def with_model(asr, model):
    """A recognizer with the same graph and options, and another model's scores."""
    return wfstasr.Recognizer(graph=asr.graph, model=model, **dataclasses.asdict(asr.options))


def main(decode, description):
    """Print what `decode(recognizer, audio)` hears in each file on the command line."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("audio", nargs="+", help="files with one utterance each")
    words = parser.add_mutually_exclusive_group()
    words.add_argument("--lm", help="a language model (default: the English one)")
    words.add_argument("--grammar", help="a grammar's file or name")
    options = parser.parse_args()
    try:
        asr = wfstasr.Recognizer(model=plain_model(), lm=options.lm, grammar=options.grammar)
        for path in options.audio:
            result = decode(asr, wfstasr.Audio.from_file(path))
            print(result.text if result.accepted else "(rejected)")
    except (wfstasr.InputError, OSError) as error:
        parser.exit(2, f"{parser.prog}: {error}\n")

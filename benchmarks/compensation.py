"""The ways to compensate for noise and narrow bands in examples/noise, beside the default.

All use the English model with rejection off. Their constants were chosen on some of the
even-numbered utterances, so `--every 2 --first 1` takes only the others.
"""

import json
import sys
import time
import zlib

import numpy as np
import soundfile
import soxr
from harness import DEV, ROOT, SHARED, chosen, files_of, main, row, run, transcripts, wer

import wfstasr

sys.path.append(str(ROOT / "examples/noise"))

import lm_weight
import unreliable_bands
import vts
import wiener
from common import plain_model

COFFEE = SHARED / "data/coffee"


def as_it_is(asr, audio):
    return asr.decode(audio.samples, sample_rate=audio.rate)


def methods(**language):
    """Yield each method's name, its recognizer and its way to decode."""
    plain = wfstasr.Recognizer(model=plain_model(), threshold=0, confidence=False, **language)
    yield "none", plain, as_it_is
    yield "Wiener filter", plain, wiener.decode
    yield "vector Taylor series", plain, vts.decode
    yield "without unreliable bands", plain, unreliable_bands.decode
    yield "LM weight by entropy", plain, lm_weight.decode
    default = wfstasr.Recognizer(threshold=0, confidence=False, **language)
    yield "default", default, as_it_is
    yield "default after a Wiener filter", default, wiener.decode
    yield "default with an LM weight by entropy", default, lm_weight.decode
    if "grammar" not in language:  # the noisy orders have hardly any unreliable bands
        yield "default without unreliable bands", default, unreliable_bands.decode


def in_noise(work, files, noise, decibels):
    """The files as mix-noise adds a noise to them."""
    folder = work / f"{zlib.crc32(repr(files).encode()):x}-{noise}-{decibels}"
    if not (folder / "mixed").exists():
        (folder / "clean").mkdir(parents=True, exist_ok=True)
        for id, path in files.items():
            (folder / f"clean/{id}.flac").unlink(missing_ok=True)
            (folder / f"clean/{id}.flac").symlink_to(path.resolve())
        run(
            f"{sys.executable} {SHARED}/tools/mix-noise {folder}/clean "
            f"{SHARED}/data/noise/{noise}.flac {decibels} {folder}/partial"
        )
        (folder / "partial").rename(folder / "mixed")
    return {id: wfstasr.Audio.from_file(folder / f"mixed/{id}.flac") for id in files}


def at_8_khz(path):
    samples, rate = soundfile.read(path)
    narrow = np.clip(soxr.resample(samples, rate, 8000) * 32768, -32768, 32767)
    return wfstasr.Audio.from_array(narrow.round().astype(np.int16), 8000)


def compare(conditions, judge, **language):
    """Print a row for each method in each condition, which maps ids to audio."""
    for method, asr, decode in methods(**language):
        for condition, recordings in conditions.items():
            started = time.process_time()
            results = {id: decode(asr, audio) for id, audio in recordings.items()}
            seconds = time.process_time() - started
            row(f"{condition}: {method}", "", judge(results), f"{seconds:.1f} s of CPU")


def coffee(work):
    lines = (COFFEE / "slots.jsonl").read_text("utf-8").splitlines()
    slots = {order["id"]: order["slots"] for order in map(json.loads, lines)}
    files = {id: COFFEE / f"audio/{id}.flac" for id in chosen(slots)}

    def right(results):
        count = sum(result.slots == slots[id] for id, result in results.items())
        return f"{100 * count / len(results):.1f}% of {len(results)} right"

    conditions = {
        "`coffee`, kitchen 6 dB": in_noise(work, files, "kitchen", 6),
        "`coffee`, babble 12 dB": in_noise(work, files, "babble", 12),
    }
    compare(conditions, right, grammar=COFFEE / "coffee.gram")


def _dictation(conditions):
    said = transcripts((DEV / "text").read_text("utf-8"))

    def errors(results):
        heard = {id: result.text for id, result in results.items()}
        return wer(heard, {id: said[id] for id in heard})

    compare(conditions, errors)


def narrow(work):
    _dictation({"`libri-dev`, 8 kHz": {id: at_8_khz(path) for id, path in files_of(DEV).items()}})


def noisy(work):
    _dictation({"`libri-dev`, kitchen 18 dB": in_noise(work, files_of(DEV), "kitchen", 18)})


def clean(work):
    files = files_of(DEV)
    _dictation({"`libri-dev`": {id: wfstasr.Audio.from_file(path) for id, path in files.items()}})


if __name__ == "__main__":
    main(__doc__, [coffee, narrow, noisy, clean], takes_part=True)

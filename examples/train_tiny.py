"""Train a model of a made-up language on synthesised speech, and test it on new voices."""

import itertools
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile

import wfstasr

RATE = 16000
# The resonances of each phone, in hertz. The last two are hisses.
PHONES = {
    "a": (750, 1200, 2600),
    "i": (300, 2300, 3000),
    "u": (320, 800, 2400),
    "e": (500, 1850, 2550),
    "m": (250, 1000, 2100),
    "s": (5000, 6500, 7200),
    "x": (1500, 2600, 3800),
}
WORDS = ["masi", "sume", "xami", "isa", "muxe", "sexu", "ame", "usim"]


def synthesise(words, voice, random):
    """Pulses or noise through moving resonances. `voice` is a pitch and a scale for those."""
    pitch, scale = voice
    phones = [None]
    for word in words:
        phones += [*word, *[None] * (random.random() < 0.4)]
    steps = [phone for phone in [*phones, None, None] for _ in range(random.integers(7, 14))]
    hertz, window = np.fft.rfftfreq(320, 1 / RATE), np.hanning(320)
    pulses = np.diff(np.floor(np.arange(160 * len(steps) + 161) * pitch / RATE)) * 12
    sound, formants = 0.002 * random.standard_normal(len(pulses)), np.array(PHONES["e"], float)
    for n, phone in enumerate(steps):
        if phone:
            formants += 0.5 * (scale * np.array(PHONES[phone]) - formants)
            part = slice(160 * n, 160 * n + 320)
            source = random.standard_normal(320) if phone in "sx" else pulses[part]
            gain = (1 / (1 + ((hertz - formants[:, None]) / 90) ** 2)).sum(axis=0)
            sound[part] += 0.1 * np.fft.irfft(np.fft.rfft(source * window) * gain)
    return sound


def write_corpus(folder, speakers, sentences, seed):
    """Recordings with their transcripts beside them, and who speaks each."""
    random, names = np.random.default_rng(seed), []
    folder.mkdir(parents=True)
    for speaker in range(speakers):
        voice = random.uniform(90, 220), random.uniform(0.92, 1.08)
        for n in range(sentences):
            words, name = random.choice(WORDS, random.integers(2, 5)), f"s{speaker}-{n}"
            soundfile.write(folder / f"{name}.wav", synthesise(words, voice, random), RATE)
            (folder / f"{name}.txt").write_text(" ".join(words))
            names.append(f"{name} s{speaker}\n")
    (folder / "utt2spk").write_text("".join(names))


def write_examples(folder):
    """One speaker says five of the words three times each, and then a sentence and another word."""
    random, voice = np.random.default_rng(2), (150, 1.0)
    (folder / "examples").mkdir()
    for word, take in itertools.product(WORDS[:5], range(3)):
        path = folder / f"examples/{word}-{take}.wav"
        soundfile.write(path, synthesise([word], voice, random), RATE)
        path.with_suffix(".txt").write_text(word)
    for name, words in (("sentence", ["sume", "isa", "masi"]), ("other", ["usim"])):
        soundfile.write(folder / f"{name}.wav", synthesise(words, voice, random), RATE)


def write_data(folder):
    write_corpus(folder / "train", speakers=8, sentences=12, seed=0)
    write_corpus(folder / "test", speakers=2, sentences=10, seed=1)
    write_examples(folder)
    (folder / "lexicon.txt").write_text("".join(f"{w} {' '.join(w)}\n" for w in WORDS))
    texts = {path.stem: path.read_text() for path in sorted(folder.glob("test/*.txt"))}
    (folder / "test.txt").write_text("".join(f"{id} {text}\n" for id, text in texts.items()))
    (folder / "sentences.txt").write_text("".join(f"{a} {b}\n" for a in WORDS for b in WORDS))


def main(folder):
    write_data(folder)
    model = wfstasr.train(folder / "train", folder / "lexicon.txt", folder / "model").model
    lm = wfstasr.ngram.train(folder / "sentences.txt", order=1)
    results = wfstasr.Recognizer(model=model, lm=lm).decode_all(folder / "test")
    print(wfstasr.score(folder / "test.txt", results))


if __name__ == "__main__":
    if len(sys.argv) > 1:  # only write the data, into this folder
        write_data(Path(sys.argv[1]))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            main(Path(scratch))

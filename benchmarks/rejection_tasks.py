"""Grammars with speech inside and outside them, for fitting and checking rejection.

The two halves have different speakers and different grammars. Neither uses commands.gram.
"""

import random
from dataclasses import dataclass

import numpy as np
import soundfile
from harness import DEV, SHARED, transcripts

import wfstasr
from wfstasr.grammar import Grammar, one_of, optional, repeat, sequence
from wfstasr.language.written.numbers import TENS, UNITS

RATE = 16000
LETTER, DIGIT = one_of(*"abcdefghijklmnopqrstuvwxyz"), one_of("oh", *UNITS[:10])
NUMBER = one_of("oh", "hundred", "thousand", *UNITS, *TENS)


@dataclass
class Task:
    name: str
    grammar: Grammar
    clips: list  # of (samples, what was said)


def an4_clips(part, step):
    folder = SHARED / "data/an4" / part
    paths = transcripts((folder / "wav.scp").read_text())
    said = list(transcripts((folder / "text").read_text().lower()).items())[::step]
    return [(soundfile.read(folder / paths[id], dtype="float32")[0], text) for id, text in said]


def book_clips(half):
    """Phrases between pauses, and single words set in their recording's own background."""
    said = transcripts((DEV / "text").read_text())
    speakers = sorted({id.split("-")[0] for id in said})[half::2]
    aligner, phrases, words = wfstasr.Recognizer(grammar=["yes"], threshold=0, beam=40), [], []
    for id in (id for id in said if id.split("-")[0] in speakers):
        samples = soundfile.read(DEV / f"audio/{id}.flac", dtype="float32")[0]
        aligner.use(grammar=[said[id]])
        found = aligner.decode(samples, sample_rate=RATE).words
        quiet, group = samples[: int(RATE * min(0.25, max(found[0].start - 0.05, 0)))], []
        for word, after in zip(found, [*found[1:], None]):
            group.append(word)
            if not after or after.start - word.end > 0.2:
                start, end = (
                    int(RATE * t) for t in (max(group[0].start - 0.15, 0), word.end + 0.15)
                )
                phrases += [(samples[start:end], " ".join(w.word for w in group))] * (
                    len(group) < 9
                )
                group = []
            if word.end - word.start > 0.3 and len(words) < 5 * len(phrases):
                words.append(
                    (
                        np.concatenate(
                            [quiet, samples[int(RATE * word.start) : int(RATE * word.end)], quiet]
                        ),
                        word.word,
                    )
                )
    return phrases, words[::2]


def noise_clips(seed):
    """Silence, hiss, rumble, hum, beeps and knocks."""
    random, clips = np.random.default_rng(seed), []
    for n in range(90):
        t = np.arange(int(RATE * random.uniform(0.5, 3))) / RATE
        white = random.standard_normal(len(t))
        coloured = np.fft.irfft(
            np.fft.rfft(white) / np.arange(1, len(t) // 2 + 2) ** random.uniform(0, 1), len(t)
        )
        burst = np.exp(-np.abs(t - t.mean()) / random.uniform(0.02, 0.3))
        tone = np.sin(2 * np.pi * random.uniform(50, 2000) * t)
        sound = [
            0 * t,
            white,
            coloured,
            tone + 0.05 * white,
            (burst + 0.01) * coloured,
            (burst > 0.3) * tone + 0.01 * white,
        ][n % 6]
        level = 10 ** random.uniform(-3.5, -0.5) / max(np.abs(sound).max(), 1e-9)
        clips.append(((level * sound).astype(np.float32), None))
    return clips


def tasks(half):
    """Half 0 is for fitting, and half 1 for checking."""
    chooser, noise = random.Random(half), noise_clips(half)
    an4 = an4_clips("test", 1) if half else an4_clips("train", 2)
    phrases, words = book_clips(half)
    lexicon = wfstasr.Pronunciations().lexicon
    vocabulary = [
        word
        for word in wfstasr.NgramModel.read(SHARED / "lm/en-us-small.arpa.gz").words[::7]
        if word.isalpha() and lexicon.numbers_of(word)
    ]

    def listed(clips, size):
        own = sorted({text for _, text in clips})
        chosen = chooser.sample(own, min(size, len(own) // 2))
        lengths = [len(chooser.choice(own).split()) for _ in range(size - len(chosen))]
        return Grammar.from_phrases(
            chosen + [" ".join(chooser.sample(vocabulary, n)) for n in lengths]
        )

    if half:
        bodies = {
            "yes or no": one_of("yes", "no"),
            "numbers in a loop": repeat(NUMBER),
            "a word, then digits or letters": sequence(one_of("enter", "call"), repeat(DIGIT)),
            "letters, then digits": sequence(
                optional(one_of("erase", "rubout")), repeat(LETTER), repeat(DIGIT, 0)
            ),
        }
    else:
        bodies = {
            "go or stop": one_of("go", "stop"),
            "three controls": one_of("help", "start", "repeat"),
            "digits in a loop": repeat(DIGIT),
            "letters in a loop": repeat(LETTER),
            "dial": sequence("dial", repeat(NUMBER)),
            "spell": sequence(one_of("spell", "delete"), repeat(LETTER), repeat(NUMBER, 0)),
        }
    for name, body in bodies.items():
        yield Task(name, Grammar.of(body), an4 + phrases[::4] + words[::8] + noise)
    for size in (2, 20, 200, 2000):
        yield Task(f"{size:,} words", listed(words, size), words + phrases[::4] + noise)
    for size in (20, 2000):
        yield Task(f"{size:,} phrases", listed(phrases, size), phrases + words[::8] + noise)

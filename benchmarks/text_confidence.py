"""Fit and check the confidence weights of a family that writes text: MODEL [fit] [check].

Of each set, sorted by id, the even-numbered clips are for fitting and the odd ones for checking.
"""

import argparse
import json
import logging
import re
import sys
from collections import Counter
from dataclasses import dataclass
from functools import cache
from unittest import mock

import numpy as np
import soundfile
import soxr
from harness import DEV, SHARED, main, row, store_weights, transcripts
from rejection import regression
from rejection_tasks import RATE, noise_clips

import wfstasr
from wfstasr.acoustic.calibration import Calibration
from wfstasr.acoustic.letters import word_letters
from wfstasr.evaluation.edits import align_sentences
from wfstasr.language.grammar.numbers import UNITS

DATA = SHARED / "data"
COFFEE, COMMANDS = DATA / "coffee/coffee.gram", DATA / "commands/commands.gram"
OPTIONS = argparse.Namespace(model=None, clips=30)
# A result is rejected when the odds are this much against it. The fit's classes weigh the same,
# but most of what is said to a grammar is in it.
PRIOR_ODDS = 3
# Whisper is often sure of a wrong word in a long order, which then looks like an order for a drink
# that the grammar lacks. So its fit has higher odds, and those near misses count only this much.
WHISPER_ODDS, WHISPER_NEAR_MISSES = 5, 0.1


@dataclass
class Trial:
    """A grammar for a clip. `wanted` is a text or slots, or None if the clip is outside it."""

    task: str
    grammar: object
    wanted: str | dict | None

    def is_right(self, result):
        if isinstance(self.wanted, dict):
            return result.slots == self.wanted
        return bool(self.wanted) and word_letters(result.guess) == word_letters(self.wanted)


def samples_of(path):
    samples, rate = soundfile.read(path, dtype="float32")
    return samples if rate == RATE else soxr.resample(samples, rate, RATE)


def chosen(items, half, share=1.0):
    """Evenly spaced items of one half."""
    items = items[half::2]
    count = min(len(items), max(1, round(share * OPTIONS.clips)))
    return [items[n * len(items) // count] for n in range(count)]


def clips_of(folder, half, share=1.0):
    paths = transcripts((folder / "wav.scp").read_text("utf-8"))
    said = sorted(transcripts((folder / "text").read_text("utf-8")).items())
    return [(samples_of(folder / paths[id]), text) for id, text in chosen(said, half, share)]


def coffee_orders():
    lines = (DATA / "coffee/slots.jsonl").read_text("utf-8").splitlines()
    return sorted((order["id"], order["slots"]) for order in map(json.loads, lines))


def coffee_audio(id):
    return samples_of(next((DATA / "coffee/audio").glob(f"{id}.*")))


def trials(half):
    """Clips, each with grammars that have what it says, that nearly have it, and that are far."""
    for id, slots in chosen(coffee_orders(), half):
        drink = slots["coffeeDrink"].split()[-1]
        lacking = re.sub(rf"\b{drink}(?=;| \|)", "lemonade", COFFEE.read_text("utf-8"))
        yield coffee_audio(id), [Trial("coffee", COFFEE, slots), Trial("coffee", lacking, None)]
    for samples, text in clips_of(DATA / "commands/in-grammar", half, 0.6):
        yield samples, [Trial("commands", COMMANDS, text), Trial("far", COFFEE, None)]
    for samples, _ in clips_of(DATA / "commands/out-of-grammar", half, 0.6):
        yield samples, [Trial("commands", COMMANDS, None), Trial("far", ["yes", "no"], None)]
    for samples, text in clips_of(DATA / "digits", half):
        others = [digit for digit in UNITS[:10] if digit != text.lower()]
        yield samples, [Trial("digits", list(UNITS[:10]), text), Trial("digits", others, None)]
    for language in ("fr", "es"):
        folder = DATA / "phrases" / language
        phrases = sorted(set(transcripts((folder / "text").read_text("utf-8")).values()))
        for samples, text in clips_of(folder, half, 0.4):
            others = [each for each in phrases[::3] if word_letters(each) != word_letters(text)]
            yield samples, [Trial("phrases", phrases, text), Trial("phrases", others, None)]
    for samples, _ in chosen(noise_clips(0)[::5], half, 0.2):
        yield samples, [Trial("noise", ["yes", "no", "thank you"], None)]


@cache
def model():
    return wfstasr.load_model(OPTIONS.model)


def results(half, **options):
    """Each trial with its result. A clip is encoded once for all its grammars."""
    recognizer = wfstasr.Recognizer(model=model(), **options)
    kind = type(model().predictor)
    begin, encoded = kind.begin, {}

    def begin_once(predictor, samples):
        key = samples.tobytes()
        if key not in encoded:
            encoded[key] = begin(predictor, samples)
        return encoded[key]

    with mock.patch.object(kind, "begin", begin_once):
        for samples, listed in trials(half):
            encoded.clear()
            for trial in listed:
                yield trial, recognizer.decode(samples, sample_rate=RATE, grammar=trial.grammar)


def judged_words(half):
    """The confidence of each word of libri-dev that has no numeral, and whether it is right."""
    recognizer = wfstasr.Recognizer(model=model())

    def parts(text):
        return [part.hex() for part in word_letters(text).split(b"\1") if part]

    for samples, text in clips_of(DEV, half, 1.5):
        words = recognizer.decode(samples, sample_rate=RATE).words
        heard = [part for word in words for part in parts(word.word)]
        edits = iter(align_sentences([(parts(text), heard)])[0].replace("D", ""))
        for word in words:
            own = [next(edits) for _ in parts(word.word)]
            if own and not re.search(r"\d", word.word):
                yield word.confidence, set(own) == {"C"}


def fit_words(work):
    with mock.patch.object(Calibration, "probability", lambda _, judged, features: features):
        features, labels = zip(*judged_words(0))
    store_weights(model(), "word", regression(features, labels, np.ones(len(labels)))[0])


def fit_sentences(work):
    """Each task counts about equally. A wrong sentence for speech in the grammar is left out."""
    seen, examples = {}, []

    def keeping(calibration, judged, features):
        seen[judged] = features
        return 0.5

    with mock.patch.object(Calibration, "probability", keeping):
        for trial, result in results(0, threshold=0):
            features, is_right = seen.pop("sentence", None), trial.is_right(result)
            if features and (is_right or not trial.wanted):
                examples.append((features, is_right, trial.task))
    (work / "sentences.json").write_text(json.dumps(examples, default=float))
    store_weights(model(), "sentence", sentence_weights(examples))


def sentence_weights(examples):
    features, labels, tasks = zip(*examples)
    labels, counts = np.array(labels), Counter(zip(tasks, labels))
    weights = np.array([1 / (counts[key] + 30) for key in zip(tasks, labels.tolist())])
    odds = PRIOR_ODDS
    if "whisper" in OPTIONS.model.lower():
        odds = WHISPER_ODDS
        weights[(np.array(tasks) == "coffee") & ~labels] *= WHISPER_NEAR_MISSES
    weights[labels] *= odds * weights[~labels].sum() / weights[labels].sum()
    return regression(features, labels, weights)[0]


def fit(work):
    fit_words(work)
    fit_sentences(work)
    model.cache_clear()  # it has read the old weights


def check_words(work):
    chances, is_right = map(np.array, zip(*judged_words(1)))
    area = (chances[is_right][:, None] > chances[~is_right]).mean()
    error = np.abs(np.bincount((10 * chances).astype(int), chances - is_right)).sum() / len(chances)
    row("Words", "", f"AUC {area:.3f}, calibration error {error:.3f}", f"{len(chances):,} words")


def check_sentences(work):
    inside, outside = {}, {}
    for trial, result in results(1):
        if trial.wanted:
            inside.setdefault(trial.task, []).append(result.accepted and trial.is_right(result))
        else:
            outside.setdefault(trial.task, []).append(result.accepted)
    for task, accepted in outside.items():
        right = inside.get(task, [])
        others = f"accepts {sum(accepted)} of {len(accepted)} others"
        row(task, "", f"{sum(right)} of {len(right)} accepted and right" if right else "", others)


def check(work):
    check_words(work)
    check_sentences(work)


def run():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="such as openai/whisper-base")
    parser.add_argument("--clips", type=int, default=30, help="about how many to take of each set")
    rest = parser.parse_known_args(namespace=OPTIONS)[1]
    parts = [fit, check, fit_words, fit_sentences, check_words, check_sentences]
    if not any(part.__name__ in rest for part in parts):
        rest = ["check", *rest]
    sys.argv[1:] = rest
    logging.disable(logging.WARNING)
    main(__doc__, parts)


if __name__ == "__main__":
    run()

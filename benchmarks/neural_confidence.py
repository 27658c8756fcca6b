"""Fit the weights that judge a neural model's results, and check them on other trials.

`collect` decodes half 0 of neural_trials.py and keeps its features in the work folder, and `fit`
then takes a second. `check` decodes half 1. `fit_words` and `check_words` judge dictated words, and
are for models that write text.
"""

import argparse
import json
import logging
import re
import sys
from collections import Counter
from functools import cache
from unittest import mock

import numpy as np
from command_confidence import calibration_error, report
from harness import DEV, every, main, row, store_weights
from neural_trials import RATE, clips, clips_of
from scipy.optimize import minimize
from scipy.special import expit

import wfstasr
from wfstasr.acoustic.calibration import Calibration
from wfstasr.acoustic.frames import utterance_of
from wfstasr.acoustic.hearing import Hearing
from wfstasr.acoustic.letters import word_letters
from wfstasr.evaluation.edits import align_sentences
from wfstasr.lattice.confidence import Evidence

OPTIONS = argparse.Namespace(model="whisper-base")
PRIOR_ODDS = 4  # most of what is said to a grammar is in it
# A long sentence that differs from one of the grammar's in a single word is rare in use, and noise
# is common.
SHARES = {("coffee", False): 0.5, ("slots", False): 0.5, ("nearly", False): 0.5}
SHARES[("noise", False)] = 3
DECAY = 1e-3
# The way in which each feature may count. With so few clips, a free fit would turn some round.
SIGNS = dict.fromkeys(
    [
        "log odds of the meaning", "letters", "contrast of words", "gain less the graph's cost",
    ],
    1,
) | dict.fromkeys(
    [
        "rival meanings", "other voices", "their nearness", "whole deficit", "that a letter",
        "worst word for the length", "letters too many", "garbage near before",
        "garbage next before", "garbage next after", "contrast near after", "excess",
        "nothing was heard",
        "letters that differ", "worst token for the length", "whole excess",
    ],
    -1,
)  # fmt: skip


@cache
def model():
    return wfstasr.load_model(OPTIONS.model)


def decoder_of(samples):
    """A function from a recognizer to its result, which runs the network only once."""
    if not model().predictor:
        scores = Hearing(model()).unadapted(utterance_of(samples, model(), RATE)).all_scores()
        return lambda recognizer: recognizer.decode(scores, scores=True)
    kind, encoded = type(model().predictor), {}
    begin = kind.begin

    def begin_once(predictor, window):
        if (key := window.tobytes()) not in encoded:
            encoded[key] = begin(predictor, window)
        return encoded[key]

    def decode(recognizer):
        with mock.patch.object(kind, "begin", begin_once):
            return recognizer.decode(samples, sample_rate=RATE)

    return decode


def examples_of(some_clips):
    asr, seen = wfstasr.Recognizer(model=model(), grammar="yesno", threshold=0), []
    names = {}

    def keeping(evidence, words, reading):
        seen.append(evidence.sentence_features(words, reading))
        return 0.5

    with mock.patch.object(Evidence, "of_sentence", keeping):
        for clip in some_clips:
            if not (clip.is_english or model().predictor):
                continue
            decode = decoder_of(clip.samples)
            for trial in clip.trials:
                if id(trial.grammar) not in names:
                    names[id(trial.grammar)] = str(len(names)), trial.grammar
                    asr.use(names[id(trial.grammar)][0], grammar=trial.grammar)
                asr.use(names[id(trial.grammar)][0])
                seen.clear()
                result = decode(asr)
                yield {
                    "task": trial.task,
                    "room": clip.room,
                    "is_command": trial.wanted is not None,
                    "is_right": bool(seen) and trial.is_right(result),
                    "features": seen[-1] if seen else None,
                    "guess": result.guess,
                    "wanted": trial.wanted,
                }


def regression(features, labels, weights, signs):
    """The weights of the features in `signs`, where 1 and -1 keep one to that side of 0."""
    names = [name for name in features[0] if name in signs]
    x, y = np.array([[each[name] for name in names] for each in features]), np.array(labels, float)
    means, spreads, weights = x.mean(axis=0), x.std(axis=0) + 1e-6, weights / weights.sum()
    x = np.column_stack([(x - means) / spreads, np.ones(len(x))])

    def loss(fitted):
        odds, decayed = x @ fitted, DECAY * np.append(fitted[:-1], 0)
        value = weights @ (np.logaddexp(0, odds) - y * odds) + decayed @ fitted / 2
        return value, x.T @ (weights * (expit(odds) - y)) + decayed

    bounds = [{1: (0, None), -1: (None, 0), 0: (None, None)}[signs[name]] for name in names]
    fitted = minimize(loss, np.zeros(x.shape[1]), jac=True, bounds=[*bounds, (None, None)]).x
    slopes = fitted[:-1] / spreads
    return {"bias": fitted[-1] - slopes @ means} | dict(zip(names, slopes))


def sentence_weights(examples):
    """Each task counts about equally."""
    keys = [(each["task"], each["is_command"]) for each in examples]
    counts, is_command = Counter(keys), np.array([key[1] for key in keys])
    weights = np.array([1 / (counts[key] + 30) for key in keys])
    weights[is_command] *= PRIOR_ODDS * weights[~is_command].sum() / weights[is_command].sum()
    weights *= [SHARES.get(key, 1) for key in keys]
    judged = [n for n, each in enumerate(examples) if each["features"]]
    features, labels = ([examples[n][key] for n in judged] for key in ("features", "is_right"))
    return regression(features, labels, weights[judged], SIGNS)


def collect(work):
    examples = list(examples_of(list(clips(0))[:: every()]))
    (work / "examples.json").write_text(json.dumps(examples, default=float), "utf-8")


def fit(work):
    examples = json.loads((work / "examples.json").read_text("utf-8"))
    store_weights(model(), "sentence", sentence_weights(examples))
    model.cache_clear()  # it has read the old weights


def check(work):
    calibration = model().units.calibration
    examples = list(examples_of(list(clips(1))[:: every()]))
    report(examples, lambda features: calibration.probability("sentence", features))


def judged_words(half):
    """The confidence of each word of libri-dev that has no numeral, and whether it is right."""
    recognizer = wfstasr.Recognizer(model=model())

    def parts(text):
        return [part.hex() for part in word_letters(text).split(b"\1") if part]

    for samples, text in clips_of(DEV, half, 45):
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
    signs = {name: 0 for name in features[0] if name != "bias"}
    store_weights(model(), "word", regression(features, labels, np.ones(len(labels)), signs))
    model.cache_clear()


def check_words(work):
    chances, is_right = map(np.array, zip(*judged_words(1)))
    area = (chances[is_right][:, None] > chances[~is_right]).mean()
    error = calibration_error(chances, is_right)
    row("Words", "", f"AUC {area:.3f}, calibration error {error:.3f}", f"{len(chances):,} words")


def run():
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("--model")
    rest = parser.parse_known_args(namespace=OPTIONS)[1]
    parts = [collect, fit, check, fit_words, check_words]
    sys.argv[1:] = rest if any(part.__name__ in rest for part in parts) else ["check", *rest]
    logging.disable(logging.WARNING)
    main(f"{__doc__}\n--model names the model.", parts, takes_part=True)


if __name__ == "__main__":
    run()

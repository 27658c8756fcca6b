"""Fit the network that judges commands for models with HMMs, and check it on other trials.

`collect` decodes the trials of command_trials.py, and keeps their features in the work folder.
`fit` and `check` then take seconds.
"""

import json
import logging
from collections import Counter, defaultdict
from functools import cache
from unittest import mock

import numpy as np
from command_trials import RATE, Trials
from harness import every, main, row, store_weights
from scipy.optimize import minimize
from scipy.special import expit

import wfstasr
from wfstasr.acoustic.frames import utterance_of
from wfstasr.acoustic.hearing import Hearing
from wfstasr.lattice.confidence import Evidence
from wfstasr.results.choices import Senses

HIDDEN, NETWORKS, DECAY = 6, 4, 2e-3
# How much other sound counts. A stream hears far more talk than commands. A long list has a word
# like any other word, while a word that is said to a short list is most often on it.
OTHERS_COUNT = {
    "reading": 3,
    "babble alone": 6,
    "embedded": 2,
    "10 words": 0.3,
    "200 words": 4,
    "2,000 words": 2.5,
}
ORDERS_COUNT = 4  # these are the only real commands with slots


def _is_right(result, senses, truth):
    if truth is None:
        return False
    if isinstance(truth, dict):
        return result.slots == truth
    return senses.of_text(result.guess).key == senses.of_text(truth).key


def _examples(work, half):
    model = wfstasr.load_model()
    asr, senses_of, seen = (
        wfstasr.Recognizer(model=model, grammar="yesno", threshold=0),
        cache(Senses),
        [],
    )

    def keeping(evidence, words, reading):
        """Gives the number of the features as the confidence."""
        seen.append((evidence.sentence_features(words, reading), reading.posteriors[0]))
        return len(seen)

    @cache
    def name_of(grammar):
        name = str(name_of.cache_info().currsize)
        asr.use(name, grammar=grammar)
        return name

    with mock.patch.object(Evidence, "of_sentence", keeping):
        for trial in Trials(work, half, every()):
            scores = Hearing(model).unadapted(utterance_of(trial.samples, model, RATE)).all_scores()
            for task, grammar, truth in trial.tries:
                asr.use(name_of(grammar))
                if trial.is_stream:
                    with asr.stream(scores=True) as stream:
                        results = stream.feed(scores) + stream.finish()
                else:
                    results = [asr.decode(scores, scores=True)]
                for result in results:
                    is_judged = bool(result.confidence)
                    features, posterior = seen[result.confidence - 1] if is_judged else (None, 0)
                    yield {
                        "task": task,
                        "room": trial.room,
                        "is_command": truth is not None,
                        "is_right": is_judged and _is_right(result, senses_of(grammar), truth),
                        "features": features,
                        "posterior": posterior,
                    }


def _collect(work, half):
    examples = list(_examples(work, half))
    (work / f"examples-{half}.json").write_text(json.dumps(examples, default=float), "utf-8")


def collect(work):
    _collect(work, 0)


def collect_others(work):
    _collect(work, 1)


def examples_of(work, half):
    return json.loads((work / f"examples-{half}.json").read_text("utf-8"))


def _weights(examples):
    """A task counts by the root of its size, and its other sound about as much as its commands."""
    keys = [(each["task"], each["is_command"]) for each in examples]
    counts, sizes = Counter(keys), Counter(each["task"] for each in examples)
    weights = np.array([np.sqrt(sizes[key[0]]) / (counts[key] + 20) for key in keys])
    for number, each in enumerate(examples):
        if each["task"] == "orders":
            weights[number] *= ORDERS_COUNT
        elif not each["is_command"]:
            weights[number] *= OTHERS_COUNT.get(each["room"], OTHERS_COUNT.get(each["task"], 1))
    return weights


def _trained(x, y, weights, seed):
    """The inputs' weights, with the direct ones first; the hidden units'; and the bias."""
    shape = (x.shape[1], 1 + HIDDEN)

    def unpacked(flat):
        size = shape[0] * shape[1]
        return flat[:size].reshape(shape), flat[size:-1].reshape(2, HIDDEN), flat[-1]

    def loss(flat):
        inputs, hidden, bias = unpacked(flat)
        sums = x @ inputs
        active = np.tanh(sums[:, 1:] + hidden[0])
        odds = bias + sums[:, 0] + active @ hidden[1]
        errors = weights * (expit(odds) - y)
        back = errors[:, None] * hidden[1] * (1 - active**2)
        parts = (
            x.T @ np.column_stack([errors, back]),
            back.sum(axis=0),
            errors @ active,
            errors.sum(),
        )
        decayed = DECAY * np.append(flat[:-1], 0)
        value = weights @ (np.logaddexp(0, odds) - y * odds) + decayed @ flat / 2
        return value, np.concatenate([np.ravel(part) for part in parts]) + decayed

    start = np.random.default_rng(seed).normal(0, 0.2, shape[0] * shape[1] + 2 * HIDDEN + 1)
    return unpacked(minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 150}).x)


def fitted(examples):
    """The mean of a few networks, written as one."""
    is_judged = np.array([each["features"] is not None for each in examples])
    weights = _weights(examples)[is_judged]
    judged = [each for each in examples if each["features"]]
    names = [name for name in judged[0]["features"] if name != "bias"]
    x = np.array([[each["features"][name] for name in names] for each in judged])
    y = np.array([each["is_right"] for each in judged], float)
    means, spreads = x.mean(axis=0), x.std(axis=0) + 1e-3
    networks = [
        _trained((x - means) / spreads, y, weights / weights.sum(), n) for n in range(NETWORKS)
    ]
    direct = np.mean([inputs[:, 0] for inputs, _, _ in networks], axis=0)
    table = np.column_stack([means, spreads, direct, *(inputs[:, 1:] for inputs, _, _ in networks)])
    hidden = np.hstack([hidden for _, hidden, _ in networks])
    return {
        "inputs": dict(zip(names, table.round(3).tolist())),
        "hidden biases": hidden[0].round(3).tolist(),
        "hidden weights": (hidden[1] / NETWORKS).round(3).tolist(),
        "bias": round(np.mean([bias for _, _, bias in networks]), 3),
    }


def fit(work):
    store_weights(wfstasr.load_model(), "sentence", fitted(examples_of(work, 0)))


def calibration_error(chances, is_right):
    """The mean gap between confidence and the share that is right, over ten bins."""
    bins = np.minimum(10 * chances, 9).astype(int)
    return np.abs(np.bincount(bins, chances - is_right)).sum() / len(bins)


def report(examples, probability):
    groups = defaultdict(list)
    for each in examples:
        chance = probability(each["features"]) if each["features"] else 0.0
        chance = min(chance, each["posterior"])
        for name in (each["task"], f"in {each['room']}", "with all"):
            groups[name].append((chance, each["is_right"], each["is_command"]))
    for name in sorted(groups):
        chances, is_right, is_command = map(np.array, zip(*groups[name]))
        accepted = chances >= 0.5
        row(
            name,
            f"of {is_command.sum()} commands {is_right.sum()} right, {(accepted & is_right).sum()} "
            f"of them accepted, and {(accepted & is_command & ~is_right).sum()} wrong ones",
            f"{(accepted & ~is_command).sum()} of {(~is_command).sum()} others accepted",
            f"calibration error {calibration_error(chances, is_right):.3f}",
        )


def check(work):
    calibration = wfstasr.load_model().units.calibration
    report(examples_of(work, 1), lambda features: calibration.probability("sentence", features))


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    main(__doc__, [collect, fit, collect_others, check], takes_part=True)

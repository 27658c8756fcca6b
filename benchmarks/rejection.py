"""Fit the weights that judge a grammar's words, and check rejection on other grammars."""

import logging
from collections import Counter
from functools import partial
from unittest import mock

import numpy as np
from harness import main, row, store_weights
from rejection_tasks import RATE, tasks

import wfstasr
from wfstasr.acoustic.calibration import Calibration
from wfstasr.evaluation.edits import align_sentences


def regression(features, labels, weights):
    names = list(features[0])
    x, y = np.array([list(each.values()) for each in features]), np.array(labels, float)
    weights, ridge = weights / weights.mean(), np.diag(3 * x.var(axis=0) + 1e-6)
    fitted = np.zeros(len(names))
    for _ in range(25):
        p = 0.5 + 0.5 * np.tanh(x @ fitted / 2)
        fitted += np.linalg.solve(
            (x.T * weights * p * (1 - p)) @ x + ridge, x.T @ (weights * (y - p)) - ridge @ fitted
        )
    return dict(zip(names, fitted)), x @ fitted


def fit(work):
    """Each task counts about equally, and 0.5 is the equal-error point."""
    recognizer = wfstasr.Recognizer(grammar="yesno", threshold=0)
    seen, examples = [], []

    def keeping(calibration, judged, features):
        """Stands in for the old weights, which may lack a new feature."""
        if judged == "word":
            seen.append(features)
        return 0.5

    with mock.patch.object(Calibration, "probability", keeping):
        for task in tasks(0):
            recognizer.use(grammar=task.grammar)
            for samples, said in task.clips:
                seen.clear()
                heard = recognizer.decode(samples, sample_rate=RATE).text
                (edits,) = align_sentences([((said or "").split(), heard.split())])
                marks = edits.replace("D", "")
                examples += [(each, mark == "C", task.name) for each, mark in zip(seen, marks)]
    features, labels, groups = zip(*examples)
    labels, keys = np.array(labels), list(zip(groups, labels))
    counts = Counter(keys)
    weights = np.array([1 / (counts[key] + 30) for key in keys])
    weights[labels] *= weights[~labels].sum() / weights[labels].sum()
    fitted, odds = regression(features, labels, weights)
    order = np.argsort(odds)
    rejected = np.cumsum((weights * labels)[order])
    accepted = np.cumsum((weights * ~labels)[order][::-1])[::-1]
    fitted["bias"] -= odds[order][np.abs(rejected - accepted).argmin()]
    store_weights(recognizer.graph.model, "word", fitted)


def check(work):
    recognizer = wfstasr.Recognizer(grammar="yesno")
    decode = partial(recognizer.decode, sample_rate=RATE)
    for task in tasks(1):
        recognizer.use(grammar=task.grammar)
        results = [(decode(samples), said) for samples, said in task.clips]
        right = [result.accepted for result, said in results if result.guess == said]
        other = [
            result.accepted for result, said in results if said and not task.grammar.match(said)
        ]
        noise = [result.accepted for result, said in results if not said]
        row(
            task.name,
            f"rejects {len(right) - sum(right)} of {len(right)} right",
            f"accepts {100 * np.mean(other):.1f}% of {len(other)} others",
            f"and {sum(noise)} of {len(noise)} noises",
        )


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    main(__doc__, [fit, check])

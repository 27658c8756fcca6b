"""Fit the weights that judge commands, and check the default threshold on other grammars."""

import logging
from unittest import mock

import numpy as np
from harness import Wav2Vec2, main, row, store_weights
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


def listener(work, is_ctc, **options):
    """A recognizer, and a function from samples to its result."""
    if not is_ctc:
        recognizer = wfstasr.Recognizer(grammar="yesno", **options)
        return recognizer, lambda samples: recognizer.decode(samples, sample_rate=RATE)
    network = Wav2Vec2(work)
    recognizer = wfstasr.Recognizer(model=network.model, grammar="yesno", **options)
    return recognizer, lambda samples: recognizer.decode(network(samples), scores=True)


def fit(work, is_ctc=False):
    """Each task counts about equally, and 0.5 is the equal-error point."""
    recognizer, decode = listener(work, is_ctc, threshold=0)
    seen, sentences, words = {}, [], []

    def keeping(calibration, judged, features):
        """Stands in for the old weights, which may lack a new feature."""
        seen.setdefault(judged, []).append(features)
        return 0.5

    with mock.patch.object(Calibration, "probability", keeping):
        for task in tasks(0):
            recognizer.use(grammar=task.grammar)
            for samples, said in task.clips:
                seen.clear()
                heard = decode(samples).text
                if "sentence" in seen:
                    edits = align_sentences([((said or "").split(), heard.split())])[0].replace(
                        "D", ""
                    )
                    words += [(f, edit == "C", task.name) for f, edit in zip(seen["word"], edits)]
                    if heard == said or not (said and task.grammar.match(said)):
                        sentences.append((seen["sentence"][0], heard == said, task.name))
    for name, examples in (("word", words), ("sentence", sentences)):
        features, labels, groups = zip(*examples)
        labels, keys = np.array(labels), list(zip(groups, labels))
        counts = {key: keys.count(key) for key in set(keys)}
        weights = np.array([1 / (counts[key] + 30) for key in keys])
        weights[labels] *= weights[~labels].sum() / weights[labels].sum()
        fitted, odds = regression(features, labels, weights)
        order = np.argsort(odds)
        rejected, accepted = (
            np.cumsum((weights * labels)[order]),
            np.cumsum((weights * ~labels)[order][::-1])[::-1],
        )
        fitted["bias"] -= odds[order][np.abs(rejected - accepted).argmin()]
        store_weights(recognizer.graph.model, name, fitted)


def check(work, is_ctc=False):
    recognizer, decode = listener(work, is_ctc)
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


def fit_ctc(work):
    fit(work, is_ctc=True)


def check_ctc(work):
    check(work, is_ctc=True)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    main(__doc__, [fit, check, fit_ctc, check_ctc])

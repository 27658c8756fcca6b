"""Fit the weights of results/confidence.py, and check the default threshold on other grammars."""

import logging

import numpy as np
from harness import main, row
from rejection_tasks import RATE, tasks

import wfstasr
from wfstasr.results import confidence
from wfstasr.results.edits import align_sentences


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
    """Prints the weights. Each task counts about equally, and 0.5 is the equal-error point."""
    evidence, seen = confidence.Evidence, {}

    def keeping(method):
        def wrapper(*arguments):
            seen.setdefault(method.__name__, []).append(method(*arguments))
            return seen[method.__name__][-1]

        return wrapper

    evidence.word_features, evidence.sentence_features = map(
        keeping, (evidence.word_features, evidence.sentence_features)
    )
    recognizer, sentences, words = wfstasr.Recognizer(grammar="yesno", threshold=0), [], []
    for task in tasks(0):
        recognizer.use(grammar=task.grammar)
        for samples, said in task.clips:
            seen.clear()
            heard = recognizer.decode(samples, sample_rate=RATE).text
            if "sentence_features" in seen:
                edits = align_sentences([((said or "").split(), heard.split())])[0].replace("D", "")
                words += [
                    (f, edit == "C", task.name) for f, edit in zip(seen["word_features"], edits)
                ]
                if heard == said or not (said and task.grammar.match(said)):
                    sentences.append((seen["sentence_features"][0], heard == said, task.name))
    for name, examples in (("WORD", words), ("SENTENCE", sentences)):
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
        print(
            f"{name}_WEIGHTS = {{",
            *(f'    "{k}": {v:.3f},' for k, v in fitted.items()),
            "}",
            sep="\n",
        )


def check(work):
    recognizer = wfstasr.Recognizer(grammar="yesno")
    for task in tasks(1):
        recognizer.use(grammar=task.grammar)
        results = [
            (recognizer.decode(samples, sample_rate=RATE), said) for samples, said in task.clips
        ]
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

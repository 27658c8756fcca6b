"""Fit LATTICE_WORD_WEIGHTS of results/confidence.py on half the speakers, and check on the rest."""

import numpy as np
from harness import DEV, MODEL, SMALL_LM, main, row
from rejection import regression

import wfstasr
from wfstasr.results import confidence
from wfstasr.results.edits import align_sentences
from wfstasr.results.scoring import words_by_id

SAID = words_by_id(DEV)
FITTED_SPEAKERS = sorted({id.split("-")[0] for id in SAID})[::2]
MODELS = {"kaldi-tri": (MODEL, DEV / "mfcc.ark"), "English": (None, DEV)}


def judged_words(name, fitted):
    """The recognised words of the fitted or the other speakers, and whether each is right."""
    model, inputs = MODELS[name]
    results = wfstasr.Recognizer(model=model, lm=SMALL_LM).decode_all(inputs)
    results = [r for r in results if (r.id.split("-")[0] in FITTED_SPEAKERS) == fitted]
    edits = "".join(align_sentences([(SAID[r.id], r.text.split()) for r in results]))
    is_right = np.array([edit == "C" for edit in edits if edit != "D"])
    return [word.confidence for result in results for word in result.words], is_right


def fit(work):
    """Prints the weights, which serve both models."""
    of_word, confidence.Evidence.of_word = (
        confidence.Evidence.of_word,
        confidence.Evidence.word_features,
    )
    features, labels = zip(*(judged_words(name, fitted=True) for name in MODELS))
    confidence.Evidence.of_word, labels = of_word, np.concatenate(labels)
    weights, _ = regression(
        [word for each in features for word in each], labels, np.ones(len(labels))
    )
    print(
        "LATTICE_WORD_WEIGHTS = {",
        *(f'    "{k}": {v:.3f},' for k, v in weights.items()),
        "}",
        sep="\n",
    )


def check(work):
    for name in MODELS:
        chances, is_right = map(np.array, judged_words(name, fitted=False))
        area = (chances[is_right][:, None] > chances[~is_right]).mean()
        error = np.abs(np.bincount((10 * chances).astype(int), chances - is_right)).sum() / len(
            chances
        )
        row(
            f"Confidence, {name}",
            "",
            f"AUC {area:.3f}, calibration error {error:.3f}",
            f"{len(chances):,} words",
        )


if __name__ == "__main__":
    main(__doc__, [fit, check])

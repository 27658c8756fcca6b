"""Fit word confidence on half the speakers, and check it on the rest."""

import numpy as np
from harness import DEV, LOGPROBS, MODEL, SMALL_LM, TOKENS, main, row, store_weights
from rejection import regression

import wfstasr
from wfstasr.evaluation.edits import align_sentences
from wfstasr.evaluation.scoring import words_by_id
from wfstasr.lattice import confidence

SAID = words_by_id(DEV)
FITTED_SPEAKERS = sorted({id.split("-")[0] for id in SAID})[::2]
MODELS = {  # kind, model, LM and inputs
    "kaldi-tri": ("hmm", MODEL, SMALL_LM, DEV / "mfcc.ark"),
    "English": ("hmm", None, SMALL_LM, DEV),
    "wav2vec2": ("ctc", wfstasr.ctc_model(TOKENS), SMALL_LM, LOGPROBS),
    "wav2vec2 without an LM": ("ctc", wfstasr.ctc_model(TOKENS), None, LOGPROBS),
}


def judged_words(name, fitted):
    """The recognised words of the fitted or the other speakers, and whether each is right."""
    kind, model, lm, inputs = MODELS[name]
    results = wfstasr.Recognizer(model=model, lm=lm).decode_all(inputs, scores=kind == "ctc")
    results = [r for r in results if (r.id.split("-")[0] in FITTED_SPEAKERS) == fitted]
    edits = "".join(align_sentences([(SAID[r.id], r.text.lower().split()) for r in results]))
    is_right = np.array([edit == "C" for edit in edits if edit != "D"])
    return [word.confidence for result in results for word in result.words], is_right


def fit(work, kind="hmm"):
    """The weights serve all models of a kind."""
    evidence = confidence.Evidence
    of_word, evidence.of_word = evidence.of_word, evidence.word_features
    names = [name for name in MODELS if MODELS[name][0] == kind]
    features, labels = zip(*(judged_words(name, fitted=True) for name in names))
    evidence.of_word, labels = of_word, np.concatenate(labels)
    words = [word for each in features for word in each]
    weights, _ = regression(words, labels, np.ones(len(labels)))
    store_weights(wfstasr.load_model(MODELS[names[0]][1]), "word in a lattice", weights)


def fit_ctc(work):
    fit(work, "ctc")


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
    main(__doc__, [fit, fit_ctc, check])

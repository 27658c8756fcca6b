"""Made-up scores of a CTC model of letters."""

import numpy as np

LETTERS = ["<pad>", "|", *"ABCDEFGHIJKLMNOPQRSTUVWXYZ'"]


def said(text, gap=1):
    """Log probabilities with a sure letter after every `gap` blanks."""
    letters = [LETTERS.index(letter) for letter in text.upper().replace(" ", "|")]
    path = [n for letter in letters for n in [0] * gap + [letter]] + [0] * gap
    logits = 14 * np.eye(len(LETTERS))[path]
    return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)

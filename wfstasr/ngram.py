"""The public names for training, editing, scoring and sampling n-gram language models."""

from wfstasr.language.ngram.editing import fit_weights, interpolate, limit_vocabulary, prune
from wfstasr.language.ngram.evaluation import (
    KenModel,
    Perplexity,
    perplexity,
    read,
    sentence_scores,
)
from wfstasr.language.ngram.model import NgramModel
from wfstasr.language.ngram.sampling import sample
from wfstasr.language.ngram.training import train

__all__ = [
    "KenModel",
    "NgramModel",
    "Perplexity",
    "fit_weights",
    "interpolate",
    "limit_vocabulary",
    "perplexity",
    "prune",
    "read",
    "sample",
    "sentence_scores",
    "train",
]

"""N-gram language models: training, editing, scoring and sampling."""

from wfstasr.ngram.editing import fit_weights, interpolate, limit_vocabulary, prune
from wfstasr.ngram.evaluation import KenModel, Perplexity, perplexity, read, sentence_scores
from wfstasr.ngram.model import NgramModel
from wfstasr.ngram.sampling import sample
from wfstasr.ngram.training import train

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

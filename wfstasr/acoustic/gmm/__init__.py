"""The GMM family: Kaldi's, MFA's and Sphinx's models, and those that are trained here.

Besides the loader, it offers what training and Kaldi's networks need.
"""

from wfstasr.acoustic.families import Family, NamedModel
from wfstasr.acoustic.gmm.fmllr import Fmllr, Sums, best_map, mapped
from wfstasr.acoustic.gmm.gaussians import DiagonalGmms, TiedMixtures, linear_form
from wfstasr.acoustic.gmm.kaldi import load_kaldi_model, model_from_kaldi
from wfstasr.acoustic.gmm.loading import WARPS, gaussians_of, load_gmm
from wfstasr.acoustic.gmm.statistics import (
    Occupied,
    best_gaussians,
    gaussian_sums,
    means_and_precisions,
    streams_of,
)

_ENGLISH = NamedModel("english", None, 0, "English", "BSD-2-Clause", "GMM; the default")

FAMILY = Family(
    "a Kaldi folder with final.mdl and tree, an MFA zip, a Sphinx folder with mdef",
    load_gmm,
    (_ENGLISH,),
)

__all__ = [
    "FAMILY",
    "WARPS",
    "DiagonalGmms",
    "Fmllr",
    "Occupied",
    "Sums",
    "TiedMixtures",
    "best_gaussians",
    "best_map",
    "gaussian_sums",
    "gaussians_of",
    "linear_form",
    "load_kaldi_model",
    "mapped",
    "means_and_precisions",
    "model_from_kaldi",
    "streams_of",
]

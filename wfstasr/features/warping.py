"""Vocal tract length normalisation as linear maps of the final features (Kim and others, 2004).

Warping the frequency axis moves energy between mel bands, which is linear in the cepstra. So a warp
needs no second analysis of the audio, and works on feature files too.
"""

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr.errors import InputError, option
from wfstasr.features.kaldi import KaldiFrontend
from wfstasr.features.pipeline import FeaturePipeline
from wfstasr.features.sphinx import SphinxFrontend

FACTORS = np.round(np.arange(0.84, 1.19, 0.02), 2)
_KNEE = 0.8  # of the highest band: from there the warp bends, to leave that band where it is


def base_warp(frontend: KaldiFrontend | SphinxFrontend, factor: float) -> Array:
    """Make the map [input, output] of base features that divides frequencies by `factor`."""
    centres, to_features = frontend.bands()
    knee = _KNEE * centres[-1] / max(factor, 1)
    heard = np.interp(centres, (0, knee, centres[-1]), (0, knee * factor, centres[-1]))
    shares = np.array([np.interp(heard, centres, one) for one in np.eye(len(centres))])
    warp = np.linalg.pinv(to_features) @ shares @ to_features
    untouched = np.flatnonzero(~to_features.any(axis=0))  # the energy
    warp[untouched, untouched] = 1
    return warp


def _root(covariance: Array, power: float) -> Array:
    """Raise a covariance matrix to a power, with a floor that keeps it invertible."""
    values, vectors = np.linalg.eigh(covariance)
    return (vectors * np.maximum(values, 1e-10 * values[-1]) ** power) @ vectors.T


def final_warps(pipeline: FeaturePipeline, base: Array) -> Array:
    """Make a map [row, input and 1] for each of FACTORS, fitted on some normalised base features.

    Each keeps the features' mean and covariance, so that none is favoured for shrinking them.
    """
    frontend = pipeline.frontend
    if not isinstance(frontend, KaldiFrontend | SphinxFrontend):
        raise InputError(
            f"VTLN must know how the features were made; give their {option('feature_config', ...)}"
        )
    plain = pipeline.window(base).astype(float)
    mean, covariance = plain.mean(axis=0), np.cov(plain.T)
    whiten = _root(covariance, -0.5)
    colour = _root(covariance, 0.5)
    maps = []
    for factor in FACTORS:
        warped = pipeline.window(base @ base_warp(frontend, factor).astype(np.float32))
        left, _, right = np.linalg.svd(whiten @ warped.T @ (plain - mean) @ whiten)
        linear = colour @ left @ right @ whiten
        maps.append(np.column_stack([linear, mean - linear @ mean]))
    return np.array(maps)

"""Kaldi's i-vector extractor, `final.ie`, and its background mixture, `final.dubm`."""

from typing import NamedTuple

import numpy as np

from wfstasr._core.arrays import Array, require, require_numbers
from wfstasr.formats.files import FilePath
from wfstasr.formats.kaldi_model import Mixture, read_mixture
from wfstasr.formats.kaldi_stream import KaldiStream


class Subspace(NamedTuple):
    """How an i-vector moves the means of Gaussians.

    Attributes:
        projections: The map to each mean, as [Gaussian, feature, i-vector].
        precisions: The inverse covariances, as [Gaussian, feature, feature].
        prior_offset: The prior's mean in the first dimension. It is zero in the others.
    """

    projections: Array
    precisions: Array
    prior_offset: float


def read_subspace(path: FilePath) -> Subspace:
    with KaldiStream.of_file(path).reading(path) as stream:
        stream.expect("<IvectorExtractor>", "<w>")
        require(not stream.matrix().size, "its weights depend on the i-vector, so it is not online")
        stream.expect("<w_vec>")
        stream.vector()
        stream.expect("<M>")
        projections = [stream.matrix() for _ in range(stream.integer())]
        stream.expect("<SigmaInv>")
        precisions = [stream.symmetric() for _ in projections]
        stream.expect("<IvectorOffset>")
        offset = stream.real()
        stream.expect("</IvectorExtractor>")
        shapes = {(*one.shape, len(other)) for one, other in zip(projections, precisions)}
        fits = len(shapes) == 1 and len(projections[0]) == len(precisions[0])
        require(fits and projections[0].size, "its Gaussians differ in size")
        arrays = np.array(projections), np.array(precisions), np.array(offset)
        for values in arrays:
            require_numbers(values, "weights", 1e9)
    return Subspace(arrays[0], arrays[1], offset)


def read_background(path: FilePath) -> Mixture:
    with KaldiStream.of_file(path).reading(path) as stream:
        mixture = read_mixture(stream)
        for values in mixture:
            require_numbers(values, "weights", 1e12)
        is_positive = mixture.weights.min() >= 0 and mixture.inverse_variances.min() > 0
        require(is_positive, "a weight or a variance is negative")
    return mixture

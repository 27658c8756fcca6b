"""A layer's input while a network is compiled: a sum of scaled columns of other layers.

Offsets, appends, batch norms and dropout only rearrange such a sum, and so cost nothing when the
network runs. An affine layer takes the scales and the constant into its weights.
"""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wfstasr._core.arrays import Array, require
from wfstasr.acoustic.nnet3.network import MAX_WIDTH, Term
from wfstasr.acoustic.nnet3.operations import Affine

_MOST_TERMS = 500


def _scales_of(term: Term) -> Array:
    return np.ones(term.width, np.float32) if term.scales is None else term.scales


def _zeros(width: int) -> Array:
    require(0 < width <= MAX_WIDTH, "a layer is empty or enormous")
    return np.zeros(width, np.float32)


class Sum(NamedTuple):
    terms: tuple[Term, ...]
    constant: Array

    @classmethod
    def of(cls, source: int, width: int, start: int = 0, is_optional: bool = False) -> "Sum":
        return cls((Term(source, 0, start, width, is_optional=is_optional),), _zeros(width))

    @classmethod
    def of_constant(cls, value: float, width: int) -> "Sum":
        return cls((), _zeros(width) + np.float32(value))

    @classmethod
    def appended(cls, parts: Sequence["Sum"]) -> "Sum":
        terms = []
        width = 0
        for part in parts:
            terms += [dataclasses.replace(term, place=term.place + width) for term in part.terms]
            width += part.width
            require(len(terms) <= _MOST_TERMS and width <= MAX_WIDTH, "a layer is enormous")
        return cls(tuple(terms), np.concatenate([part.constant for part in parts]))

    @property
    def width(self) -> int:
        return len(self.constant)

    @property
    def overlaps(self) -> bool:
        """Whether any of its columns has several terms."""
        spans = sorted((term.place, term.place + term.width) for term in self.terms)
        return any(later[0] < earlier[1] for earlier, later in itertools.pairwise(spans))

    def plus(self, other: "Sum") -> "Sum":
        require(self.width == other.width, "the parts of a sum differ in their dimensions")
        return Sum(self.terms + other.terms, self.constant + other.constant)

    def later(self, frames: int) -> "Sum":
        terms = (dataclasses.replace(term, offset=term.offset + frames) for term in self.terms)
        return Sum(tuple(terms), self.constant)

    def scaled(self, scales: Array | float, shifts: Array | float = 0) -> "Sum":
        """Vectors that are shorter than the sum are repeated, as for the blocks of a batch norm."""
        vectors = [np.array(each, np.float32, ndmin=1) for each in (scales, shifts)]
        fits = all(len(each) and self.width % len(each) == 0 for each in vectors)
        require(fits, "its input has the wrong dimension")
        factors, added = (np.tile(each, self.width // len(each)) for each in vectors)
        terms = []
        for term in self.terms:
            own = _scales_of(term) * factors[term.place : term.place + term.width]
            terms.append(dataclasses.replace(term, scales=None if (own == 1).all() else own))
        return Sum(tuple(terms), self.constant * factors + added)

    def columns(self, start: int, width: int) -> "Sum":
        require(0 <= start < start + width <= self.width, "a range of dimensions is out of range")
        terms = []
        for term in self.terms:
            first = max(start - term.place, 0)
            end = min(start + width - term.place, term.width)
            if first < end:
                changes = {
                    "start": term.start + first,
                    "width": end - first,
                    "place": term.place + first - start,
                    "scales": None if term.scales is None else term.scales[first:end],
                }
                terms.append(dataclasses.replace(term, **changes))  # type: ignore[arg-type]
        return Sum(tuple(terms), self.constant[start : start + width])

    def folded_into(self, affine: Affine) -> tuple["Sum", Affine]:
        """The plain terms side by side, and a map that does to them what `affine` did to this."""
        affine.width_after(self.width)
        require(self.terms, "a layer has no input")
        weights = [
            affine.weights[term.place : term.place + term.width] * _scales_of(term)[:, None]
            for term in self.terms
        ]
        plain = [
            Sum((dataclasses.replace(term, place=0, scales=None),), _zeros(term.width))
            for term in self.terms
        ]
        bias = affine.bias + self.constant @ affine.weights
        return Sum.appended(plain), Affine(np.concatenate(weights), bias)

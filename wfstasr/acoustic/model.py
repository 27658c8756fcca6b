"""The one type that every acoustic model loads into."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wfstasr._core.arrays import Array, require, require_array, require_below
from wfstasr._core.options import SearchOptions
from wfstasr._core.storable import storable, storable_records
from wfstasr.acoustic.combination import Combination
from wfstasr.acoustic.gmm.fmllr import Adaptation
from wfstasr.acoustic.gmm.gaussians import DiagonalGmms, TiedMixtures
from wfstasr.acoustic.hmm.hmms import MAX_PHONE_STATES, NO_HMM, Hmms, Tying
from wfstasr.acoustic.hybrid.scorer import Hybrid, SampleScorer
from wfstasr.acoustic.phones import PLACES, Place, place_of
from wfstasr.acoustic.tokens import Tokens
from wfstasr.errors import InputError
from wfstasr.features.pipeline import FeaturePipeline
from wfstasr.formats.stored import fingerprint

# What an input label of an OpenFst graph stands for. For Kaldi models, labels are transition ids.
INPUT_LABEL = storable_records(
    [("pdf", "<u2"), ("phone_state", "<u2"), ("is_loop", "?")], "pdf tag is_loop"
)


@storable("Pauses", "phones costs no_pause_cost may_repeat")
@dataclass(frozen=True, eq=False)
class Pauses:
    """What may be heard between words."""

    phones: Array  # base phones: silence, then any fillers such as noise
    costs: Array
    no_pause_cost: float
    may_repeat: bool  # a left-to-right silence needs this to cover a long, uneven pause

    def __post_init__(self) -> None:
        require_array(self.phones, np.int64, (None,), "pauses")
        require_array(self.costs, np.float64, self.phones.shape, "pauses' costs")


@storable(
    "AcousticModel",
    "phones hmms tying input_labels pauses features scorer frame_seconds defaults name "
    "lexicon_path lm_path adaptation frontend_problem",
)
@dataclass(frozen=True, eq=False)
class AcousticModel:
    """Phones, HMMs, their tying, the feature pipeline and a scorer. Make one with `load_model`.

    A tag names a state of a placed phone: `phone * hmms.width + position`.
    """

    phones: list[str]  # base phones; see phones.py for the placed ones
    hmms: Hmms
    tying: Tying | Tokens  # a CTC model has no contexts
    input_labels: Array
    pauses: Pauses
    features: FeaturePipeline | None
    # None if scores come from elsewhere
    scorer: DiagonalGmms | TiedMixtures | Hybrid | SampleScorer | Combination | None
    frame_seconds: float
    defaults: SearchOptions
    name: str = ""
    lexicon_path: str | None = None  # the lexicon that came with the model
    lm_path: str | None = None
    adaptation: Adaptation | None = None  # for a second pass, with features mapped for the speaker
    frontend_problem: str = ""  # why the feature settings that were found cannot be used

    def __post_init__(self) -> None:
        if isinstance(self.tying, Tokens):
            fits = self.tying.phones == self.phones and len(self.tying) == self.pdf_count
            require(fits and self.hmms.width == 1, "tokens are missing")
        else:
            require(len(self.tying.left_class) == self.placed_count, "phones are missing")
            require_below(self.tying.hmm, len(self.hmms.states), "triphones' HMMs", lowest=NO_HMM)
        require(1e-4 <= self.frame_seconds <= 1, "a frame must be from 0.0001 to 1 second long")
        require(
            self.phone_state_count <= MAX_PHONE_STATES,
            f"the limit is {MAX_PHONE_STATES // PLACES:,} phone states",
        )
        require_array(self.input_labels, INPUT_LABEL, (None,), "input labels")
        require_below(self.input_labels["pdf"], self.pdf_count, "input labels' pdfs")
        require_below(self.pauses.phones, len(self.phones), "pause phones")
        require(self.hmms.pdf_count <= self.pdf_count, "the HMMs use pdfs that the scorer lacks")
        if self.scorer:
            dimension = self.features and self.features.dimension
            require(dimension == self.scorer.dimension, "the features do not fit the scorer")

        if self.adaptation:
            ours, theirs = (
                s and (s.pdf_count, s.dimension) for s in (self.scorer, self.adaptation.scorer)
            )
            require(ours == theirs, "its adapted and plain Gaussians are from different runs")

    def __repr__(self) -> str:
        if self.tokens:
            return f"<AcousticModel {self.name}: CTC, {len(self.tokens)} tokens>"
        return f"<AcousticModel {self.name}: {len(self.phones)} phones, {self.pdf_count} pdfs>"

    @cached_property
    def phone_array(self) -> Array:
        return np.array(self.phones, object)

    @cached_property
    def tokens(self) -> Tokens | None:
        return self.tying if isinstance(self.tying, Tokens) else None

    @property
    def triphones(self) -> Tying:
        if isinstance(self.tying, Tokens):
            raise InputError("a CTC model has no HMMs or contexts; this needs a GMM or hybrid one")
        return self.tying

    @property
    def placed_count(self) -> int:
        return 1 + PLACES * len(self.phones)

    @cached_property
    def pdf_count(self) -> int:
        return self.scorer.pdf_count if self.scorer else self.hmms.pdf_count

    @property
    def phone_state_count(self) -> int:
        return self.placed_count * self.hmms.width

    @cached_property
    def is_pause(self) -> Array:
        """By tag."""
        return place_of(np.arange(self.phone_state_count) // self.hmms.width) == Place.PAUSE

    @cached_property
    def structure(self) -> str:
        """A hash of all that a graph depends on. Models that agree on it can share graphs."""
        return fingerprint(self.phones, self.hmms.states, self.hmms.pdf, self.tying)

"""Units: the things that a model scores, and how words are made of them.

Every kind of units spells words in *phones*, which may be letters or whole templates. An arc of a
graph names the *phone state* that it enters: `placed phone * width + position`.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from wfstasr._core.arrays import Array, require, require_array
from wfstasr._core.flat_fst import FlatFst
from wfstasr._core.options import SearchOptions
from wfstasr._core.storable import storable, storable_records
from wfstasr.acoustic.calibration import Calibration
from wfstasr.acoustic.phones import PLACES, Place, place_of
from wfstasr.acoustic.tokens import Tokens
from wfstasr.errors import InputError
from wfstasr.formats.openfst import Fst

# An arc has 16 bits for each of these.
MAX_PDFS = MAX_PHONE_STATES = 65_535
# What an input label of an OpenFst graph stands for. For Kaldi models, labels are transition ids.
INPUT_LABEL = storable_records(
    [("pdf", "<u2"), ("phone_state", "<u2"), ("is_loop", "?")], "pdf tag is_loop"
)
NO_BLANK = -1

Entry = tuple[str, Sequence[int], float]  # a word, its phones, and their probability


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


NO_PAUSES = Pauses(np.zeros(0, np.int64), np.zeros(0), 0.0, may_repeat=False)


class AlignmentRules(NamedTuple):
    """How a transcript is aligned, and when it does not fit its audio.

    A path's *deficit* is how far its scores fall short of each frame's best, in LM weights.

    Attributes:
        beams: Each is tried if the one before reached no end.
        compared_pdfs: How many pdfs stand for all when a frame's best score is taken.
        sampled_pdfs: How many are scored for that purpose besides the transcript's own.
        most_deficit: The limit for each frame, or for each phone if `counts_phones`.
        most_local_deficit: The limit for each frame of any three hundred in a row.
        counts_phones: Whether the deficit lies in a few frames of each phone.
        scales_sums: Whether a sum over paths divides scores by the LM weight, as search does.
        forgiving_beam: The beam of a search that may depart from the transcript.
        forgiving_costs: What that search pays to begin other speech, for each phone of it, to pass
            over a word, and to go on anywhere else.
    """

    beams: tuple[float, ...] = (15.0, 60.0, 240.0)
    compared_pdfs: int = 400
    sampled_pdfs: int = 100
    most_deficit: float = 0.55
    most_local_deficit: float = 0.85
    counts_phones: bool = False
    scales_sums: bool = True
    forgiving_beam: float = 30.0
    forgiving_costs: tuple[float, float, float, float] = (6.0, 0.0, 8.0, 6.0)


class Spread(NamedTuple):
    """How far a word's sound reaches beyond the frames of its tokens, in seconds.

    Attributes:
        lead: How long before its first token a word begins, after a pause.
        tail: How long after its last token a word ends, before a pause.
        delay: How late a word's first token comes if it follows the last word's at once.
    """

    lead: float
    tail: float
    delay: float


class Surroundings(NamedTuple):
    """How quiet and other sound are scored before and after a grammar's sentence.

    Attributes:
        phone_state: The first state of a pause, which a path shows for both.
        quiet_pdfs: Quiet has the best score of these.
        quiet_cost: What each frame of quiet costs besides.
        frame_cost: How far below each frame's best score garbage lies, in the units of deficits.
        entry_cost: What each stretch of garbage costs.
        bonuses: What the sentence's words add to the score of each pdf, if anything.
    """

    phone_state: int
    quiet_pdfs: Array
    quiet_cost: float
    frame_cost: float
    entry_cost: float
    bonuses: Array | None = None


class Parts(NamedTuple):
    """H, C and L as plain transducers.

    `back_off` is the symbol for G's ε arcs if the whole can be determinized, and otherwise None.
    """

    H: Fst
    C: Fst
    L: Fst
    back_off: str | None


class Units(ABC):
    """The seam between a family of models and graphs. The defaults suit HMMs.

    Attributes:
        phones: The names of the base phones. `phones.py` numbers them by their place in a word.
        pauses: The phones that may come between words.
        input_labels: The meaning of each input label of an OpenFst graph, as INPUT_LABEL records.
    """

    if TYPE_CHECKING:  # a subclass may have these as fields or as properties

        @property
        def phones(self) -> list[str]: ...

        @property
        def pauses(self) -> Pauses: ...

        @property
        def input_labels(self) -> Array: ...

    #: What messages call the columns of scores.
    columns = "pdfs"
    #: Whether `expand` can make two HCLs that join at their junctions.
    can_join = False
    alignment = AlignmentRules()
    #: A long list of hotwords has its bonus divided by this power of its length, so that 10,000
    #: words that are not said add under a point of WER.
    hotword_power = 0.5
    #: This is None if a word's states cover all of its sound.
    spread: ClassVar[Spread | None] = None
    #: The LM weight for alignment and for deficits, if it is not the model's default.
    deficit_weight: ClassVar[float | None] = None

    @property
    def ngram_bonus(self) -> float:
        """What search takes off the cost of each word of an n-gram model."""
        return 0.0

    @property
    def blank(self) -> int:
        """The pdf that says nothing new, and so is no part of a word's phones."""
        return NO_BLANK

    @property
    def silent_pdfs(self) -> Array:
        """The blank, and then the other pdfs that write no letter. It is empty without a blank."""
        return np.zeros(0, np.int64)

    @property
    def surroundings(self) -> Surroundings | None:
        """How the Viterbi search hears other sound around a command, or None if it does not."""
        return None

    @property
    def alphabet(self) -> Tokens | None:
        """The letters of units that write text, and so can hear words that no lexicon has."""
        return None

    @property
    def phrases(self) -> list[str]:
        """For units whose phones are whole words, the phrases that they were taught. Else none."""
        return []

    @property
    def written_languages(self) -> tuple[str, ...] | None:
        """The languages of a model that writes text as people do, or None for any other.

        Such a model's words are spelled as `letters.py` says, and also as they are spoken.
        """
        return None

    @property
    @abstractmethod
    def width(self) -> int:
        """The most states that a phone has."""

    @property
    @abstractmethod
    def pdf_count(self) -> int:
        """The columns of scores that the units need."""

    @property
    @abstractmethod
    def structure(self) -> str:
        """A hash of all that a graph depends on. Models that agree on it can share graphs."""

    @property
    @abstractmethod
    def calibration(self) -> Calibration:
        """How a path's fit becomes a confidence."""

    @abstractmethod
    def describe(self, pdf_count: int) -> str:
        """A few words for the model's `repr`, such as "42 phones, 5126 pdfs"."""

    @abstractmethod
    def expand(self, lexicon: FlatFst, joinable: bool) -> tuple[FlatFst, Array]:
        """Compose H and C with L, whose arcs hold placed phones.

        Returns HCL and its *junctions*, the states between words. If L can end, HCL has one final
        state, after END_LABEL, which is its last junction. A `joinable` HCL has the same junctions
        for any lexicon.
        """

    @abstractmethod
    def background_words(self, used_phones: Array | None) -> list[Entry]:
        """The words of a loop that can follow any speech, given the phones that a lexicon uses."""

    @abstractmethod
    def garbage(self, word: str, used_phones: Array | None) -> list[Entry]:
        """The ways to say `word` that, when it is repeated, can follow any speech."""

    @abstractmethod
    def labels_for(self, phone_states: Array, pdfs: Array, is_loop: bool) -> Array:
        """The input label of an OpenFst graph for emitting each pdf from each phone state."""

    def pdfs_to_score(self, needed: Array) -> Array:
        """The sorted pdfs that `prepared` must be given for a graph that uses only the `needed`."""
        return needed

    def can_be_word(self, phone: int) -> bool:
        """Whether a pause or noise phone can also stand for a mark in a transcript."""
        return False

    def parts(self, lexicon: FlatFst, outputs: Array, costs: Array, words: list[str]) -> Parts:
        """H, C and L. For each label of `lexicon`, `outputs` has its word and `costs` its cost."""
        raise InputError("this model has no separate H, C and L; export its whole graph")

    def unknown_cost(self, given: float | None, has_lexicon: bool) -> float | None:
        """The cost of spelling out a word that G lacks, or None if the units cannot do that."""
        require(given is None, "only a model of letters or pieces can spell words")
        return None

    def require_spelling(self, name: str) -> None:  # noqa: B027
        """Refuse, for the model `name`, to guess pronunciations without a lexicon to go by."""

    def hears_freely(self, has_lexicon: bool) -> bool:
        """Whether the background's words are a transcript, so that no G is needed."""
        return False

    def options_in_grammar(self, options: SearchOptions) -> SearchOptions:
        """The options for searching a grammar, from which the speech may be very far."""
        return options

    def prepared(self, scores: Array, options: SearchOptions) -> tuple[Array, Array]:
        """Scores [frame, pdf] as search reads them, and the frames in which no path can move."""
        return np.require(scores, np.float32, ["C", "W", "A"]), np.zeros(len(scores), bool)

    @cached_property
    def phone_array(self) -> Array:
        """The names of the phones, for indexing with an array."""
        return np.array(self.phones, object)

    @property
    def placed_count(self) -> int:
        """How many placed phones there are, with the edge of the utterance."""
        return 1 + PLACES * len(self.phones)

    @property
    def phone_state_count(self) -> int:
        """How many phone states there are."""
        return self.placed_count * self.width

    @cached_property
    def is_pause(self) -> Array:
        """Whether each phone state lies between words."""
        return place_of(np.arange(self.phone_state_count) // self.width) == Place.PAUSE


def wildcard_entry(units: Units, word: str, wildcard: str, cost: float = 0) -> Entry:
    """A word that any run of the units' letters can be."""
    return word, [units.phones.index(wildcard)], math.exp(-cost)

"""The settings of a search, and the rules that end an utterance."""

import dataclasses
import math
from dataclasses import dataclass, field
from typing import Any

from wfstasr._core.storable import storable
from wfstasr.errors import InputError


@storable(
    "SearchOptions",
    "beam max_active min_active look_ahead lm_weight word_penalty graph_memory lattice_beam "
    "threshold hotword_bonus blank_skip rescore_weight garbage_cost",
)
@dataclass(frozen=True)
class SearchOptions:
    """The settings of a search. Each model has defaults of its own, in `model.defaults`.

    Costs are in Kaldi's units: the graph cost plus the acoustic cost divided by the LM weight.

    Attributes:
        beam: Paths that cost this much more than the best are dropped.
        max_active: The beam tightens to keep about this many paths at most.
        min_active: The beam widens to keep at least this many paths.
        look_ahead: In pruning, a frame's acoustic cost counts this much more.
        lm_weight: How much the graph counts against the acoustics.
        word_penalty: A cost for each word. A higher one gives fewer insertions.
        graph_memory: The megabytes that each job may keep of a lazy graph.
        lattice_beam: Lattices keep the paths that are within this much of the best.
        threshold: A grammar rejects results of lower confidence. With 0, it accepts all.
        hotword_bonus: What each word of a hotword takes off a path's cost.
        blank_skip: A CTC frame whose blank is this probable is heard only as a blank.
        rescore_weight: The share of a sentence's cost that a rescoring network decides.
        garbage_cost: A factor on what other sound costs around a command. Infinity allows none.

    Raises:
        InputError: If a value is out of its range.

    Example:
        >>> import wfstasr
        >>> wfstasr.SearchOptions(beam=10).changed(lm_weight=8, beam=None).beam
        10
    """

    beam: float = field(
        default=13.0, metadata={"help": "drop paths that cost this much more than the best"}
    )
    max_active: int = field(
        default=7000, metadata={"help": "tighten the beam to keep about this many paths at most"}
    )
    min_active: int = field(
        default=200, metadata={"help": "widen the beam to keep at least this many paths"}
    )
    look_ahead: float = field(
        default=0.0, metadata={"help": "in pruning, count a frame's acoustic cost this much more"}
    )
    lm_weight: float = field(
        default=13.0, metadata={"help": "how much the graph counts against the acoustics"}
    )
    word_penalty: float = field(
        default=0.0, metadata={"help": "a cost for each word; raise it for fewer insertions"}
    )
    graph_memory: float = field(
        default=500.0, metadata={"help": "megabytes that each job may keep of a lazy graph"}
    )
    lattice_beam: float = field(
        default=6.0, metadata={"help": "keep paths within this much of the best in lattices"}
    )
    threshold: float = field(
        default=0.5,
        metadata={"help": "with a grammar, reject results of lower confidence; 0 accepts all"},
    )

    hotword_bonus: float = field(
        default=5.0, metadata={"help": "what each word of a hotword takes off a path's cost"}
    )
    blank_skip: float = field(
        default=0.999,
        metadata={"help": "with CTC, hear only a blank where it is this sure; 1 skips nothing"},
    )
    rescore_weight: float = field(
        default=0.5, metadata={"help": "the share, from 0 to 1, that a rescoring network decides"}
    )
    garbage_cost: float = field(
        default=1.0,
        metadata={"help": "a factor on what other sound costs around a command; inf allows none"},
    )

    def __post_init__(self) -> None:
        for name, is_valid, wanted in (
            ("beam", self.beam > 0, "above 0"),
            ("max_active", self.max_active >= 1, "at least 1"),
            ("min_active", self.min_active >= 0, "at least 0"),
            ("look_ahead", 0 <= self.look_ahead <= 10, "from 0 to 10"),
            ("graph_memory", self.graph_memory > 0, "above 0"),
            ("threshold", 0 <= self.threshold <= 1, "from 0 to 1"),
            ("hotword_bonus", 0 <= self.hotword_bonus <= 1000, "from 0 to 1,000"),
            ("blank_skip", 0.5 <= self.blank_skip <= 1, "from 0.5 to 1"),
            ("rescore_weight", 0 <= self.rescore_weight <= 1, "from 0 to 1"),
            ("garbage_cost", self.garbage_cost > 0, "above 0"),
            ("lattice_beam", self.lattice_beam > 0, "above 0"),
            ("lm_weight", 1e-3 <= self.lm_weight <= 1e6, "from 0.001 to 1,000,000"),
            ("word_penalty", math.fabs(self.word_penalty) <= 1e6, "from -1,000,000 to 1,000,000"),
        ):
            if not is_valid:
                raise InputError(f"{name} must be {wanted}, not {getattr(self, name)}")

    def changed(self, **options: float | None) -> "SearchOptions":
        """Return a copy with some options replaced.

        Args:
            **options: New values by name. None leaves an option as it is.

        Raises:
            TypeError: If there is no option of that name.
            InputError: If a value is out of its range.
        """
        if unknown := options.keys() - vars(self).keys():
            raise TypeError(f"there is no search option '{min(unknown)}'")
        given: dict = {name: value for name, value in options.items() if value is not None}
        return dataclasses.replace(self, **given)


def with_help(default: float, help: str) -> Any:
    """A field from which the command line makes a flag."""
    return field(default=default, metadata={"help": help})


@dataclass(frozen=True)
class EndpointRules:
    """When an utterance of a stream or of a long recording has ended. Times are in seconds.

    Attributes:
        pause: The silence that ends an utterance. With None, nothing does.
        unfinished_pauses: How many times as long to wait in the middle of a grammar's sentence.
        ending_cost: How much dearer than going on it may be to end, for a sentence to be finished.
        idle_seconds: The silence after which a search that has heard nothing starts afresh.
        long_seconds: The length from which `pause_when_long` is enough.
        pause_when_long: The silence that ends a long utterance.
        longest_seconds: The length at which an utterance is cut, even within a word.

    Raises:
        InputError: If a value is not above 0.
    """

    pause: float | None = with_help(0.6, "the silence that ends an utterance")
    unfinished_pauses: float = with_help(2.5, "how many pauses to wait within a grammar's sentence")
    ending_cost: float = with_help(
        6.0, "a sentence is finished if ending costs at most this much more"
    )
    idle_seconds: float = with_help(5.0, "start afresh after this much silence with no speech")
    long_seconds: float = with_help(25.0, "from this length on, --pause-when-long is enough")
    pause_when_long: float = with_help(0.15, "the silence that ends a long utterance")
    longest_seconds: float = with_help(60.0, "cut an utterance at this length")

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name == "pause" and value is None:
                continue
            if value is None or not value > 0:
                raise InputError(f"{name} must be above 0, not {value}")

    def changed(self, **rules: Any) -> "EndpointRules":
        """Return a copy with some rules replaced.

        Args:
            **rules: New values by name.

        Raises:
            TypeError: If there is no rule of that name.
            InputError: If a value is not above 0.
        """
        return dataclasses.replace(self, **rules)

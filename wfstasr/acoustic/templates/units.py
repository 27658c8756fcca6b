"""Templates as units. Each word is one phone, whose templates are rows of states side by side.

A path through a row is a warping path, in which every frame of speech meets one of the template's.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from wfstasr._core.arrays import (
    Array,
    join_records,
    offsets,
    records,
    require,
    require_array,
    require_below,
)
from wfstasr._core.flat_fst import ARC, END_LABEL, STATE, FlatFst, loopless_states
from wfstasr._core.minimize import minimize
from wfstasr._core.options import SearchOptions
from wfstasr._core.storable import storable
from wfstasr.acoustic.calibration import Calibration, Comparison, Emissions, Features
from wfstasr.acoustic.phones import Place, base_of, placed
from wfstasr.acoustic.units import INPUT_LABEL, AlignmentRules, Entry, Pauses, Surroundings, Units
from wfstasr.formats.stored import fingerprint

PATTERNS = ("asymmetric", "itakura")
# These two phones come before the words, and their pdfs before the templates' frames.
PAUSE, OTHER = range(2)
FILLERS = ("<pause>", "<other>")
_WIDTH = 2  # a template's first frame, and any later one


@storable("TemplateSteps", "pattern stay_cost skip_cost")
@dataclass(frozen=True)
class Steps:
    """How speech may keep pace with a template. Costs are in the examples' usual distances.

    Attributes:
        pattern: With "asymmetric", it may stay at a frame for any time, and with "itakura" once.
        stay_cost: What it pays to stay at a frame.
        skip_cost: What it pays to pass over one.
    """

    pattern: str = "asymmetric"
    stay_cost: float = 0.15
    skip_cost: float = 0.3

    def __post_init__(self) -> None:
        require(self.pattern in PATTERNS, f"the steps must be one of {', '.join(PATTERNS)}")
        fits = 0 <= self.stay_cost <= 100 and 0 <= self.skip_cost <= 100
        require(fits, "the costs of staying and skipping must be from 0 to 100")


class _Expansion:
    """Collects HCL, whose first states are those of L."""

    def __init__(self, state_count: int, steps: Steps) -> None:
        self._steps = steps
        self.states = [loopless_states(state_count)]
        self.count = state_count
        self.sources: list[Array] = []
        self.arcs: list[Array] = []

    def add(self, sources: Array, arcs: Array) -> None:
        self.sources.append(sources)
        self.arcs.append(arcs)

    def _link(self, sources: Array, targets: Array, pdfs: Array, phone: int, cost: float) -> None:
        inside = phone * _WIDTH + 1
        arcs = records(ARC, len(targets), next=targets, pdf=pdfs, phone_state=inside, cost=cost)
        self.add(sources, arcs)

    def _new_states(self, pdfs: Array, loop_cost: float) -> Array:
        self.states.append(records(STATE, len(pdfs), loop_pdf=pdfs, loop_cost=loop_cost))
        self.count += len(pdfs)
        return np.arange(self.count - len(pdfs), self.count)

    def add_row(self, pdfs: Array, phone: int) -> tuple[int, Array]:
        """Add a template's states. Returns the first, and those at its last frame."""
        steps = self._steps
        is_filler = pdfs[0] < len(FILLERS)
        if is_filler or steps.pattern == "asymmetric":
            rows = [self._new_states(pdfs, 0 if is_filler else steps.stay_cost)]
        else:
            rows = [self._new_states(pdfs, np.inf), self._new_states(pdfs, np.inf)]
            self._link(rows[0], rows[1], pdfs, phone, steps.stay_cost)
        for row in rows:
            self._link(row[:-1], rows[0][1:], pdfs[1:], phone, 0)
            self._link(row[:-2], rows[0][2:], pdfs[2:], phone, steps.skip_cost)
        return int(rows[0][0]), np.array([row[-1] for row in rows])


class _DistanceComparison(Comparison):
    """The background scores all speech alike, so a deficit is a distance, less a constant."""

    def __init__(self, deficit: Array, path: Emissions, background: Emissions) -> None:
        super().__init__(deficit)

    def fit(self, spans: Array) -> Features:
        lengths = np.maximum(np.diff(spans), 1)[:, 0]
        deficits = np.diff(self.deficit[spans])[:, 0]
        return {
            "bias": 1.0,
            "deficit a frame": deficits.sum() / lengths.sum(),
            "that of the worst word": (deficits / lengths).max(),
            "frames a word": np.log(lengths.mean()),
        }

    def sentence(self, spans: Array, free_spans: Array, cost: float) -> Features:
        return self.fit(spans)


@storable("TemplateUnits", "phones sentences owners lengths steps")
@dataclass(frozen=True, eq=False)
class TemplateUnits(Units):
    """The templates of some words. Each frame of each is a pdf.

    Attributes:
        phones: The FILLERS, and then the words.
        sentences: What each example says. An example has a template for each of its words.
        owners: The phone of each template.
        lengths: The frames of each template.
    """

    phones: list[str]
    sentences: list[str]
    owners: Array
    lengths: Array
    steps: Steps

    columns = "frames of examples"
    alignment = AlignmentRules(most_deficit=1.0, most_local_deficit=1.5)

    def __post_init__(self) -> None:
        require_array(
            self.owners, np.int64, (sum(len(s.split()) for s in self.sentences),), "templates"
        )
        require_array(self.lengths, np.int64, self.owners.shape, "templates' lengths")
        require_below(self.owners, len(self.phones), "templates' words", lowest=len(FILLERS))
        require_below(self.lengths, 1 << 16, "templates' lengths", lowest=1)

    @property
    def width(self) -> int:
        return _WIDTH

    @property
    def pdf_count(self) -> int:
        return len(FILLERS) + int(self.lengths.sum())

    @cached_property
    def phrases(self) -> list[str]:
        return list(dict.fromkeys(self.sentences))

    @cached_property
    def pauses(self) -> Pauses:
        return Pauses(np.array([PAUSE]), np.zeros(1), 0.0, may_repeat=False)

    @cached_property
    def structure(self) -> str:
        return fingerprint(self.phones, self.owners, self.lengths, self.steps)

    @cached_property
    def _rows(self) -> list[list[Array]]:
        """For each phone, the pdfs of each of its templates."""
        rows: list[list[Array]] = [[np.array([n])] for n in range(len(FILLERS))]
        rows += [[] for _ in self.phones[len(FILLERS) :]]
        for owner, first, length in zip(self.owners, offsets(self.lengths), self.lengths):
            rows[owner].append(len(FILLERS) + first + np.arange(length))
        return rows

    @cached_property
    def input_labels(self) -> Array:
        """A pdf has a label for beginning a word, one for a later step, and one for a loop."""
        phones = placed(np.append([PAUSE, OTHER], self.owners.repeat(self.lengths)), Place.SINGLE)
        phones[PAUSE] = placed(PAUSE, Place.PAUSE)
        labels = records(INPUT_LABEL, (self.pdf_count, 3), is_loop=[False, False, True])
        labels["pdf"] = np.arange(self.pdf_count)[:, None]
        labels["phone_state"] = phones[:, None] * _WIDTH + [0, 1, 1]
        return np.append(np.zeros(1, INPUT_LABEL), labels)

    def labels_for(self, phone_states: Array, pdfs: Array, is_loop: bool) -> Array:
        return np.asarray(1 + 3 * pdfs.astype(np.int64) + (2 if is_loop else phone_states % _WIDTH))

    @cached_property
    def calibration(self) -> Calibration:
        return Calibration(
            weights_file=Path(__file__).with_name("confidence.json"),
            compare=_DistanceComparison,
            background_options=partial(SearchOptions.changed, word_penalty=0),
            lattice_beam=4.0,
            meanings_beam=6.0,
        )

    @cached_property
    def surroundings(self) -> Surroundings:
        return Surroundings(
            phone_state=placed(PAUSE, Place.PAUSE) * _WIDTH,
            quiet_pdfs=np.array([PAUSE]),
            quiet_cost=0.0,
            frame_cost=0.8,
            entry_cost=0.5,
        )

    def describe(self, pdf_count: int) -> str:
        return f"{len(self.sentences)} examples of {len(self.phones) - len(FILLERS)} words"

    def background_words(self, used_phones: Array | None) -> list[Entry]:
        return [(FILLERS[OTHER], [OTHER], 1.0)]

    def garbage(self, word: str, used_phones: Array | None) -> list[Entry]:
        return [(word, [OTHER], 1.0)]

    def expand(self, lexicon: FlatFst, joinable: bool) -> tuple[FlatFst, Array]:
        """Put a phone's templates in place of each of its arcs, and go on from their ends."""
        end = len(lexicon.states)
        made = _Expansion(end + 1, self.steps)
        leaving: list[list[Array]] = [[np.zeros(0, ARC)] for _ in range(end)]
        arrivals = []
        for source, arc in zip(lexicon.sources.tolist(), lexicon.arcs[:-1, None]):
            phone = int(arc["phone_state"][0])
            if not phone:
                leaving[source].append(arc)
            for pdfs in self._rows[base_of(phone)] if phone else []:
                first, lasts = made.add_row(pdfs, phone)
                entry = arc.copy()
                entry["next"], entry["pdf"], entry["phone_state"] = first, pdfs[0], phone * _WIDTH
                leaving[source].append(entry)
                arrivals += [(last, int(arc["next"][0])) for last in lasts.tolist()]
        for state, cost in zip(lexicon.final_states, lexicon.final_costs):
            leaving[state].append(records(ARC, 1, next=end, cost=cost, label=END_LABEL))
        arcs = lexicon.arcs[:-1]
        hubs = np.union1d(arcs["next"][arcs["phone_state"] == 0], [lexicon.start]).tolist()
        for source, state in [*zip(hubs, hubs), *arrivals]:
            onward = join_records(leaving[state])
            made.add(np.full(len(onward), source), onward)
        final = np.where(np.arange(made.count) == end, 0, np.inf)
        sources, states = np.concatenate(made.sources), join_records(made.states)
        whole = FlatFst.from_arcs(sources, join_records(made.arcs), states, lexicon.start, final)
        return minimize(whole, np.array([*hubs, end]))

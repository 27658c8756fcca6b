"""The one type that every acoustic model loads into."""

from dataclasses import dataclass, replace
from functools import cached_property

from wfstasr._core.arrays import require
from wfstasr._core.options import SearchOptions
from wfstasr._core.storable import storable
from wfstasr.acoustic.adaptation import Adaptation
from wfstasr.acoustic.marking import Marking, marking_of
from wfstasr.acoustic.phones import PLACES
from wfstasr.acoustic.prediction import Predictor
from wfstasr.acoustic.scoring import Scorer
from wfstasr.acoustic.units import MAX_PHONE_STATES, Units
from wfstasr.features.pipeline import FeaturePipeline


@storable(
    "AcousticModel",
    "units features scorer frame_seconds defaults name lexicon_path lm_path adaptation "
    "frontend_problem graph_path scorer_problem",
)
@dataclass(frozen=True, eq=False)
class AcousticModel:
    """Units, and the way from audio to their scores. Make one with `load_model`.

    Attributes:
        units: What is scored, and how words are made of it.
        features: How audio becomes what the scorer reads.
        scorer: Gives the scores, or is None if they come from elsewhere.
        frame_seconds: The time from one row of scores to the next.
        defaults: The search options that suit the model.
        name: What messages call it.
        lexicon_path, lm_path: The lexicon and the language model that came with it.
        adaptation: What a second pass fits to the speaker, if the model has two.
        frontend_problem: Why the feature settings that were found cannot be used.
        graph_path: The HCLG that came with it, which serves where no other G is given.
        scorer_problem: Why the network that it has cannot be run.

    Raises:
        InputError: If the parts do not fit each other.
    """

    units: Units
    features: FeaturePipeline | None
    scorer: Scorer | None
    frame_seconds: float
    defaults: SearchOptions
    name: str = ""
    lexicon_path: str | None = None
    lm_path: str | None = None
    adaptation: Adaptation | None = None
    frontend_problem: str = ""
    graph_path: str | None = None
    scorer_problem: str = ""

    def __post_init__(self) -> None:
        require(1e-4 <= self.frame_seconds <= 1, "a frame must be from 0.0001 to 1 second long")
        require(
            self.units.phone_state_count <= MAX_PHONE_STATES,
            f"the limit is {MAX_PHONE_STATES // PLACES:,} phone states",
        )
        require(self.units.pdf_count <= self.pdf_count, "the units use pdfs that the scorer lacks")
        if self.scorer:
            dimension = self.features.dimension if self.features else None
            require(dimension == self.scorer.dimension, "the features do not fit the scorer")
        if self.adaptation:
            plain = self.scorer
            adapted = self.adaptation.scorer
            require(
                plain
                and (plain.pdf_count, plain.dimension) == (adapted.pdf_count, adapted.dimension),
                "its adapted and plain Gaussians are from different runs",
            )

    def __repr__(self) -> str:
        return f"<AcousticModel {self.name}: {self.units.describe(self.pdf_count)}>"

    def without_paths(self) -> "AcousticModel":
        """Return the model as it is stored, which names no places on this machine."""
        return replace(self, lexicon_path=None, lm_path=None, graph_path=None, scorer_problem="")

    @property
    def phones(self) -> list[str]:
        """The names of the phones or letters that a lexicon for this model is written in."""
        return self.units.phones

    @property
    def predictor(self) -> Predictor | None:
        """The scorer, if its scores depend on what was said so far, as a transducer's do."""
        return self.scorer if isinstance(self.scorer, Predictor) else None

    @property
    def deficit_weight(self) -> float:
        """The LM weight that alignment uses, and in whose units a path's fit is judged."""
        return self.units.deficit_weight or self.defaults.lm_weight

    @cached_property
    def marking(self) -> Marking | None:
        """How its scores heed the voice network, if they do."""
        if not self.features or not self.scorer:
            return None
        return marking_of(self.units, self.features, self.scorer, self.defaults.lm_weight)

    @cached_property
    def pdf_count(self) -> int:
        """The columns of its scores."""
        return self.scorer.pdf_count if self.scorer else self.units.pdf_count

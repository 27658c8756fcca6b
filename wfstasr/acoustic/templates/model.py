"""The scorer that measures distances to the examples' frames, and the model around it."""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wfstasr._core.arrays import Array, offsets, require, require_array, require_numbers
from wfstasr._core.options import SearchOptions
from wfstasr._core.progress import log
from wfstasr._core.storable import storable
from wfstasr._core.words import caseless
from wfstasr.acoustic.model import AcousticModel
from wfstasr.acoustic.teaching import Example, Teachable
from wfstasr.acoustic.templates.cutting import spoken_part, word_lengths
from wfstasr.acoustic.templates.fitting import fitted_transform
from wfstasr.acoustic.templates.units import FILLERS, OTHER, PAUSE, Steps, TemplateUnits
from wfstasr.acoustic.units import MAX_PDFS
from wfstasr.errors import LimitError, some_of
from wfstasr.features.pipeline import FeaturePipeline
from wfstasr.features.shapes import ACTIVITY, LEVEL, ShapeFrontend
from wfstasr.features.time_warping import DISTANCES, frame_distances
from wfstasr.features.window_map import WindowMap

_FRAME_SECONDS, _WINDOW_SECONDS = 0.02, 0.025
_SLOPE_FRAMES = 2
# These are distances, where two examples of one word are 1 apart.
_QUIET_PAUSE = 1.0
_QUIET_MARGIN = 0.05
_OTHER = 1.5
_LOUD_PAUSE = 1.7
_FARTHEST = 3.0  # so that a click does not outweigh a word
# A short word has few frames in which to earn what G charges for it.
_SEARCH = SearchOptions(beam=12, max_active=2000, min_active=30, lm_weight=1.0, word_penalty=-0.5)


@storable("Templates", "frames transform distance")
@dataclass(frozen=True, eq=False)
class Templates(Teachable):
    """Scores each frame of each example by minus its distance, after those of the FILLERS.

    Attributes:
        frames: The final features of all the examples, without their last column, ACTIVITY.
        transform: The matrix after which distances are measured.
        distance: One of the DISTANCES.
    """

    frames: Array
    transform: Array
    distance: str

    def __post_init__(self) -> None:
        require(self.distance in DISTANCES, f"the distance must be one of {', '.join(DISTANCES)}")
        require_array(self.frames, np.float32, (None, None), "examples")
        require_array(self.transform, np.float32, (self.frames.shape[1],) * 2, "examples' scales")
        for values in (self.frames, self.transform):
            require_numbers(values, "examples' features", 1e9)

    @property
    def pdf_count(self) -> int:
        return len(FILLERS) + len(self.frames)

    @property
    def dimension(self) -> int:
        return len(self.transform) + 1

    @cached_property
    def _columns(self) -> Array:
        return np.pad(self.frames @ self.transform, ((len(FILLERS), 0), (0, 0))).T.copy()

    def within(self, frames: Array, first: int, end: int) -> Array:
        own = frames[first:end]
        values = own[:, :ACTIVITY] @ self.transform
        distances = frame_distances(values, self._columns, self.distance == "cityblock")
        np.minimum(distances, _FARTHEST, out=distances)
        distances[:, OTHER] = _OTHER
        # A template's first and last frames are much like the room, and must not take in a pause.
        quiet = np.minimum(distances[:, len(FILLERS) :].min(axis=1) + _QUIET_MARGIN, _QUIET_PAUSE)
        distances[:, PAUSE] = quiet + own[:, ACTIVITY].clip(0, 1) * (_LOUD_PAUSE - quiet)
        return np.negative(distances, out=distances)

    def taught(self, model: AcousticModel, examples: Sequence[Example]) -> AcousticModel:
        assert model.features
        parts = [(each.words, spoken_part(each, model.features)) for each in examples]
        return self.with_parts(model, parts)

    def with_parts(
        self, model: AcousticModel, parts: list[tuple[list[str], Array]]
    ) -> AcousticModel:
        """Its `model` with more examples, each given as its words and its `spoken_part`."""
        old = model.units
        assert isinstance(old, TemplateUnits)
        numbers = {caseless(word): n for n, word in enumerate(old.phones) if n >= len(FILLERS)}
        phones, sentences, owners = list(old.phones), list(old.sentences), old.owners.tolist()
        for words, _ in parts:
            for word in words:
                if numbers.setdefault(caseless(word), len(phones)) == len(phones):
                    phones.append(word)
                owners.append(numbers[caseless(word)])
            sentences.append(" ".join(phones[n] for n in owners[-len(words) :]))
        lengths = np.concatenate([old.lengths, *(word_lengths(w, len(f)) for w, f in parts)])
        if len(FILLERS) + lengths.sum() > MAX_PDFS - len(FILLERS):
            minutes = MAX_PDFS * model.frame_seconds / 60
            raise LimitError(f"the examples may last {minutes:.0f} minutes in all; give fewer")
        units = TemplateUnits(phones, sentences, np.array(owners, np.int64), lengths, old.steps)
        frames = np.concatenate([self.frames, *(own[:, :ACTIVITY] for _, own in parts)])
        ends = offsets(lengths)[offsets(np.array([len(each.split()) for each in sentences]))]
        transform = fitted_transform(np.split(frames, ends[1:-1]), sentences, self.distance)
        counts = Counter(sentences)
        if lone := [repr(each) for each in sentences[len(old.sentences) :] if counts[each] == 1]:
            log.warning(
                f"there is only one example of {some_of(lone, 40)}; three of each are heard better"
            )
        scorer = Templates(frames, transform, self.distance)
        return dataclasses.replace(model, units=units, scorer=scorer)


def _window(dimension: int) -> WindowMap:
    """Keep the shape, its slope and that of the level, and last ACTIVITY."""
    columns = np.arange(2 * dimension).reshape(2, dimension)
    kept = np.concatenate([columns[0, :LEVEL], columns[1, :ACTIVITY], columns[0, ACTIVITY:]])
    return WindowMap.deltas(1, _SLOPE_FRAMES, dimension).then(np.eye(2 * dimension)[kept])


def first_model(kind: str, rate: int, distance: str, steps: Steps) -> AcousticModel:
    """A model with these settings that has no examples yet."""
    frontend = ShapeFrontend(
        kind, rate, round(_WINDOW_SECONDS * rate), round(_FRAME_SECONDS * rate)
    )
    pipeline = FeaturePipeline(frontend, _window(frontend.dimension), subtract_mean=False)
    size = pipeline.dimension - 1
    nothing = np.zeros(0, np.int64)
    return AcousticModel(
        units=TemplateUnits(list(FILLERS), [], nothing, nothing, steps),
        features=pipeline,
        scorer=Templates(np.zeros((0, size), np.float32), np.eye(size, dtype=np.float32), distance),
        frame_seconds=frontend.frame_seconds,
        defaults=_SEARCH,
        name="templates",
    )

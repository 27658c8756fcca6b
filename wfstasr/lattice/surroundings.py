"""Judging a command by the sound around it, and by how it stands out from that."""

from dataclasses import dataclass

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr.acoustic.calibration import Features
from wfstasr.acoustic.model import AcousticModel
from wfstasr.search.path import Path

_NEXT_SECONDS = 0.2  # within which other speech would belong to the same phrase
_NEAR_SECONDS = 0.6
_MOST_CONTRAST = 100.0  # given scores may rule quiet out


def _mean(values: Array) -> float:
    return float(values.sum() / max(len(values), 1))


@dataclass(frozen=True)
class Scene:
    """An utterance's frames beside the best pdf of each. Scores are in the units of deficits.

    Attributes:
        contrast: How far quiet falls short of the best pdf in each frame. It is large for clear
            speech, and small for noise and for speech that noise covers.
        shortfall: How far the path has fallen short before each frame, and last after them all.
        graph_curve: The path's graph cost before each frame, and last after them all.
        is_garbage: Whether the path takes each frame for other sound.
        garbage_cost: How far garbage falls short in each frame.
        frame_seconds: The time from one frame to the next.
    """

    contrast: Array
    shortfall: Array
    graph_curve: Array
    is_garbage: Array
    garbage_cost: float
    frame_seconds: float

    @classmethod
    def of(cls, path: Path, levels: Array, lm_weight: float, model: AcousticModel) -> "Scene":
        """`levels` has each frame's best score and that of quiet. The search had `lm_weight`."""
        assert model.units.surroundings
        best, quiet = levels[:, : path.frame_count]
        weight = model.deficit_weight
        starts, _, pdfs, count = path.emissions()
        return cls(
            contrast=np.minimum((best - quiet) / weight, _MOST_CONTRAST),
            shortfall=(path.acoustic_curve() * lm_weight + np.append(0, best.cumsum())) / weight,
            graph_curve=path.graph_curve(),
            is_garbage=(pdfs > model.pdf_count).repeat(np.diff(starts, append=count)),
            garbage_cost=model.units.surroundings.frame_cost,
            frame_seconds=model.frame_seconds,
        )

    def _frames(self, spans: Array) -> Array:
        return np.concatenate([np.arange(start, end) for start, end in spans.tolist()])

    def _gain(self, spans: Array) -> float:
        """How much better some words explain their frames than quiet and garbage do."""
        other = np.minimum(self.contrast[self._frames(spans)], self.garbage_cost).sum()
        return float(other - np.diff(self.shortfall[spans]).sum())

    def _beside(self, start: int, end: int, level: float) -> Features:
        """How much sound there is on the two sides, where that of the words is `level`."""
        features = {}
        for name, seconds in (("next", _NEXT_SECONDS), ("near", _NEAR_SECONDS)):
            count = max(round(seconds / self.frame_seconds), 1)
            sides = {
                "before": slice(max(start - count, 0), start),
                "after": slice(end, end + count),
            }
            for side, frames in sides.items():
                features[f"garbage {name} {side}"] = self.is_garbage[frames].sum() / count
                features[f"contrast {name} {side}"] = np.log(
                    _mean(self.contrast[frames]) / level + 0.1
                )
        return features

    def sentence(self, everything: Array, spans: Array, slots: list[Array]) -> Features:
        """Features of a sentence, given the spans of all its words and of those to be judged."""
        start, end = int(everything[0, 0]), int(everything[-1, 1])
        frames = self._frames(spans)
        count = max(len(frames), 1)
        level = _mean(self.contrast[frames]) + 0.01
        gain = self._gain(spans)
        is_gap = np.ones(len(self.contrast), bool)
        is_gap[self._frames(everything)] = False
        inside = self.contrast[start:end][is_gap[start:end]]
        outside = self.contrast[is_gap]
        word_gains = [self._gain(span[None]) / max(span[1] - span[0], 1) for span in spans]
        slot_frames = [self._frames(slot) for slot in slots]
        slot_gains = np.array([self._gain(slot) for slot in slots])
        return self._beside(start, end, level) | {
            "seconds of words": np.log(count * self.frame_seconds),
            "words": np.log(len(spans)),
            "seconds of gaps": np.arcsinh(10 * len(inside) * self.frame_seconds),
            "sound in gaps": np.arcsinh(np.maximum(inside - self.garbage_cost, 0).sum()),
            "contrast of words": np.log(level),
            "contrast of the rest": np.log(_mean(outside) + 0.1),
            "shortfall a frame": np.diff(self.shortfall[spans]).sum() / count,
            "gain": np.arcsinh(gain / 4),
            "gain a frame": gain / count,
            "gain less the graph's cost": np.arcsinh(
                (gain - self.graph_curve[end] + self.graph_curve[start]) / 4
            ),
            "gain a frame of the worst word": min(word_gains),
            "gain of the worst slot": np.arcsinh(slot_gains.min() / 4),
            "gain a frame of the worst slot": min(
                each / max(len(own), 1) for each, own in zip(slot_gains, slot_frames)
            ),
            "contrast of the faintest slot": np.log(
                min(_mean(self.contrast[own]) for own in slot_frames) / level + 0.1
            ),
        }

"""What each of Kaldi's components does when a network is used, and not trained."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from wfstasr._core.arrays import Array, require
from wfstasr.acoustic.nnet3.network import MAX_WIDTH
from wfstasr.acoustic.nnet3.operations import (
    Affine,
    Convolution,
    Function,
    LstmCell,
    Normalisation,
    Operation,
    Permutation,
    Reduction,
)
from wfstasr.formats.nnet3 import Component

_LEAST_SCALE = 1e-4  # Kaldi keeps the scales of a ScaleAndOffsetComponent this far from zero
MASK = "DropoutMaskComponent"


class Action(NamedTuple):
    """A component's effect, in the order in which it is applied.

    Attributes:
        offsets: The frames whose inputs it reads side by side.
        operation: What it does to them, if it does more than scale and shift.
        scales, shifts: What the result is multiplied by, and what is then added.
    """

    operation: Operation | None = None
    offsets: tuple[int, ...] = (0,)
    scales: Array | float = 1.0
    shifts: Array | float = 0.0


def _affine_map(component: Component, tag: str = "LinearParams") -> Affine:
    weights = component.matrix(tag)
    bias = component.vector("BiasParams") if component.has("BiasParams") else weights[:0, 0:0]
    return Affine(weights.T, bias if bias.size else np.zeros(len(weights), np.float32))


def _affine(component: Component) -> Action:
    return Action(_affine_map(component))


def _time_delay(component: Component) -> Action:
    return Action(_affine_map(component), tuple(component.integers("TimeOffsets").tolist()))


def _batch_norm(component: Component) -> Action:
    require(component.real("Count") > 0, "it has no statistics, so the network was never trained")
    means, variances = component.vector("StatsMean"), component.vector("StatsVar")
    require(len(means) == len(variances), "its means and variances differ in number")
    epsilon = component.real("Epsilon")
    require(epsilon > 0, "its epsilon is not positive")
    scales = component.real("TargetRms") / np.sqrt(np.maximum(variances, 0) + epsilon)
    return Action(scales=scales, shifts=-means * scales)


def _scale_and_offset(component: Component) -> Action:
    scales = component.vector("Scales")
    scales = np.copysign(np.maximum(np.abs(scales), _LEAST_SCALE), scales)
    return Action(scales=scales, shifts=component.vector("Offsets"))


def _normalise(component: Component) -> Action:
    width = component.integer("InputDim" if component.has("InputDim") else "Dim")
    block, rms = component.integer("BlockDim", width), component.real("TargetRms", 1.0)
    return Action(Normalisation(block, rms, component.truth("AddLogStddev")))


def _convolution(component: Component) -> Action:
    """A frame that Kaldi does not require is always read, as in the middle of Kaldi's chunks."""
    times, heights = component.pairs("Offsets").T
    offsets, frame = np.unique(times, return_inverse=True)
    height_in, height_out = component.integer("HeightIn"), component.integer("HeightOut")
    require(0 < height_out * len(times) <= MAX_WIDTH, "it is empty or enormous")
    wanted = np.arange(height_out)[:, None] * component.integer("HeightSubsampleOut") + heights
    patches = np.where((wanted >= 0) & (wanted < height_in), frame * height_in + wanted, -1)
    return Action(Convolution(patches, _affine_map(component)), tuple(offsets.tolist()))


def _reduction(kind: str) -> Callable[[Component], Action]:
    return lambda component: Action(
        Reduction(kind, component.integer("OutputDim")), scales=component.real("Scale", 1.0)
    )


def _function(name: str) -> Callable[[Component], Action]:
    return lambda component: Action(Function(name))


def _nothing(component: Component) -> Action:
    return Action()


def _scale_by(tag: str) -> Callable[[Component], Action]:
    return lambda component: Action(scales=component.vector(tag))


def _shift_by(tag: str) -> Callable[[Component], Action]:
    return lambda component: Action(shifts=component.vector(tag))


def mask_value(component: Component) -> float:
    """A dropout mask has no input, and always gives its mean."""
    return 1.0 if component.truth("Continuous") else 1 - component.real("DropoutProportion")


ACTIONS: dict[str, Callable[[Component], Action]] = {
    "AffineComponent": _affine,
    "FixedAffineComponent": _affine,
    "NaturalGradientAffineComponent": _affine,
    "LinearComponent": lambda component: Action(_affine_map(component, "Params")),
    "TdnnComponent": _time_delay,
    "TimeHeightConvolutionComponent": _convolution,
    "LstmNonlinearityComponent": lambda component: Action(LstmCell(component.matrix("Params"))),
    "PermuteComponent": lambda component: Action(Permutation(component.integers("ColumnMap"))),
    "RectifiedLinearComponent": _function("relu"),
    "SigmoidComponent": _function("sigmoid"),
    "TanhComponent": _function("tanh"),
    "SoftmaxComponent": _function("softmax"),
    "LogSoftmaxComponent": _function("log softmax"),
    "NormalizeComponent": _normalise,
    "ElementwiseProductComponent": _reduction("product"),
    "SumBlockComponent": _reduction("sum"),
    "PnormComponent": _reduction("norm"),
    "BatchNormComponent": _batch_norm,
    "ScaleAndOffsetComponent": _scale_and_offset,
    "FixedScaleComponent": _scale_by("Scales"),
    "PerElementScaleComponent": _scale_by("Params"),
    "NaturalGradientPerElementScaleComponent": _scale_by("Params"),
    "FixedBiasComponent": _shift_by("Bias"),
    "PerElementOffsetComponent": _shift_by("Offsets"),
    "BackpropTruncationComponent": lambda component: Action(scales=component.real("Scale", 1.0)),
    "DropoutComponent": lambda component: Action(scales=1 - component.real("DropoutProportion")),
    "GeneralDropoutComponent": _nothing,
    "SpecAugmentTimeMaskComponent": _nothing,
    "ClipGradientComponent": _nothing,
    "NoOpComponent": _nothing,
}

"""A small time-delay network (Peddinti and others, 2015), in PyTorch.

It is trained on every third frame, which takes a third of the time. A chain model is run so too,
and any other on all frames.
"""

import io
import warnings
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any, NamedTuple

import torch
from torch import nn

STRIDE = 3
_FIRST_WIDTH = 7
_LAYERS = 9
CONTEXT = _FIRST_WIDTH // 2 + STRIDE * _LAYERS  # frames on each side
_LEARNING_RATE = 3e-3
_WARM_UP = 0.08  # the share of the steps over which the rate rises
_WEIGHT_DECAY = 0.1
_HELPER_WEIGHT = 0.15  # of the cross-entropy beside a sequence criterion
_SCORE_DECAY = 2e-5  # no sequence criterion holds the scores' own size down

# From scores [output, pdf, chunk] to a sequence criterion's value and its gradient by them.
Judge = Callable[[Any], tuple[float, Any]]


class _Layer(nn.Module):
    """It looks at three frames through a bottleneck, and adds what it finds to the middle one."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.narrow = nn.Linear(width, width // 3, bias=False)
        self.widen = nn.Linear(width // 3 * 3, width)
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Any, gap: int, mask: Any) -> Any:
        narrow = self.narrow(self.norm(x))
        found = self.widen(
            torch.cat([narrow[:, : -2 * gap], narrow[:, gap:-gap], narrow[:, 2 * gap :]], 2)
        ).relu()
        return x[:, gap:-gap] + (found if mask is None else found * mask.to(found))


def _head(width: int, pdf_count: int) -> nn.Module:
    narrow = width // 3
    return nn.Sequential(
        nn.LayerNorm(width), nn.Linear(width, narrow), nn.Linear(narrow, pdf_count)
    )


class Tdnn(nn.Module):
    """From [chunk, frame, feature], with CONTEXT more frames on each side, to scores.

    Given `chain_pdfs`, it scores those. The GMM's pdfs are then only learnt on the side, by the
    `helper`, which speeds training and guards against overfitting.
    """

    def __init__(self, deviations: Any, gmm_pdfs: int, chain_pdfs: int | None, width: int) -> None:
        super().__init__()
        self.register_buffer("scale", 1 / torch.as_tensor(deviations, dtype=torch.float32))
        self.first = nn.Conv1d(len(deviations), width, _FIRST_WIDTH)
        self.layers = nn.ModuleList(_Layer(width) for _ in range(_LAYERS))
        self.last = _head(width, chain_pdfs or gmm_pdfs)
        self.helper = _head(width, gmm_pdfs) if chain_pdfs else None

    def hidden(self, frames: Any, masks: Any = None) -> Any:
        """The last layer's outputs. `masks` [layer, chunk, 1, value] drop some of each layer's."""
        stride = STRIDE if self.training or self.helper else 1
        inputs = (frames * self.scale).transpose(1, 2)
        x = nn.functional.conv1d(inputs, self.first.weight, self.first.bias, stride)
        x = x.transpose(1, 2).contiguous().relu()
        for n, layer in enumerate(self.layers):
            x = layer(x, STRIDE // stride, None if masks is None else masks[n])
        return x

    def forward(self, frames: Any) -> Any:
        return self.last(self.hidden(frames))


class Lesson(NamedTuple):
    """A batch to learn from.

    Attributes:
        frames: Its features, as [chunk, frame, value].
        targets: The GMM's pdf for every STRIDE frames, or -1 outside the utterance.
        judge: The sequence criterion, if there is one.
        seed: The seed for its dropout.
    """

    frames: Any
    targets: Any
    judge: Judge | None
    seed: int


class Learner:
    """Trains a network with AdamW, at a rate that rises at first and then falls to 0."""

    def __init__(self, network: Tdnn, steps: int, dropout: float, device: str) -> None:
        self._dropout = dropout
        self.network = network.to(device).train()
        self.done = 0
        self._device = device
        self._steps = steps
        self._optimiser = torch.optim.AdamW(
            network.parameters(), betas=(0.9, 0.98), weight_decay=_WEIGHT_DECAY, fused=True
        )
        self._halves = (
            torch.cuda.is_bf16_supported()
            if device == "cuda"
            else torch.cpu._is_avx512_bf16_supported()
        )

    def _sequence_loss(self, scores: Any, is_inside: Any, judge: Judge) -> tuple[Any, float]:
        """A loss that has the criterion's gradient, and the criterion's value for each output."""
        scores = (scores * is_inside[..., None]).permute(1, 2, 0).contiguous().float()
        plain = scores.detach().cpu().numpy()
        value, gradient = judge(plain)
        count = int(is_inside.sum())
        slopes = torch.as_tensor((_SCORE_DECAY * plain - gradient) / count, device=self._device)
        return torch.dot(scores.flatten(), slopes.flatten()), value / count

    def _masks(self, lesson: Lesson) -> Any:
        """One mask for a whole chunk is cheaper than one for each frame, and as good."""
        shape = _LAYERS, len(lesson.frames), 1, self.network.first.out_channels
        draws = torch.rand(shape, generator=torch.Generator().manual_seed(lesson.seed))
        return ((draws >= self._dropout) / (1 - self._dropout)).to(self._device)

    def _gradients(self, lesson: Lesson) -> tuple[float, tuple[Any, ...]]:
        frames, targets = (torch.as_tensor(each, device=self._device) for each in lesson[:2])
        network = self.network
        with torch.autocast(self._device, torch.bfloat16, self._halves):
            hidden = network.hidden(frames, self._masks(lesson))
            scores = network.last(hidden)
            logits = network.helper(hidden) if network.helper else scores
        loss = nn.functional.cross_entropy(
            logits.flatten(0, 1).float(), targets.flatten(), ignore_index=-1
        )
        value = -float(loss.detach())
        if lesson.judge:
            sequence_loss, value = self._sequence_loss(scores, targets >= 0, lesson.judge)
            loss = sequence_loss + _HELPER_WEIGHT * loss
        return value, torch.autograd.grad(loss, list(network.parameters()))

    def learn(self, lessons: list[Lesson], threads: Executor) -> float:
        """Take one step on some batches at once. Returns the criterion's value for each output."""
        values, gradients = zip(*threads.map(self._gradients, lessons))
        for parameter, (first, *others) in zip(self.network.parameters(), zip(*gradients)):
            parameter.grad = sum(others, first).contiguous()
        nn.utils.clip_grad_norm_(self.network.parameters(), len(lessons))
        share = min((self.done + 1) / (_WARM_UP * self._steps), 1 - self.done / self._steps)
        self._optimiser.param_groups[0]["lr"] = _LEARNING_RATE * share
        self.done += 1
        self._optimiser.step()
        return float(sum(values) / len(values))

    def arrays(self) -> tuple[Any, ...]:
        """Each parameter with its two running averages, for `restore`."""
        state = self._optimiser.state
        return tuple(
            torch.stack([each.detach(), state[each]["exp_avg"], state[each]["exp_avg_sq"]])
            .cpu()
            .numpy()
            for each in self.network.parameters()
        )

    def restore(self, arrays: tuple[Any, ...], done: int) -> None:
        self.done = done
        for each, array in zip(self.network.parameters(), arrays):
            each.data, mean, square = (torch.tensor(part, device=self._device) for part in array)
            step = torch.tensor(float(done), device=self._device)
            self._optimiser.state[each] = {"step": step, "exp_avg": mean, "exp_avg_sq": square}


def as_onnx(network: Tdnn) -> bytes:
    stream = io.BytesIO()
    example = torch.zeros(1, 4 * CONTEXT, network.first.in_channels)
    with warnings.catch_warnings(action="ignore"):  # the newer exporter takes many times as long
        torch.onnx.export(
            network.cpu().eval(),
            (example,),
            stream,
            input_names=["features"],
            output_names=["logits"],
            dynamic_axes={"features": {1: "frames"}, "logits": {1: "rows"}},
            dynamo=False,
        )
    return stream.getvalue()

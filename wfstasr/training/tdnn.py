"""A small time-delay network (Peddinti and others, 2015), in PyTorch.

It is trained on every third frame, which takes a third of the time, and then run on all of them.
"""

import io
import warnings
from typing import Any

import torch
from torch import nn

STRIDE = 3
_FIRST_WIDTH = 7
_LAYERS = 9
CONTEXT = _FIRST_WIDTH // 2 + STRIDE * _LAYERS  # frames on each side
_LEARNING_RATE = 3e-3
_WARM_UP = 0.08  # the share of the steps over which the rate rises
_WEIGHT_DECAY = 0.1


class _Layer(nn.Module):
    """It looks at three frames through a bottleneck, and adds what it finds to the middle one."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.narrow = nn.Linear(width, width // 3, bias=False)
        self.widen = nn.Linear(width // 3 * 3, width)
        self.norm = nn.LayerNorm(width)
        self.dropout = dropout

    def forward(self, x: Any, gap: int) -> Any:
        narrow = self.narrow(self.norm(x))
        found = self.widen(
            torch.cat([narrow[:, : -2 * gap], narrow[:, gap:-gap], narrow[:, 2 * gap :]], 2)
        )
        # One mask for a whole chunk is cheaper than one for each frame, and as good.
        mask = nn.functional.dropout(torch.ones_like(found[:, :1]), self.dropout, self.training)
        return x[:, gap:-gap] + (found.relu() * mask if self.training else found.relu())


class Tdnn(nn.Module):
    """From [chunk, frame, feature], with CONTEXT more frames on each side, to logits."""

    def __init__(self, deviations: Any, pdf_count: int, width: int, dropout: float) -> None:
        super().__init__()
        self.register_buffer("scale", 1 / torch.as_tensor(deviations, dtype=torch.float32))
        self.first = nn.Conv1d(len(deviations), width, _FIRST_WIDTH)
        self.layers = nn.ModuleList(_Layer(width, dropout) for _ in range(_LAYERS))
        self.last = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, width // 3), nn.Linear(width // 3, pdf_count)
        )

    def forward(self, frames: Any) -> Any:
        stride = STRIDE if self.training else 1
        inputs = (frames * self.scale).transpose(1, 2)
        x = nn.functional.conv1d(inputs, self.first.weight, self.first.bias, stride)
        x = x.transpose(1, 2).contiguous().relu()
        for layer in self.layers:
            x = layer(x, STRIDE // stride)
        return self.last(x)


class Learner:
    """Trains a network with AdamW, at a rate that rises at first and then falls to 0."""

    def __init__(self, network: Tdnn, steps: int, device: str) -> None:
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

    def learn(self, frames: Any, targets: Any) -> float:
        """One step on a batch, with a target (or -1) for every STRIDE frames. Returns its loss."""
        frames, targets = (torch.as_tensor(each, device=self._device) for each in (frames, targets))
        with torch.autocast(self._device, torch.bfloat16, self._halves):
            logits = self.network(frames)
        loss = nn.functional.cross_entropy(
            logits.flatten(0, 1).float(), targets.flatten(), ignore_index=-1
        )
        self._optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)
        share = min((self.done + 1) / (_WARM_UP * self._steps), 1 - self.done / self._steps)
        self._optimiser.param_groups[0]["lr"] = _LEARNING_RATE * share
        self.done += 1
        self._optimiser.step()
        return float(loss.detach())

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

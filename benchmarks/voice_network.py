"""Train the network of wfstasr/features/voice.py, and write wfstasr/data/voice.npz."""

import numpy as np
import torch
from harness import main
from voice_examples import Examples

import wfstasr
from wfstasr._core.shipped import shipped
from wfstasr.features.voice import (
    CEPSTRA,
    FUTURE,
    INPUTS,
    PAST,
    PHONES,
    STEP,
    WINDOW,
    fill_inputs,
)

UPDATES, BATCH, FRAMES = 3600, 24, 540
WIDE, NARROW = 256, 192
INPUT_SCALE = 0.1
# Each frame also foretells how far from clean it will be left. That side task is not saved.
OUTPUT_SCALE = np.array([8.0] * CEPSTRA + [0.5] + [3.0] * len(PHONES), np.float32)


class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first = torch.nn.Linear(INPUTS, WIDE)
        self.second = torch.nn.Linear(WIDE, NARROW)
        self.memory = torch.nn.GRU(NARROW, NARROW, batch_first=True)
        self.mixing = torch.nn.Linear(2 * NARROW, WIDE)
        self.last = torch.nn.Linear(WIDE, STEP * len(OUTPUT_SCALE))
        torch.nn.init.zeros_(self.last.weight)

    def forward(self, inputs):
        local = self.second(self.first(INPUT_SCALE * inputs).relu()).relu()
        mixed = self.mixing(torch.cat([local, self.memory(local)[0]], dim=-1)).relu()
        return self.last(mixed).reshape(len(inputs), -1, len(OUTPUT_SCALE)) * torch.tensor(
            OUTPUT_SCALE
        )

    def save(self, path, counts, usual_mean):
        def layer(weight, bias):
            return torch.column_stack([weight, bias]).detach().numpy().astype(np.float16)

        memory, scale = self.memory, torch.tensor(np.tile(OUTPUT_SCALE, STEP))
        is_saved = np.arange(len(scale)) % len(OUTPUT_SCALE) != CEPSTRA
        np.savez(
            path,
            first=layer(INPUT_SCALE * self.first.weight, self.first.bias),
            second=layer(self.second.weight, self.second.bias),
            log_priors=np.log(counts / counts.sum()).astype(np.float16),
            usual_mean=usual_mean.astype(np.float16),
            gates=layer(memory.weight_ih_l0, memory.bias_ih_l0),
            recurrent=layer(memory.weight_hh_l0, memory.bias_hh_l0),
            mixing=layer(self.mixing.weight, self.mixing.bias),
            last=layer(scale[:, None] * self.last.weight, scale * self.last.bias)[is_saved],
        )


def inputs_of(cepstra):
    inputs = np.empty((len(cepstra) // STEP, WINDOW + 1, CEPSTRA), np.float32)
    padded = np.pad(cepstra, ((PAST, FUTURE), (0, 0)), "edge")
    fill_inputs(padded, np.zeros(CEPSTRA, np.float32), 0, inputs)
    return inputs.reshape(-1, INPUTS)


def loss_of(outputs, heard, clean, phones, deviations):
    """The distance from clean speech as the Gaussians see it, and the errors in doubt and phones."""
    corrections, doubt, logits = outputs.split([CEPSTRA, 1, len(PHONES)], dim=-1)
    error = heard + corrections - clean
    weights = 0.1 + (phones > 0)[..., None]
    offset = (weights * error).sum(1, keepdim=True) / weights.sum(1, keepdim=True)
    delta = error[:, 4:] - error[:, :-4]
    # Subtracting the mean will remove most of a constant offset.
    streams = (error - 0.8 * offset)[:, 3:-3], delta[:, 1:-1], delta[:, 2:] - delta[:, :-2]
    squares = (torch.cat(streams, dim=-1) / deviations).square().mean(dim=-1)
    distance = ((squares + 0.05).sqrt() * weights[:, 3:-3, 0]).mean()
    misjudged = (doubt[:, 3:-3, 0] - squares.detach().sqrt()).square().mean()
    return (
        distance,
        misjudged,
        torch.nn.functional.cross_entropy(logits.flatten(0, 1), phones.flatten()),
    )


def orthogonalised(gradient):
    """Muon's update (Jordan and others, 2024). PyTorch's own is in bfloat16, which CPUs lack."""
    is_tall = len(gradient) > gradient.shape[1]
    x = (gradient.T if is_tall else gradient) / (gradient.norm() + 1e-9)
    for _ in range(5):
        square = x @ x.T
        x = 3.4445 * x + (2.0315 * square @ square - 4.775 * square) @ x
    return (x.T if is_tall else x) * 0.2 * max(x.shape) ** 0.5


def train(work):
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    examples, network = Examples(0), Network()
    variances = wfstasr.load_model().scorer.densities()[1]
    deviations = torch.tensor(np.sqrt(np.median(variances, axis=0)), dtype=torch.float32)
    matrices = [p for p in network.parameters() if p.ndim == 2 and p is not network.last.weight]
    momenta = {matrix: torch.zeros_like(matrix) for matrix in matrices}
    adam = torch.optim.Adam([p for p in network.parameters() if p not in momenta])
    recent, counts = [], np.ones(len(PHONES))
    for update in range(1, UPDATES + 1):
        rate = 6e-3 * min(update / 50, 1, 1.5 * (1.005 - update / UPDATES))
        pairs = [examples.pair(FRAMES) for _ in range(BATCH)]
        heard, clean, phones = (torch.tensor(np.array(column)) for column in zip(*pairs))
        counts += np.bincount(phones.flatten(), minlength=len(PHONES))
        outputs = network(torch.tensor(np.array([inputs_of(pair[0]) for pair in pairs])))
        distance, misjudged, entropy = loss_of(outputs, heard, clean, phones, deviations)
        network.zero_grad()
        (3 * distance + 0.3 * misjudged + entropy).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        adam.param_groups[0]["lr"] = rate / 2
        adam.step()
        with torch.no_grad():
            for matrix, momentum in momenta.items():
                momentum.lerp_(matrix.grad, 0.08)
                matrix -= rate * (orthogonalised(matrix.grad.lerp(momentum, 0.92)) + 0.03 * matrix)
        recent.append((distance.item(), misjudged.item(), entropy.item()))
        if update % 100 == 0:
            print(update, np.mean(recent[-100:], axis=0).round(4), flush=True)
            network.save(shipped("voice.npz"), counts, examples.usual_mean())


if __name__ == "__main__":
    main(__doc__, [train])

"""HMM2 (Weber, Bengio and Bourlard, 2000): each state scores a frame by an HMM across frequency.

That second HMM reads the spectrum from low to high, so its states can stretch to follow formants.
It is trained by Baum-Welch across frequency, on the frames that a GMM has aligned in time.
"""

from dataclasses import dataclass, replace

import numpy as np
from bands import BANDS, compare, log_energies

import wfstasr

STATES = 4
GAUSSIANS = 4
PLACES = BANDS // 2 - 1


def spectrum_window():
    """Make the linear map from cepstra to [place, (value, delta, second delta)], flattened.

    As in the paper, a value is the difference between the bands on either side of its place.
    """
    energies = log_energies(np.eye(BANDS, dtype=np.float32))
    filtered = (energies[:, 2::2] - energies[:, :-2:2]).T
    matrix = np.einsum("pc,ij->pijc", filtered, np.eye(3)).reshape(3 * PLACES, 3 * BANDS)
    return wfstasr.WindowMap.deltas(2, 2, BANDS).then(matrix)


def powers(frames):
    """Return [x, x², 1] at each place, in which a Gaussian's log density is linear."""
    x = frames.reshape(len(frames), -1, 3)
    return np.concatenate([x, x**2, np.ones_like(x[..., :1])], axis=2)


def forward(emissions, stay):
    """Yield the forward probabilities [state, ...] at each place, from the first state on."""
    alpha = np.zeros(emissions.shape[1:])
    alpha[0] = emissions[0, 0]
    yield alpha
    for emission in emissions[1:]:
        moved = alpha[:-1] * (1 - stay[:-1])
        alpha = alpha * stay
        alpha[1:] += moved
        alpha *= emission
        yield alpha


def densities(form, statistics):
    """Return the weighted densities [place, state, Gaussian, ..., frame]. None of them is 0."""
    logs = form.reshape(-1, 7) @ statistics.transpose(1, 2, 0)
    return np.exp(np.maximum(logs, -25, out=logs), out=logs).reshape(
        len(logs), *form.shape[:-1], -1
    )


@wfstasr.storable("example.Hmm2", "form stay")
@dataclass(frozen=True, eq=False)
class Hmm2(wfstasr.Scorer):
    """Scores each pdf by the sum over all paths through its states from the first to the last."""

    form: wfstasr.Array  # [state, Gaussian, pdf, the weights of `powers`]
    stay: wfstasr.Array  # [state, pdf]; the chance of staying in a state for the next place

    dimension = 3 * PLACES

    @property
    def pdf_count(self):
        return self.stay.shape[1]

    def within(self, frames, first, end):
        emissions = densities(self.form, powers(frames[first:end])).sum(axis=2)
        *_, alpha = forward(emissions, self.stay[..., None])
        return np.log(alpha[-1] * (1 - self.stay[-1, :, None])).T.astype(np.float32)


def maximised(shares, statistics):
    """Estimate one pdf's HMM from the shares [place, state, Gaussian, frame] of its frames."""
    sums = np.einsum("psgf,fpk->sgk", shares, statistics, optimize=True)
    sums += statistics.mean(axis=(0, 1))  # one usual frame keeps a rare Gaussian in bounds
    counts = sums[..., 6:]
    means = sums[..., :3] / counts
    variances = np.maximum(sums[..., 3:6] / counts - means**2, 1e-3)
    constants = np.log(counts / counts.sum(axis=1, keepdims=True))
    constants -= (np.log(2 * np.pi * variances) + means**2 / variances).sum(2, keepdims=True) / 2
    form = np.concatenate([means / variances, -0.5 / variances, constants], axis=2)
    stay = 1 - len(statistics) / counts.sum(axis=(1, 2))  # each frame leaves each state once
    return form.astype(np.float32), stay


def expected(form, stay, statistics):
    """Return the posterior of each Gaussian at each place, as `maximised` takes them."""
    parts = densities(form, statistics)
    emissions = parts.sum(axis=2)
    # Every path leaves every state once, so the backward pass is a forward one in a mirror.
    alphas = np.array(list(forward(emissions, stay[:, None])))
    betas = np.array(list(forward(emissions[::-1, ::-1], stay[::-1, None])))[::-1, ::-1]
    states = alphas * betas / emissions * (1 - stay[:, None])
    return (states / states.sum(axis=1, keepdims=True) / emissions)[:, :, None] * parts


def train_pdf(frames, passes=10):
    """Start with the places shared evenly among the states, and then run Baum-Welch."""
    statistics = powers(frames)
    even = np.eye(STATES)[np.arange(PLACES) * STATES // PLACES]
    gaussians = np.eye(GAUSSIANS)[:, np.digitize(frames[:, ::3].T, [-1.5, 0, 1.5])].swapaxes(0, 1)
    form, stay = maximised(even[:, :, None, None] * gaussians[:, None], statistics)
    for _ in range(passes):
        form, stay = maximised(expected(form, stay, statistics), statistics)
    return form, stay


def hmm2_models(gmm, utterances):
    """Return the GMM, and the same HMMs in time with an HMM2 as their scorer."""
    window = spectrum_window()
    frames = np.concatenate([window(each.features) for each in utterances])
    pdfs = np.concatenate([each.pdfs for each in utterances])
    random = np.random.default_rng(0)
    owned = (frames[pdfs == pdf] if pdf in pdfs else frames for pdf in range(gmm.pdf_count))
    forms, stays = zip(*(train_pdf(random.permutation(own)[:4000]) for own in owned))
    scorer = Hmm2(np.stack(forms, axis=2), np.stack(stays, axis=1))
    features = replace(gmm.features, window=window)
    return {"GMM": gmm, "HMM2": replace(gmm, features=features, scorer=scorer)}


if __name__ == "__main__":
    compare(__doc__, hmm2_models)

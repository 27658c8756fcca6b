"""Multi-band recognition: experts that each hear some bands, so that noise in one spares others.

Full combination (Morris, Hagen, Glotin and Bourlard, 2001) has an expert for every subset of the
bands, and sums their posteriors over which subset may be the clean one. By the product of errors
(Fletcher's rule; Hagen and Bourlard, 2001) a state is missed only if every band's expert misses it.
"""

from functools import partial
from itertools import combinations

import numpy as np
import torch
from bands import BANDS, compare, log_energies

import wfstasr

GROUPS = np.split(np.arange(BANDS), 4)  # at 16 kHz, they meet at about 0.6, 1.8 and 4 kHz
SUBSETS = [subset for size in range(1, 5) for subset in combinations(range(4), size)]
CONTEXT = 6
OFFSETS = range(-CONTEXT, CONTEXT + 1, 3)


def windows(cepstra):
    """Return [frame, offset, band] for the frames that have their whole context."""
    energies = torch.tensor(log_energies(cepstra)) / 3
    middles = torch.arange(CONTEXT, len(energies) - CONTEXT)
    return energies[middles[:, None] + torch.tensor(OFFSETS)]


def heard_by(subset, inputs):
    return inputs[:, :, np.concatenate([GROUPS[group] for group in subset])].flatten(1)


def train_expert(inputs, pdfs, pdf_count, steps):
    expert = torch.nn.Sequential(
        torch.nn.Linear(inputs.shape[1], 256), torch.nn.ReLU(), torch.nn.Linear(256, pdf_count)
    )
    optimiser = torch.optim.Adam(expert.parameters(), fused=True)
    for rate in np.linspace(0.02, 0, steps):
        optimiser.param_groups[0]["lr"] = rate
        batch = torch.randint(len(inputs), (256,))
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(expert(inputs[batch]), pdfs[batch]).backward()
        optimiser.step()
    return expert.requires_grad_(False)


def full_combination(posteriors):
    """Sum [expert, frame, pdf] over the experts. One that is unsure counts for less.

    Those are the inverse-entropy weights of Misra, Bourlard and Tyagi (2003).
    """
    weights = 1 / (torch.special.entr(posteriors).sum(dim=2, keepdim=True) + 1e-3)
    return (weights * posteriors).sum(dim=0) / weights.sum(dim=0)


def product_of_errors(posteriors):
    """Return the chance that some expert is right about each pdf, scaled to sum to 1."""
    right = -torch.expm1(torch.log1p(-posteriors).sum(dim=0))
    return right / right.sum(dim=1, keepdim=True)


def multi_band_models(gmm, utterances, steps=1500):
    """Train the experts, and return a model for each way to combine them."""
    torch.manual_seed(0)
    padded = (np.pad(each.features, ((CONTEXT, CONTEXT), (0, 0)), "edge") for each in utterances)
    inputs = torch.cat([windows(cepstra) for cepstra in padded])
    pdfs = torch.tensor(np.concatenate([each.pdfs for each in utterances]))
    experts = {s: train_expert(heard_by(s, inputs), pdfs, gmm.pdf_count, steps) for s in SUBSETS}

    def network(rule, subsets, cepstra):
        inputs = windows(cepstra[0])
        logits = torch.stack([experts[subset](heard_by(subset, inputs)) for subset in subsets])
        return rule(logits.softmax(dim=2)).clamp(min=1e-20).log().numpy()

    networks = {
        "all bands together": partial(network, full_combination, SUBSETS[-1:]),
        "full combination": partial(network, full_combination, SUBSETS),
        "product of errors": partial(network, product_of_errors, SUBSETS[:4]),
    }
    priors = np.bincount(pdfs, minlength=gmm.pdf_count)
    options = {"priors": priors, "context": (CONTEXT, CONTEXT), "features": "base"}
    return {name: wfstasr.hybrid_model(gmm, each, **options) for name, each in networks.items()}


if __name__ == "__main__":
    compare(__doc__, multi_band_models)

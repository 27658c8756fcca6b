"""Parakeet's CTC models, which need neither PyTorch nor Transformers."""

from wfstasr.acoustic.conformer import ENCODER_RECIPE, add_encoder
from wfstasr.acoustic.preparation import Preparation

RECIPE = f"Parakeet CTC 1, {ENCODER_RECIPE}"


def build(work: Preparation) -> None:
    """Write the network from features to logits [1, frame, token]."""
    net = work.builder()
    encoded = add_encoder(net, work)
    weight = work.weights["ctc_head.weight"][:, :, 0]
    logits = net.linear(encoded, weight, work.weights["ctc_head.bias"], exact=True)
    net.output(net.op("Unsqueeze", logits, [0]), "logits")
    net.save("network")

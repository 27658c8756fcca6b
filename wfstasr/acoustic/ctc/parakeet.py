"""Parakeet's CTC models, which need neither PyTorch nor Transformers."""

from dataclasses import replace

from wfstasr._core.arrays import Array
from wfstasr.acoustic.conformer import ENCODER_RECIPE, LogMel, add_encoder, samples_per_frame
from wfstasr.acoustic.ctc.runnable import Runnable
from wfstasr.acoustic.preparation import LazySession, ModelFiles, Preparation, prepare
from wfstasr.formats.tokens import Declaration

RECIPE = f"Parakeet CTC 1, {ENCODER_RECIPE}"
_USUAL_TOKENS = 1025


def build(work: Preparation) -> None:
    """Write the network from features to logits [1, frame, token]."""
    net = work.builder()
    encoded = add_encoder(net, work)
    weight = work.weights["ctc_head.weight"][:, :, 0]
    if len(weight) != work.files.config.get("vocab_size", _USUAL_TOKENS):
        raise work.files.unsupported(f"it has {len(weight)} outputs, which is not its vocab_size")
    logits = net.linear(encoded, weight, work.weights["ctc_head.bias"], exact=True)
    net.output(net.op("Unsqueeze", logits, [0]), "logits")
    net.save("network")


def load_parakeet(files: ModelFiles, precision: str | None) -> Runnable:
    features = LogMel.of(files)
    frame_samples = samples_per_frame(files)
    session = LazySession(prepare(files, RECIPE, precision, build), "network")
    tokens = files.pieces(int(files.config.get("vocab_size", _USUAL_TOKENS)))
    blank = files.config.get("pad_token_id", len(tokens) - 1)
    if not (isinstance(blank, int) and 0 <= blank < len(tokens)):
        raise files.unsupported("its pad_token_id, which is the blank, is not among its tokens")
    declared = replace(Declaration.of(files.json("tokenizer_config.json")), blank=tokens[blank])

    def logits(samples: Array) -> Array:
        return session(features=features(samples))[0]

    return Runnable(logits, features.rate, frame_samples, tokens, declared)

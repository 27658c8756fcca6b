"""Parakeet's features and FastConformer encoder, which its CTC models and transducers share.

    def build(work: Preparation) -> None:
        net = work.builder()
        encoded = add_encoder(net, work)  # [frame, hidden]
        net.output(net.linear(encoded, work.weights["head.weight"], exact=True), "scores")
        net.save("encoder")

    session = prepare(files, f"my head 1, {ENCODER_RECIPE}", precision, build).session("encoder")
    (scores,) = session.run(None, {"features": LogMel.of(files)(samples)})

There is a row for each `samples_per_frame(files)` samples, and one for any rest of a hop or more.
"""

from wfstasr.acoustic.conformer.encoder import ENCODER_RECIPE, add_encoder, samples_per_frame
from wfstasr.acoustic.conformer.features import LogMel

__all__ = ["ENCODER_RECIPE", "LogMel", "add_encoder", "samples_per_frame"]

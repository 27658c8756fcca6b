"""The transducers that NeMo and icefall export to ONNX."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wfstasr._core.arrays import Array, require
from wfstasr._core.storable import storable
from wfstasr.acoustic.exported import ExportedEncoder, ExportedFolder, ExportedNetwork, unsupported
from wfstasr.acoustic.prediction import RATE
from wfstasr.acoustic.tokens import blank_column
from wfstasr.acoustic.transducer.predictor import Transducer, TransducerNetworks
from wfstasr.errors import InputError
from wfstasr.formats.tokens import read_tokens

_MOST_DURATIONS = 16
_USUAL_CONTEXT = 2
_NO_TOKEN = -1  # icefall's padding before the first token


@dataclass(slots=True)
class _State:
    """A state of a prediction network.

    Attributes:
        output: What the joint takes of it.
        memory: What the next token is added to: an LSTM's arrays, or the last few tokens.
    """

    output: Array
    memory: list[Array]


def _empty_memory(network: ExportedNetwork, first_input: int) -> list[Array]:
    """Zeros [layer, width] for each of the inputs that carry an LSTM's memory."""
    shapes = list(network.inputs.values())[first_input:]
    if not shapes or not all(len(shape) == 3 and shape[0] and shape[2] for shape in shapes):
        raise unsupported(network.path, f"its inputs are {', '.join(network.inputs)}")
    return [np.zeros((shape[0] or 0, shape[2] or 0), np.float32) for shape in shapes]


def _batched(memories: Sequence[list[Array]]) -> list[Array]:
    return [np.stack(parts, axis=1) for parts in zip(*memories)]


def _unbatched(arrays: list[Array]) -> list[list[Array]]:
    return [[array[:, n] for array in arrays] for n in range(arrays[0].shape[1])]


@storable("IcefallNetworks", "encoder decoder joiner")
@dataclass(frozen=True, eq=False)
class IcefallNetworks(TransducerNetworks):
    """Its prediction network is stateless: it sees only the last few tokens."""

    encoder: ExportedEncoder
    decoder: ExportedNetwork
    joiner: ExportedNetwork

    def encode(self, samples: Array) -> Array:
        return self.encoder.frames(samples)

    def start(self, blank: int) -> _State:
        shape, *others = self.decoder.inputs.values()
        if others or len(shape) != 2:
            raise unsupported(self.decoder.path, "it takes more than the last few tokens")
        declared = self.decoder.metadata.get("context_size", "")
        size = shape[1] or (int(declared[:2]) if declared.isdecimal() else _USUAL_CONTEXT)
        return self.extend([_State(np.zeros(0), [np.full(size, _NO_TOKEN)])], [blank])[0]

    def extend(self, states: Sequence[_State], tokens: Sequence[int]) -> list[_State]:
        contexts = np.column_stack([np.array([state.memory[0][1:] for state in states]), tokens])
        outputs = self.decoder(contexts)[0]
        return [_State(output, [context]) for output, context in zip(outputs, contexts)]

    def joint(self, frames: Array, states: Sequence[_State]) -> Array:
        logits = self.joiner(frames, [state.output for state in states])[0]
        return logits.reshape(len(states), -1)


@storable("NemoNetworks", "encoder decoder joiner")
@dataclass(frozen=True, eq=False)
class NemoNetworks(TransducerNetworks):
    """NeMo's three networks as sherpa-onnx exports them. The prediction network is an LSTM."""

    encoder: ExportedEncoder
    decoder: ExportedNetwork
    joiner: ExportedNetwork

    def encode(self, samples: Array) -> Array:
        return self.encoder.frames(samples)

    def start(self, blank: int) -> _State:
        return self.extend([_State(np.zeros(0), _empty_memory(self.decoder, 2))], [blank])[0]

    def extend(self, states: Sequence[_State], tokens: Sequence[int]) -> list[_State]:
        memory = _batched([state.memory for state in states])
        results = self.decoder(np.array(tokens)[:, None], np.ones(len(states)), *memory)
        return list(map(_State, results[0], _unbatched(results[-len(memory) :])))

    def joint(self, frames: Array, states: Sequence[_State]) -> Array:
        logits = self.joiner(frames[:, :, None], [state.output for state in states])[0]
        return logits.reshape(len(states), -1)


@dataclass(slots=True)
class _JoinedState:
    """The last token, and the LSTM's memory before it. The first joint finds the one after it."""

    token: int
    before: list[Array]
    after: list[Array]


@storable("NemoJoinedNetworks", "encoder decoder_joint")
@dataclass(frozen=True, eq=False)
class NemoJoinedNetworks(TransducerNetworks):
    """NeMo's own export, where one network takes both the LSTM's step and the joint."""

    encoder: ExportedEncoder
    decoder_joint: ExportedNetwork

    def encode(self, samples: Array) -> Array:
        return self.encoder.frames(samples)

    def start(self, blank: int) -> _JoinedState:
        return _JoinedState(blank, _empty_memory(self.decoder_joint, 3), [])

    def extend(self, states: Sequence[_JoinedState], tokens: Sequence[int]) -> list[_JoinedState]:
        """A search takes its tokens from a joint, so these states have had theirs."""
        return [_JoinedState(token, state.after, []) for state, token in zip(states, tokens)]

    def joint(self, frames: Array, states: Sequence[_JoinedState]) -> Array:
        memory = _batched([state.before for state in states])
        tokens = [[state.token] for state in states]
        results = self.decoder_joint(frames[:, :, None], tokens, np.ones(len(states)), *memory)
        for state, after in zip(states, _unbatched(results[-len(memory) :])):
            state.after = state.after or after
        return results[0].reshape(len(states), -1)


def _networks(folder: ExportedFolder, encoder: ExportedEncoder) -> TransducerNetworks:
    parts = folder.networks
    if "decoder" not in parts or "joiner" not in parts:
        return NemoJoinedNetworks(encoder, parts["decoder_joint"])
    kind = NemoNetworks if encoder.is_nemo else IcefallNetworks
    return kind(encoder, parts["decoder"], parts["joiner"])


def exported_transducer(folder: ExportedFolder) -> Transducer:
    """Open an export, and check that its networks fit each other and its tokens."""
    names = read_tokens(folder.tokens)
    try:
        blank = blank_column(names, None)
    except InputError:
        raise InputError(f"{folder.tokens}: none of its tokens is <blk>; add that line") from None
    encoder = ExportedEncoder.of(folder.networks["encoder"], gives_scores=False)
    networks = _networks(folder, encoder)
    size, frame = encoder.probe()
    width = networks.joint(frame[None], [networks.start(blank)]).shape[1]
    # No export lists TDT's durations. They have always been 0, 1, 2 and so on.
    spare = width - len(names)
    is_tdt = encoder.is_nemo and blank == len(names) - 1 and 1 < spare <= _MOST_DURATIONS
    require(
        is_tdt or not spare,
        f"{folder.tokens}: there are {len(names)} tokens, but the joint has {width} outputs; "
        "copy the model's own file",
    )
    # icefall's models are trained for, and decoded with, at most one token at a frame.
    durations = np.arange(spare) if is_tdt else np.array([0 if encoder.is_nemo else 1])
    return Transducer(networks, names, blank, durations, size / RATE)

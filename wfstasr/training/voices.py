"""Enrolling voices."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from wfstasr._core.arrays import Array, require
from wfstasr._core.progress import log, progress_bar
from wfstasr.acoustic.networks import NetworkSource, OnnxNetwork, load_network
from wfstasr.acoustic.teaching import Recordings
from wfstasr.acoustic.voiceprints import (
    Embedding,
    FunctionEmbedding,
    NetworkEmbedding,
    shipped_embedding,
    speech_seconds,
    unit,
)
from wfstasr.acoustic.voices import Odds, Voices, VoicesSource, voices_of
from wfstasr.errors import InputError, describe, option
from wfstasr.formats.utterances import Inputs, Utterance, each_source
from wfstasr.tasks.voices import speaker_of, voice_samples

LEAST_SECONDS = 3.0
_SHIPPED_ODDS = Odds(-4.7, 51.4, 7.2)  # as benchmarks/speaker_background.py fits them
_PIECES = 2  # of a lone recording, which show how alike one voice is to itself
_MOST_STRANGERS = 500
_SURE_ODDS = 6.0  # for a recording that is as like a voice as its own recordings are


class Enrolment(NamedTuple):
    """What `enrol_voices` returns.

    Attributes:
        voices: All the voices, with any that were there before.
        errors: A message for each recording or person that was left out.
    """

    voices: Voices
    errors: list[str]


def _embedding(source: NetworkSource | None) -> Embedding:
    if source is None:
        return shipped_embedding()
    network = load_network(source)
    if isinstance(network, OnnxNetwork):
        return NetworkEmbedding(network)
    return FunctionEmbedding(network.function)


class _Listener:
    """Makes the voiceprints of recordings, and notes those that are of no use."""

    def __init__(self, embedding: Embedding) -> None:
        self._embedding = embedding
        self.errors: list[str] = []

    def refuse(self, problem: str) -> None:
        self.errors.append(problem)
        log.error(problem)

    def speech(self, utterances: Iterable[Utterance]) -> Iterator[tuple[Array, float]]:
        """Each recording's samples, with its seconds of speech."""
        for utterance in utterances:
            try:
                samples = voice_samples(utterance)
                seconds = speech_seconds(samples)
                require(seconds, "it is silent, or holds only steady noise")
                yield samples, seconds
            except (InputError, OSError) as error:
                name = str(utterance.path or utterance.id)
                problem = describe(error)
                self.refuse(problem if problem.startswith(name) else f"{name}: {problem}")

    def prints(self, name: str, utterances: list[Utterance]) -> Array | None:
        """Two or more voiceprints of one person, each scaled by its worth, or None if too few."""
        prints, total = [], 0.0
        for samples, seconds in self.speech(utterances):
            pieces = np.array_split(samples, _PIECES) if len(utterances) == 1 else [samples]
            for piece in pieces:
                if own := speech_seconds(piece):
                    prints.append(self._embedding(piece) * np.sqrt(own))
            total += seconds
        if total >= LEAST_SECONDS:
            return np.array(prints, np.float32)
        where = ", ".join(str(each.path or each.id) for each in utterances[:3])
        self.refuse(
            f"'{name}' speaks for only {total:.1f} s (in {where}), and is left out; a voice needs "
            f"{LEAST_SECONDS:g} s, and 20 s are better"
        )
        return None


def _fitted_odds(voices: Voices, heard: dict[str, Array]) -> Odds:
    """Put the boundary halfway from how like its voice a recording is, to how like another."""
    own = []
    for name, prints in heard.items():
        number = voices.names.index(name)
        for left_out in range(len(prints)) if len(prints) > 1 else ():
            others = voices.prints.copy()
            others[number] = unit(prints.sum(axis=0) - prints[left_out])
            rest = dataclasses.replace(voices, prints=others)
            own.append(rest.likenesses(unit(prints[left_out]))[number])
    usual = float(np.mean(own)) if own else 0
    require(usual > 0, "the embedding does not tell these voices apart; check what it is given")
    return Odds(-_SURE_ODDS, 2 * _SURE_ODDS / usual)


def _by_name(
    data: Recordings | Mapping[str, Recordings], speaker: str | None, inputs: Inputs
) -> dict[str, list[Utterance]]:
    if isinstance(data, Mapping):
        require(speaker is None, "a mapping names its speakers itself")
        return {name: list(inputs.utterances(each_source(own))) for name, own in data.items()}
    found: dict[str, list[Utterance]] = {}
    for utterance in inputs.utterances(each_source(data)):
        found.setdefault(speaker or speaker_of(utterance), []).append(utterance)
    return found


def enrol_voices(
    data: Recordings | Mapping[str, Recordings],
    *,
    speaker: str | None = None,
    voices: VoicesSource | None = None,
    embedding: NetworkSource | None = None,
    strangers: Recordings = (),
    sample_rate: int | None = None,
    allow_commands: bool = False,
) -> Enrolment:
    """Learn some people's voices from their recordings, which need no transcripts.

    Args:
        data: A mapping from each name to its recordings; or a data folder with utt2spk; or folders
            that are each named for their speaker. Each person must speak for three seconds.
        speaker: The name for all the recordings.
        voices: Voices to add these to. One that has the same name is replaced.
        embedding: An ONNX file or a function that makes voiceprints in place of the built-in ones.
            A function gets samples [sample] at 16 kHz. A network gets them as [1, sample] or, if
            its input has three axes, 80 of Kaldi's log filterbanks less their mean.
        strangers: Recordings of other people, at best with the same microphone. They make it
            less likely that a stranger is taken for an enrolled voice.
        sample_rate: That of recordings in arrays.
        allow_commands: Whether to run the commands in a Kaldi wav.scp.

    Returns:
        The voices, which `Voices.save` writes, and a message for each thing that was left out.

    Raises:
        InputError: If nobody can be enrolled, or it is not known who speaks in a recording.
    """
    old = None if voices is None else voices_of(voices)
    require(
        not old or embedding is None,
        f"voices that are added to keep their embedding; leave out {option('embedding', ...)}",
    )
    making = old.embedding if old else _embedding(embedding)
    inputs = Inputs(allow_commands, sample_rate=sample_rate)
    listener = _Listener(making)
    by_name = _by_name(data, speaker, inputs)
    require(all(isinstance(name, str) and name.strip() for name in by_name), "a name is empty")
    heard = {}
    with progress_bar("enrolling", " voices", len(by_name)) as bar:
        for name, utterances in by_name.items():
            if (prints := listener.prints(name, utterances)) is not None:
                heard[name] = prints
            bar.update()
    require(heard, "nobody could be enrolled")
    known = dict(zip(old.names, old.prints)) if old else {}
    known |= {name: unit(prints.sum(axis=0)) for name, prints in heard.items()}
    table = np.array(list(known.values()), np.float32)
    others = [
        making(each) for each, _ in listener.speech(inputs.utterances(each_source(strangers)))
    ]
    unknown = np.vstack([old.strangers if old else table[:0], *others], dtype=np.float32)
    odds = old.odds if old else _SHIPPED_ODDS
    made = Voices(list(known), table, unknown[-_MOST_STRANGERS:], making, odds)
    if not old and embedding is not None:
        made = dataclasses.replace(made, odds=_fitted_odds(made, heard))
    return Enrolment(made, listener.errors)

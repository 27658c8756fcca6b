"""Identifying who speaks, verifying a claim, and measuring how well that goes."""

import math
import secrets
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from wfstasr._core.arrays import Array, require
from wfstasr._core.parallel import map_in_order
from wfstasr._core.words import caseless, plain_words
from wfstasr.acoustic.load import ModelSource
from wfstasr.acoustic.teaching import Recordings
from wfstasr.acoustic.voiceprints import RATE
from wfstasr.acoustic.voices import Identity, VoicesSource, named, samples_for_voice, voices_of
from wfstasr.errors import InputError, describe, option
from wfstasr.evaluation.detection import Tradeoff, tradeoff
from wfstasr.formats.audio import Audio
from wfstasr.formats.utterances import Inputs, Source, Utterance, each_source
from wfstasr.language.grammar import tree
from wfstasr.language.grammar.grammar import Grammar
from wfstasr.language.written.numbers import UNITS
from wfstasr.tasks.recognizer import Recognizer

_DIGITS = UNITS[:10]
_MOST_DIGITS = 30


def voice_samples(utterance: Utterance) -> Array:
    """An utterance's samples for an embedding. Raises an InputError or OSError if it has none."""
    audio = utterance.load()
    if not isinstance(audio, Audio):
        raise InputError("a voice is told from audio, but this is features")
    return samples_for_voice(audio)


def speaker_of(utterance: Utterance) -> str:
    """Who speaks in an utterance: by utt2spk, or else by the folder that it was found in."""
    if utterance.speaker:
        return utterance.speaker
    source = Path(utterance.source)
    if (
        utterance.path
        and utterance.source
        and source.is_dir()
        and not (source / "wav.scp").exists()
    ):
        return utterance.path.resolve().parent.name
    raise InputError(
        f"{utterance.id}: it is not known who speaks; list it in utt2spk, give a folder for each "
        f"person, or when enrolling give {option('speaker', ...)}"
    )


def identify_voices(
    sources: Recordings,
    voices: VoicesSource,
    *,
    threshold: float = 0.0,
    closed: bool = False,
    sample_rate: int | None = None,
    jobs: int = 1,
    allow_commands: bool = False,
) -> Iterator[Identity]:
    """Tell who speaks in each recording. A bad one has an `error`, and the rest go on.

    Args:
        sources, sample_rate, jobs, allow_commands: As for `Recognizer.decode_all`.
        voices: The enrolled voices, or their file.
        threshold: The lowest score, in log odds, at which a voice is named.
        closed: Whether nobody else can have spoken, so that the best voice is always named.

    Returns:
        An identity for each utterance, in order.

    Raises:
        InputError: If the file of voices is bad.
    """
    known = voices_of(voices)
    require(not math.isnan(threshold), "the threshold must be a number")

    def identify(utterance: Utterance) -> Identity:
        try:
            scores = known.scores(voice_samples(utterance))
        except (InputError, OSError) as error:
            return Identity(utterance.id, None, {}, describe(error))
        return named(utterance.id, scores, -math.inf if closed else threshold)

    inputs = Inputs(allow_commands, sample_rate=sample_rate)
    return map_in_order(identify, inputs.utterances(each_source(sources)), jobs)


class Verdict(NamedTuple):
    """Whether a recording is of the person that it is claimed to be.

    Attributes:
        accepted: Whether the voice is theirs, and any phrase was said.
        score: The voice's score, as in an `Identity`.
        is_voice: Whether that reaches the threshold.
        is_phrase: Whether the phrase was said, or None if there was none.
        heard: The best guess at the words, if there was a phrase.
    """

    accepted: bool
    score: float
    is_voice: bool
    is_phrase: bool | None = None
    heard: str | None = None


def voice_prompt(digits: int = 6) -> str:
    """Choose digits for somebody to say, which nobody can foresee.

    Args:
        digits: How many.

    Raises:
        InputError: If that is not from 1 to 30.

    Example:
        >>> import wfstasr
        >>> len(wfstasr.voice_prompt(4).split())
        4
    """
    require(1 <= digits <= _MOST_DIGITS, f"a prompt has 1 to {_MOST_DIGITS} digits")
    return " ".join(secrets.choice(_DIGITS) for _ in range(digits))


def _words_of(phrase: str) -> list[str]:
    """A phrase's words. One of numerals is said a digit at a time."""
    words = plain_words(phrase)
    require(words, "the phrase has no words")
    if "".join(words).isdecimal():
        return [_DIGITS[int(digit)] for digit in "".join(words)]
    return words


def _grammar_of(words: list[str]) -> Grammar:
    """Other digits are too like a prompt's to be rejected, so they compete with it."""
    phrase = tree.sequence(*words)
    if not set(map(caseless, words)) <= set(_DIGITS):
        return Grammar.of(phrase)
    return Grammar.of(tree.one_of(phrase, tree.repeat(tree.one_of(*_DIGITS))))


def verify_voice(
    source: Source,
    voices: VoicesSource,
    speaker: str,
    *,
    phrase: str | None = None,
    model: ModelSource = None,
    threshold: float = 0.0,
    sample_rate: int | None = None,
) -> Verdict:
    """Check that a recording is of one person. It is no defence against a recorded or cloned voice.

    Args:
        source, sample_rate: As for `Recognizer.decode`.
        voices, threshold: As for `identify_voices`.
        speaker: The name that is claimed.
        phrase: What they were asked to say, such as a `voice_prompt`. The voice is then judged by
            those words alone.
        model: The model that hears the phrase. The default is the built-in English one.

    Raises:
        InputError: If the name is not enrolled, or an input is bad.
        OSError: If a file cannot be read.
    """
    known = voices_of(voices)
    known.require_name(speaker)
    require(not math.isnan(threshold), "the threshold must be a number")
    require(phrase is not None or model is None, "a model is only needed for a phrase")
    utterance, *others = Inputs(sample_rate=sample_rate).utterances([source])
    require(not others, f"{source!s}: it holds several utterances, where one is expected")
    samples = voice_samples(utterance)
    is_phrase = heard = None
    if phrase is not None:
        words = _words_of(phrase)
        asr = Recognizer(model=model, grammar=_grammar_of(words))
        result = asr.decode(samples, sample_rate=RATE)
        heard = result.guess
        is_phrase = caseless(result.text) == caseless(" ".join(words))
        if is_phrase:  # or else one person could say the phrase beside a recording of another
            samples = samples[
                round(result.words[0].start * RATE) : round(result.words[-1].end * RATE)
            ]
    score = known.scores(samples)[speaker]
    is_voice = named("", {speaker: score}, threshold).speaker is not None
    return Verdict(is_voice and is_phrase is not False, score, is_voice, is_phrase, heard)


def voice_errors(
    identities: Iterable[Identity], speakers: Iterable[str], *, threshold: float = 0.0
) -> Tradeoff:
    """Measure false accepts and false rejects, as if each recording had claimed every name.

    Args:
        identities: What `identify_voices` gave for recordings that were not enrolled.
        speakers: Who really speaks in each, whether enrolled or not.
        threshold: The one to give the error rates at.

    Returns:
        The error rates at that threshold and at every other, with their DET curve.

    Raises:
        InputError: If no recording is of an enrolled voice, or none could be of another.
    """
    own: list[float] = []
    others: list[float] = []
    for identity, speaker in zip(identities, speakers, strict=True):
        for name, score in identity.scores.items():
            (own if name == speaker else others).append(score)
    require(own and others, "give recordings of an enrolled voice, and of somebody else")
    return tradeoff(own, others, threshold, ("true claims", "false claims"))

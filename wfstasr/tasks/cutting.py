"""Cutting long recordings and their texts into a folder of utterances to train on."""

import dataclasses
import math
import tempfile
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from wfstasr._core.arrays import require
from wfstasr.acoustic.frames import utterances_of
from wfstasr.decoding.taping import Tape
from wfstasr.errors import InputError
from wfstasr.formats.audio import Audio
from wfstasr.formats.files import FilePath, each_path
from wfstasr.formats.ids import as_field
from wfstasr.formats.utterances import Utterance
from wfstasr.results.result import Mismatch, Result, Word
from wfstasr.tasks.alignment import Aligner

# All are in seconds.
_SHORTEST, _LONGEST = 1.0, 15.0
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.12, 1.0
_MARGIN = 0.25
_LEAST_CONFIDENCE = 0.5  # on average over a phrase


@dataclass(frozen=True)
class Cutting:
    """What `cut` has done.

    Attributes:
        count: How many utterances it wrote.
        seconds: How long those are together.
        results: The alignment of each recording, or its `error`.
    """

    count: int
    seconds: float
    results: list[Result]


@dataclass(frozen=True)
class _Phrase:
    """Words between two pauses, and their times with a part of each pause."""

    words: list[Word]
    start: float
    end: float


def _phrases(result: Result) -> Iterator[_Phrase | None]:
    """Yield the phrases in order, with None for each that has a mismatch or touches one."""
    others = [each for each in result.mismatches if each.end > each.start]
    sounds: list[Word | Mismatch] = [*result.words, *others]
    sounds.sort(key=lambda each: each.start)
    unspoken = [each.start for each in result.mismatches if each.end == each.start]
    pauses = [
        n for n, (a, b) in enumerate(pairwise(sounds), 1) if b.start - a.end >= _SHORTEST_PAUSE
    ]
    for first, end in pairwise([0, *pauses, len(sounds)] if sounds else []):
        words = [each for each in sounds[first:end] if isinstance(each, Word)]
        start, stop = sounds[first].start, sounds[end - 1].end
        is_whole = bisect_left(unspoken, start + 1e-6) == bisect_left(unspoken, stop - 1e-6)
        sure = sum(word.confidence or 0 for word in words) >= _LEAST_CONFIDENCE * len(words)
        if len(words) < end - first or not is_whole or not sure:
            yield None
            continue
        before = (sounds[first - 1].end + start) / 2 if first else 0
        after = (stop + sounds[end].start) / 2 if end < len(sounds) else result.duration
        yield _Phrase(words, max(before, start - _MARGIN), min(after, stop + _MARGIN))


def _utterances(result: Result) -> list[_Phrase]:
    """Join neighbouring phrases for as long as they stay short enough."""
    found: list[_Phrase] = []
    last = None
    for phrase in _phrases(result):
        gap = phrase.words[0].start - last.words[-1].end if phrase and last else math.inf
        if phrase and last and gap < _LONGEST_PAUSE and phrase.end - last.start <= _LONGEST:
            phrase = found[-1] = _Phrase(last.words + phrase.words, last.start, phrase.end)
        elif phrase:
            found.append(phrase)
        last = phrase
    return [each for each in found if _SHORTEST <= each.end - each.start <= 2 * _LONGEST]


def _write(utterance: Utterance, phrases: list[_Phrase], folder: Path, number: int) -> None:
    import soundfile

    audio = utterance.load()
    if not isinstance(audio, Audio):
        raise InputError(f"{utterance.id}: only audio can be cut, and this is a matrix")
    tape = Tape(audio.rate, audio.blocks())
    speaker = as_field(utterance.speaker or utterance.id)
    for count, phrase in enumerate(phrases):
        id, file = f"{as_field(utterance.id)}-{count:05}", f"audio/{number}-{count:05}.flac"
        tape.skip_to(phrase.start)
        soundfile.write(folder / file, tape.take_until(phrase.end).clip(-1, 1), audio.rate)
        text = " ".join(word.word for word in phrase.words)
        for name, value in {"wav.scp": file, "text": text, "utt2spk": speaker}.items():
            with (folder / name).open("a", encoding="utf-8") as table:
                table.write(f"{id} {value}\n")


def cut(
    sources: FilePath | Iterable[FilePath],
    folder: FilePath,
    texts: Mapping[str, str] | FilePath | None = None,
    *,
    aligner: Aligner | None = None,
    jobs: int = 1,
) -> Cutting:
    """Cut recordings at their pauses, and keep the utterances that match their text well.

    Args:
        sources, texts, jobs: As for `Aligner.align_all`.
        folder: A new or empty folder, which becomes a data folder that `train` takes.
        aligner: One with another model or lexicon than the English ones.

    Raises:
        InputError: If the folder has files, or nothing matches.
    """
    folder, listed = Path(folder), list(each_path(sources))
    require(
        not folder.exists() or (folder.is_dir() and not any(folder.iterdir())),
        f"{folder}: it is not an empty folder; give another name",
    )
    aligner = aligner or Aligner()
    folder.resolve().parent.mkdir(parents=True, exist_ok=True)
    results, lengths = [], []
    with tempfile.TemporaryDirectory(".partial", ".", folder.resolve().parent) as scratch:
        made = Path(scratch, "data")
        (made / "audio").mkdir(parents=True)
        aligned = zip(
            utterances_of(listed, aligner.model), aligner.align_all(listed, texts, jobs=jobs)
        )
        for number, (utterance, result) in enumerate(aligned):
            results.append(dataclasses.replace(result, trace=None))
            if phrases := _utterances(result):
                _write(utterance, phrases, made, number)
                lengths += [phrase.end - phrase.start for phrase in phrases]
        errors = [f"{each.id}: {each.error}" for each in results if each.error]
        require(
            lengths, errors[0] if errors else "no utterance of a second or more matches its text"
        )
        made.rename(folder.resolve())
    return Cutting(len(lengths), sum(lengths), results)

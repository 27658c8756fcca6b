"""Finding the transcripts of utterances."""

import dataclasses
from collections.abc import Iterable, Mapping
from pathlib import Path

from wfstasr._core.words import plain_words
from wfstasr.errors import InputError, option
from wfstasr.formats.files import FilePath
from wfstasr.formats.ids import as_field
from wfstasr.formats.kinds import TRANSCRIPT_SUFFIXES
from wfstasr.formats.scripts import TIMED_SUFFIXES, read_script
from wfstasr.formats.transcripts import read_transcripts
from wfstasr.formats.utterances import Utterance


def _texts_in(table: FilePath) -> dict[str, str]:
    return {id: " ".join(words) for id, words in read_transcripts(table).items()}


class Transcripts:
    """What utterances say: by id, or else in a file beside each or in its own folder's `text`."""

    def __init__(
        self, sources: list[FilePath], texts: Mapping[str, str] | FilePath | None = None
    ) -> None:
        self.are_given = texts is not None
        # The keys are those that `_place` gives.
        self._texts: dict[tuple[Path | None, str], str] = {}
        if texts is not None:
            given = texts if isinstance(texts, Mapping) else _texts_in(texts)
            for id, text in given.items():
                # A mapping may name a file or an array with its spaces, which no id has.
                field = as_field(id)
                self._texts[None, id if field in given else field] = text
            return
        for folder in map(Path, sources):
            if (folder / "text").is_file():
                said = _texts_in(folder / "text")
                self._texts |= {(folder, key): text for key, text in said.items()}

    def _place(self, utterance: Utterance) -> tuple[Path | None, str]:
        if self.are_given:
            return None, utterance.id
        return Path(utterance.source), utterance.key

    def unused_by(self, utterances: Iterable[Utterance]) -> list[str]:
        """List the ids of the transcripts that belong to none of the utterances."""
        return sorted(id for _, id in self._texts.keys() - map(self._place, utterances))

    def attached(self, utterance: Utterance) -> Utterance:
        """Give the utterance any text that is listed for it, so that a worker needs no table."""
        return dataclasses.replace(utterance, text=self._texts.get(self._place(utterance)))

    def words(self, utterance: Utterance) -> list[str]:
        return plain_words(self.text(utterance))

    def text(self, utterance: Utterance) -> str:
        """Return what an utterance says. Raises an InputError if it has no transcript."""
        if not self.are_given and utterance.path and utterance.path.name:
            for path in map(utterance.path.with_suffix, TRANSCRIPT_SUFFIXES):
                if path.is_file():
                    return read_script(path)
        text = self._texts.get(self._place(utterance), utterance.text)
        if text is None and not self.are_given and utterance.path and utterance.path.name:
            for path in map(utterance.path.with_suffix, TIMED_SUFFIXES):
                if path.is_file():
                    return read_script(path)
        if text is None:
            utterance.load()  # its own error, if it has one, says more
            if self.are_given:
                raise InputError(f"it has no transcript; add one with the id '{utterance.id}'")
            raise InputError(
                "it has no transcript; put one in a .txt file beside it or in its data folder's "
                f"text, or give {option('texts', ..., flag='--text')}"
            )
        return text

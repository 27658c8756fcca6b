"""Finding the transcripts of utterances."""

import copy
import os
from collections.abc import Mapping
from pathlib import Path

from wfstasr.errors import InputError, some_of
from wfstasr.formats.files import FilePath, read_text
from wfstasr.formats.transcripts import read_transcripts
from wfstasr.formats.utterances import Utterance
from wfstasr.grammar.tree import plain_words


class Transcripts:
    """What utterances say: by id, or else in a data folder's `text` or a file beside each."""

    def __init__(
        self, sources: list[FilePath], texts: Mapping[str, str] | FilePath | None = None
    ) -> None:
        self._looks_beside = texts is None
        self._by_id = dict(texts) if isinstance(texts, Mapping) else {}
        folders = (Path(source) for source in sources if Path(source, "text").is_file())
        tables = [texts] if isinstance(texts, str | os.PathLike) else []
        for table in (folder / "text" for folder in folders) if texts is None else tables:
            said = {id: " ".join(words) for id, words in read_transcripts(table).items()}
            if twice := [id for id, text in said.items() if self._by_id.get(id, text) != text]:
                raise InputError(
                    f"{table}: another data folder has other words for the ids {some_of(twice)}; "
                    "give each utterance an id of its own"
                )
            self._by_id |= said

    @property
    def ids(self) -> set[str]:
        return set(self._by_id)

    def of_only(self, utterances: list[Utterance]) -> "Transcripts":
        some = copy.copy(self)
        some._by_id = {
            each.id: self._by_id[each.id] for each in utterances if each.id in self._by_id
        }
        return some

    def words(self, utterance: Utterance) -> list[str]:
        if self._looks_beside and utterance.path:
            for path in map(utterance.path.with_suffix, (".txt", ".lab", ".TXT", ".LAB")):
                if path.is_file():
                    return plain_words(read_text(path))
        if utterance.id not in self._by_id:
            utterance.load()  # its own error, if it has one, says more
            raise InputError(
                "it has no transcript; put one in a .txt file beside it, or give --text"
            )
        return plain_words(self._by_id[utterance.id])

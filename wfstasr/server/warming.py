"""Doing everything once before the first caller does, since kernels load when they first run."""

import contextlib

from wfstasr._core.shipped import shipped
from wfstasr.acoustic.hearing import Hearing
from wfstasr.decoding.engine import Engine
from wfstasr.decoding.library import Library, Sessions
from wfstasr.decoding.recognition import Decoding
from wfstasr.decoding.streaming import open_stream
from wfstasr.errors import InputError
from wfstasr.formats.audio import Audio
from wfstasr.formats.utterances import ready
from wfstasr.graph.graph import Graph
from wfstasr.server.jobs import compile_wish
from wfstasr.server.remarks import diverted_to
from wfstasr.server.wishes import Wish


def _some_words(library: Library) -> tuple[str, ...]:
    """A few words of the lexicon's, and one that has to be guessed."""
    words = library.builder.lexicon.words or ["yes", "no"]
    plain = [word for word in words[:: len(words) // 50 + 1] if word.isalpha()][:3]
    return *plain, "".join(plain)[:20]


def rehearse_compiling(library: Library) -> Graph | None:
    """A model without a lexicon takes no grammars, and its callers are told so in their turn."""
    with contextlib.suppress(InputError):
        return compile_wish(library.builder, Wish(phrase_list=_some_words(library)), None, None)[0]
    return None


def _rehearse_hearing(library: Library, engine: Engine, audio: Audio) -> None:
    with open_stream(Sessions(library, followed=lambda: engine), audio.rate) as stream:
        stream.feed(audio.samples)
        stream.partial  # noqa: B018
        stream.finish()


def rehearse(library: Library) -> None:
    """Raises an InputError if the model cannot hear audio at all."""
    audio = Audio.from_file(shipped("speech.flac"))
    with contextlib.suppress(InputError):
        library.builder.pronouncer.guess(_some_words(library))  # any training shows its progress
    with diverted_to([]):
        hearing = Hearing(library.builder.model)
        Decoding(Sessions(library).next, hearing).decode(ready("", audio))
        _rehearse_hearing(library, library.current.listing(2), audio)
        if graph := rehearse_compiling(library):
            _rehearse_hearing(library, library.engine_of(graph), audio)

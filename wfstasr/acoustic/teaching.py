"""The seam for models that learn words from a few recorded examples."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from wfstasr._core.arrays import require
from wfstasr._core.words import plain_words
from wfstasr.acoustic.model import AcousticModel
from wfstasr.acoustic.scoring import Scorer
from wfstasr.errors import InputError, about_file
from wfstasr.formats.audio import Audio
from wfstasr.formats.utterances import Inputs, Source, Utterance, each_source

Recordings = Source | Iterable[Source]


class Example(NamedTuple):
    """A recording of a word or phrase. `name` is what messages call it."""

    name: str
    words: list[str]
    audio: Audio


def example_of(utterance: Utterance, words: list[str]) -> Example:
    """Read an example. Raises an InputError or OSError if it is not audio."""
    audio = utterance.load()
    if not isinstance(audio, Audio):
        raise InputError("an example must be audio, but this is features")
    return Example(str(utterance.path or utterance.id), words, audio)


def examples_of(phrase: str, recordings: Recordings, sample_rate: int | None) -> list[Example]:
    """Read the examples of one phrase. Raises an InputError or OSError if any is bad."""
    words = plain_words(phrase)
    require(words, f"'{phrase}' has no words")
    examples = []
    for utterance in Inputs(sample_rate=sample_rate).utterances(each_source(recordings)):
        name = str(utterance.path or f"example {utterance.id} of '{phrase}'")
        with about_file(name):
            examples.append(example_of(utterance, words)._replace(name=name))
    require(examples, f"'{phrase}' has no recordings")
    return examples


class Teachable(Scorer):
    """A scorer that can take more examples. Its model's features stay as they are."""

    @abstractmethod
    def taught(self, model: AcousticModel, examples: Sequence[Example]) -> AcousticModel:
        """Return its `model` with these examples too, or raise an InputError if one is bad."""


def teachable(model: AcousticModel) -> Teachable:
    """A model's scorer, for a job that adds examples to it."""
    if not isinstance(model.scorer, Teachable):
        raise InputError(
            f"the model '{model.name}' does not learn from examples; make one that does with "
            "`wfstasr templates`"
        )
    return model.scorer

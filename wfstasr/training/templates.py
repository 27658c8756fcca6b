"""Making a model from a few recordings of each word or phrase."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from wfstasr._core.arrays import Array, require
from wfstasr._core.progress import log
from wfstasr.acoustic import folders
from wfstasr.acoustic.load import ModelSource, load_model
from wfstasr.acoustic.teaching import Example, Recordings, example_of, examples_of, teachable
from wfstasr.acoustic.templates import Steps, Templates, first_model, spoken_part
from wfstasr.errors import InputError, describe
from wfstasr.formats.files import FilePath, each_path
from wfstasr.formats.record import recording
from wfstasr.formats.transcript_finder import Transcripts
from wfstasr.formats.utterances import Inputs
from wfstasr.training.job import Data, Texts, Training

_HIGHEST_RATE = 16000


def _refuse(errors: list[str], problem: str) -> None:
    errors.append(problem)
    log.error(problem)


def _transcribed(data: Data, texts: Texts, inputs: Inputs, errors: list[str]) -> Iterator[Example]:
    sources = list(each_path(data))
    said = Transcripts(sources, texts)
    for utterance in inputs.utterances(sources):
        try:
            yield example_of(utterance, said.words(utterance))
        except (InputError, OSError) as error:
            _refuse(errors, f"{utterance.id}: {describe(error)}")


@recording()
def train_templates(
    data: Data | Mapping[str, Recordings],
    output: FilePath,
    *,
    texts: Texts = None,
    model: ModelSource = None,
    features: str | None = None,
    distance: str | None = None,
    steps: str | None = None,
    stay_cost: float | None = None,
    skip_cost: float | None = None,
    sample_rate: int | None = None,
    allow_commands: bool = False,
) -> Training:
    """Make a model that knows words and phrases by their recordings, and write it to a folder.

    Args:
        data: Recordings with transcripts, as for `train`, or a mapping from each phrase to its
            recordings. Three of each, by the one who will speak, are usually enough.
        output: The folder to write.
        texts, allow_commands: As for `train`.
        model: A model of templates to add to, whose settings then stay.
        features: "mfcc" (the default), "filterbank", "fft", "lpc" or "lpcc".
        distance: "mahalanobis" (the default), "euclidean" or "cityblock".
        steps: With "asymmetric" (the default), speech may stay at a frame of a template for any
            time, and with "itakura" only once. Either may pass over every second frame.
        stay_cost, skip_cost: What those two steps cost, where two examples of one word are about 1
            apart in each frame.
        sample_rate: The rate of recordings in arrays.

    Returns:
        The model, and a message for each recording that was left out.

    Raises:
        InputError: If an option is bad, or no recording can be used.
    """
    given = {"pattern": steps, "stay_cost": stay_cost, "skip_cost": skip_cost}
    pace: dict = {name: value for name, value in given.items() if value is not None}
    require(
        model is None or not (features or distance or pace),
        "a model that is added to keeps its features, distance and steps; leave those out",
    )
    folders.require_writable(output)
    errors: list[str] = []
    if isinstance(data, Mapping):
        examples = [each for text in data for each in examples_of(text, data[text], sample_rate)]
    else:
        examples = list(_transcribed(data, texts, Inputs(allow_commands), errors))
    if model is None:
        rate = min([_HIGHEST_RATE, *(each.audio.rate for each in examples)])
        old = first_model(features or "mfcc", rate, distance or "mahalanobis", Steps(**pace))
    else:
        old = load_model(model)
    scorer = teachable(old)
    assert isinstance(scorer, Templates) and old.features
    parts: list[tuple[list[str], Array]] = []
    for example in examples:
        try:
            parts.append((example.words, spoken_part(example, old.features)))
        except (InputError, OSError) as error:
            _refuse(errors, describe(error))
    require(parts or old.units.phrases, "no recording has both speech and a transcript")
    folders.write_stored(output, scorer.with_parts(old, parts), None)
    return Training(load_model(Path(output)), errors, [], [])

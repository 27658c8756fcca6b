"""Add a family of models: words are played as tunes, with one note for each letter."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import wfstasr

RATE = 8000
FRAME = 160  # samples, which make 20 ms
QUIET = 0.05  # a note with a lower amplitude than this is less likely than a blank


@wfstasr.storable("example.ToneScorer", "hertz")
@dataclass(frozen=True, eq=False)
class ToneScorer(wfstasr.Scorer):
    """Scores a blank and then each note, by how loud its pitch is in a frame of samples."""

    hertz: wfstasr.Array

    dimension = FRAME

    @property
    def pdf_count(self):
        return 1 + len(self.hertz)

    def within(self, frames, first, end):
        waves = np.exp(2j * np.pi * np.outer(np.arange(FRAME) / RATE, self.hertz))
        amplitudes = np.abs(frames[first:end] @ waves) * 2 / FRAME
        logits = 40 * np.insert(amplitudes, 0, QUIET, axis=1)
        return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)


def load_tones(request):
    """A model is a JSON file, named *.tones, that gives each letter its pitch."""
    if request.path.suffix != ".tones":
        return None
    request.require_no_language()
    try:
        notes = json.loads(request.path.read_text("utf-8"))
        hertz = np.array(list(notes.values()), float)
    except (ValueError, TypeError, AttributeError):
        raise wfstasr.InputError(f'{request.name}: write it as {{"a": 440, ...}}') from None
    letters = wfstasr.ctc_model(["<blank>", *notes])
    return wfstasr.AcousticModel(
        units=letters.units,
        features=wfstasr.FeaturePipeline(
            wfstasr.SampleFrontend(RATE, FRAME),
            wfstasr.WindowMap.splice(0, 0, FRAME),
            subtract_mean=False,
        ),
        scorer=ToneScorer(hertz),
        frame_seconds=FRAME / RATE,
        defaults=letters.defaults,
        name=request.path.stem,
    )


wfstasr.register_family(wfstasr.Family("a .tones file", load_tones))

# The family is complete, and the rest of this file uses it. The note "|" comes between words.
NOTES = {"|": 300, "a": 450, "b": 600, "c": 750, "d": 900, "e": 1050, "f": 1200, "g": 1350}


def play(sentence):
    """The samples of a sentence's tune, and then a second of silence."""
    seconds, parts = np.arange(4 * FRAME) / RATE, []
    for letter in sentence.replace(" ", "|"):
        parts += [0.5 * np.sin(2 * np.pi * NOTES[letter] * seconds), np.zeros(2 * FRAME)]
    return np.concatenate([*parts, np.zeros(RATE)])


def main(folder):
    (folder / "notes.tones").write_text(json.dumps(NOTES))
    asr = wfstasr.Recognizer(model=folder / "notes.tones", grammar=["feed dad", "add egg"])
    print(asr.graph.model)
    print("decoded:", asr.decode(play("feed dad"), sample_rate=RATE).text)
    print("another tune is accepted:", asr.decode(play("cabbage"), sample_rate=RATE).accepted)

    results = []
    with asr.stream(RATE) as stream:
        for chunk in np.array_split(np.append(play("feed dad"), play("add egg")), 50):
            results += stream.feed(chunk)
        results += stream.finish()
    print("streamed:", [result.text for result in results])

    asr.graph.save(folder / "tunes.graph")
    again = wfstasr.Recognizer(graph=folder / "tunes.graph")
    print("from the saved graph:", again.decode(play("add egg"), sample_rate=RATE).text)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))

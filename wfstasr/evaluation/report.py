"""Where the errors are: by speaker, by utterance and by word."""

import os
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from rapidfuzz.distance import Levenshtein

from wfstasr.evaluation.columns import in_columns
from wfstasr.evaluation.report_page import page
from wfstasr.evaluation.scoring import Aligned, Score, Transcripts, aligned
from wfstasr.formats.files import FilePath, read_table
from wfstasr.formats.kinds import Kind
from wfstasr.formats.outputs import write_atomically

_RESAMPLES = 1000
_CONFUSIONS = 20
_COLUMNS = ("speaker", "sentences", "words", "substituted", "deleted", "inserted", "WER")


@dataclass(frozen=True, repr=False)
class ErrorReport:
    """Where a set of transcripts is wrong. It prints as text, and shows itself in Jupyter.

    `error_report` makes one.

    Attributes:
        utterances: Each utterance's aligned words, by id.
        speaker_of: The speaker of each id for which one was given.
    """

    utterances: dict[str, Aligned]
    speaker_of: Mapping[str, str]

    @cached_property
    def speakers(self) -> dict[str, Score]:
        """Each speaker's score. An utterance with no speaker goes by its id up to a - or _."""
        scores: dict[str, Score] = {}
        for id, utterance in self.utterances.items():
            speaker = self.speaker_of.get(id, id)
            if speaker == id:  # Kaldi's way to say that it is unknown
                speaker = re.split(r"(?<=.)[-_]", id)[0]
            scores[speaker] = scores.get(speaker, Score()) + Score.of(utterance.edits)
        return dict(sorted(scores.items()))

    @property
    def total(self) -> Score:
        """The score of all the utterances together."""
        return sum(self.speakers.values(), Score())

    @cached_property
    def confusions(self) -> list[tuple[str, str, int]]:
        """The errors as (said, heard, count), commonest first. An empty string is no word."""
        columns = (
            column for utterance in self.utterances.values() for column in utterance.columns()
        )
        counts = Counter((said, heard) for edit, said, heard in columns if edit != "C")
        return [(*pair, count) for pair, count in counts.most_common()]

    @cached_property
    def cer(self) -> float:
        """The character error rate in percent, spaces included."""
        texts = [(" ".join(each.said), " ".join(each.heard)) for each in self.utterances.values()]
        errors = sum(Levenshtein.distance(said, heard) for said, heard in texts)
        characters = sum(len(said) for said, _ in texts)
        return 100 * errors / max(characters, 1)

    @cached_property
    def interval(self) -> tuple[float, float]:
        """The 95% bootstrap interval of the WER, from resampling utterances with a fixed seed."""
        scores = [Score.of(utterance.edits) for utterance in self.utterances.values()]
        errors, words = np.array([(score.errors, score.words) for score in scores]).T
        random = np.random.default_rng(0)
        draws = (random.integers(len(scores), size=len(scores)) for _ in range(_RESAMPLES))
        rates = [100 * errors[draw].sum() / max(words[draw].sum(), 1) for draw in draws]
        low, high = np.quantile(rates, [0.025, 0.975]).tolist()
        return low, high

    def summary(self) -> str:
        """Return a few lines with the total score, its interval and the character error rate."""
        low, high = self.interval
        return f"{self.total}\n95% interval of the WER {low:.2f} to {high:.2f}\nCER {self.cer:.2f}%"

    def tables(self) -> dict[str, list[tuple[str, ...]]]:
        """Return the tables of speakers and of errors by title, each with its headings first."""
        speakers = [
            (
                name,
                *map(str, (s.sentences, s.words, s.substitutions, s.deletions, s.insertions)),
                f"{s.wer:.2f}",
            )
            for name, s in self.speakers.items()
        ]
        confusions = [
            (said or "*", heard or "*", str(n)) for said, heard, n in self.confusions[:_CONFUSIONS]
        ]
        return {
            "Speakers": [_COLUMNS, *speakers],
            "Commonest errors": [("said", "heard", "times"), *confusions],
        }

    def __str__(self) -> str:
        parts = []
        for id, utterance in self.utterances.items():
            if utterance.edits.strip("C"):
                columns = [
                    (said or "*", heard or "*", edit.strip("C"))
                    for edit, said, heard in utterance.columns()
                ]
                parts.append(f"{id}\n" + in_columns(list(zip(("said:", "heard:", ""), *columns))))
        return "\n\n".join([*parts, *map(in_columns, self.tables().values()), self.summary()])

    def as_dict(self) -> dict[str, Any]:
        """Return the report as plain data, as `wfstasr score --details` writes it in JSON."""
        return self.total.as_dict() | {
            "cer": self.cer,
            "interval": self.interval,
            "speakers": {name: score.as_dict() for name, score in self.speakers.items()},
            "confusions": self.confusions,
            "utterances": {id: asdict(utterance) for id, utterance in self.utterances.items()},
        }

    def _repr_html_(self) -> str:
        return page(self.summary(), self.tables(), self.utterances)

    def save(self, path: FilePath) -> None:
        """Write the report as one HTML page that needs no other files.

        Args:
            path: The file to write.

        Raises:
            InputError: If that would replace a file of another kind.
        """
        with write_atomically(path, Kind.PAGE) as stream:
            stream.write(self._repr_html_().encode())


def error_report(
    reference: Transcripts,
    hypothesis: Transcripts,
    speakers: Mapping[str, str] | FilePath | None = None,
) -> ErrorReport:
    """Compare transcripts as `score` does, and keep the details of the errors.

    Args:
        reference: What was said: a file, a Kaldi data folder, texts by id, or results.
        hypothesis: What was heard, in any of the same forms.
        speakers: The speaker of each id, or a file with lines of `id speaker`. The default is the
            utt2spk beside the reference, or else each id up to its first - or _.

    Returns:
        The errors by speaker, by utterance and by word.

    Raises:
        InputError: If a file is bad, a hypothesis has no reference, or the reference has no words.

    Example:
        >>> import wfstasr
        >>> report = wfstasr.error_report({"ann-1": "lights on"}, {"ann-1": "lights off"})
        >>> report.confusions, report.speakers["ann"].wer
        ([('on', 'off', 1)], 50.0)
    """
    if speakers is None and isinstance(reference, str | os.PathLike):
        folder = Path(reference) if Path(reference).is_dir() else Path(reference).parent
        beside = folder / "utt2spk"
        speakers = beside if beside.is_file() else None
    if isinstance(speakers, str | os.PathLike):
        speakers = {id: speaker for id, (_, speaker) in read_table(speakers).items()}
    return ErrorReport(aligned(reference, hypothesis), speakers or {})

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
from wfstasr.formats.files import FilePath, read_table, write_atomically
from wfstasr.formats.kinds import Kind

_RESAMPLES, _CONFUSIONS = 1000, 20
_COLUMNS = ("speaker", "sentences", "words", "substituted", "deleted", "inserted", "WER")


@dataclass(frozen=True, repr=False)
class ErrorReport:
    """Make one with `error_report`. It prints as text, and shows itself in Jupyter."""

    utterances: dict[str, Aligned]
    speaker_of: Mapping[str, str]

    @cached_property
    def speakers(self) -> dict[str, Score]:
        scores: dict[str, Score] = {}
        for id, utterance in self.utterances.items():
            speaker = self.speaker_of.get(id, id)
            if speaker == id:  # Kaldi's way to say that it is unknown
                speaker = re.split(r"(?<=.)[-_]", id)[0]
            scores[speaker] = scores.get(speaker, Score()) + Score.of(utterance.edits)
        return dict(sorted(scores.items()))

    @property
    def total(self) -> Score:
        return sum(self.speakers.values(), Score())

    @cached_property
    def confusions(self) -> list[tuple[str, str, int]]:
        """What was said, what was heard and how often, commonest first. "" is no word."""
        columns = (
            column for utterance in self.utterances.values() for column in utterance.columns()
        )
        counts = Counter((said, heard) for edit, said, heard in columns if edit != "C")
        return [(*pair, count) for pair, count in counts.most_common()]

    @cached_property
    def cer(self) -> float:
        """The character error rate in percent, spaces included."""
        texts = [(" ".join(each.said), " ".join(each.heard)) for each in self.utterances.values()]
        return (
            100
            * sum(Levenshtein.distance(*pair) for pair in texts)
            / max(sum(len(said) for said, _ in texts), 1)
        )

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
        low, high = self.interval
        return f"{self.total}\n95% interval of the WER {low:.2f} to {high:.2f}\nCER {self.cer:.2f}%"

    def tables(self) -> dict[str, list[tuple[str, ...]]]:
        """By title. The first row of each is its head."""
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
        return self.total.as_dict() | {
            "cer": self.cer,
            "interval": self.interval,
            "speakers": {name: score.as_dict() for name, score in self.speakers.items()},
            "confusions": self.confusions,
            "utterances": {id: asdict(utterance) for id, utterance in self.utterances.items()},
        }

    def _repr_html_(self) -> str:
        return page(self)

    def save(self, path: FilePath) -> None:
        """Write one HTML file that needs nothing else."""
        with write_atomically(path, Kind.PAGE) as stream:
            stream.write(page(self).encode())


def error_report(
    reference: Transcripts,
    hypothesis: Transcripts,
    speakers: Mapping[str, str] | FilePath | None = None,
) -> ErrorReport:
    """`speakers` defaults to the utt2spk beside the reference, or to ids up to their - or _."""
    if speakers is None and isinstance(reference, str | os.PathLike):
        beside = (
            Path(reference) if Path(reference).is_dir() else Path(reference).parent
        ) / "utt2spk"
        speakers = beside if beside.is_file() else None
    if isinstance(speakers, str | os.PathLike):
        speakers = {id: speaker for id, (_, speaker) in read_table(speakers).items()}
    return ErrorReport(aligned(reference, hypothesis), speakers or {})

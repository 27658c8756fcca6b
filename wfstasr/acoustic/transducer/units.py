"""A transducer's units."""

from dataclasses import dataclass
from pathlib import Path

from wfstasr._core.storable import storable
from wfstasr.acoustic.text import TextUnits


@storable("TransducerUnits", "tokens language_codes")
@dataclass(frozen=True, eq=False)
class TransducerUnits(TextUnits):
    """Plain letters, with the confidence weights that were fitted on Parakeet TDT."""

    weights_file = Path(__file__).with_name("confidence.json")

    @property
    def ngram_bonus(self) -> float:
        """This is about what an LM charges for a word. Without it, an LM would drop words."""
        return 6.0

    def describe(self, pdf_count: int) -> str:
        return "transducer"

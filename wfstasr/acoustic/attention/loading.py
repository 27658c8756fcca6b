"""Loading a Whisper model from the Hugging Face hub, or from a folder in its format."""

from dataclasses import dataclass
from pathlib import Path

from wfstasr._core.storable import storable
from wfstasr.acoustic.attention.predictor import WhisperPredictor
from wfstasr.acoustic.families import ModelRequest
from wfstasr.acoustic.model import AcousticModel
from wfstasr.acoustic.prediction import FRAME_SECONDS, sample_features
from wfstasr.acoustic.preparation import find_files
from wfstasr.acoustic.text import TEXT_DEFAULTS, TextUnits, letter_tokens

# Whisper knows a language better than an n-gram does, so G counts very little.
DEFAULTS = TEXT_DEFAULTS.changed(lm_weight=0.05, beam=160, lattice_beam=300, hotword_bonus=80)


@storable("WhisperUnits", "tokens language_codes")
@dataclass(frozen=True, eq=False)
class WhisperUnits(TextUnits):
    """Plain letters, with the weights that fit Whisper's probabilities."""

    @property
    def ngram_bonus(self) -> float:
        """This is about what an LM charges for a word. Without it, an LM would drop words."""
        return 6.0

    def describe(self, pdf_count: int) -> str:
        return "Whisper"

    @property
    def weights_file(self) -> Path:
        return Path(__file__).with_name("confidence.json")


def load_whisper(request: ModelRequest) -> AcousticModel | None:
    """Load a Whisper model, or return None if the request is not for one."""
    files = find_files(request, "whisper")
    if not files:
        return None
    predictor = WhisperPredictor.of(files, request.language, request.precision)
    codes = [predictor.language] if predictor.language else list(predictor.vocabulary.languages)
    units = WhisperUnits(letter_tokens(), codes or ["en"])
    name = Path(files.name).name
    return AcousticModel(units, sample_features(), predictor, FRAME_SECONDS, DEFAULTS, name)

"""Loading transducers, from Hugging Face or from an exported folder."""

import re
from pathlib import Path

from wfstasr._core.arrays import require
from wfstasr.acoustic.exported import find_exported
from wfstasr.acoustic.families import ModelRequest
from wfstasr.acoustic.model import AcousticModel
from wfstasr.acoustic.prediction import FRAME_SECONDS, sample_features
from wfstasr.acoustic.preparation import find_files
from wfstasr.acoustic.text import TEXT_DEFAULTS, letter_tokens
from wfstasr.acoustic.transducer.exported import exported_transducer
from wfstasr.acoustic.transducer.parakeet import MODEL_TYPES, parakeet_transducer
from wfstasr.acoustic.transducer.predictor import Transducer
from wfstasr.acoustic.transducer.units import TransducerUnits
from wfstasr.errors import option

# The model is very sure of its spellings, so a hotword needs a large bonus, and room in the beam.
DEFAULTS = TEXT_DEFAULTS.changed(hotword_bonus=70, beam=100)
# These are on the model card of Parakeet TDT v3. None of its files lists them.
_EUROPEAN = "en bg cs da de el es et fi fr hr hu it lt lv mt nl pl pt ro ru sk sl sv uk"
_EUROPEAN_TOKENS = 8193


def _languages(transducer: Transducer, request: ModelRequest) -> list[str]:
    """The languages in which its numbers are read aloud. Only its tokens tell which it has."""
    is_european = len(transducer.names) == _EUROPEAN_TOKENS and "<|mt|>" in transducer.names
    if not request.language:
        if is_european:
            return _EUROPEAN.split()
        return ["en"] if b"".join(transducer.pieces).isascii() else []
    code = re.split("[-_]", request.language.lower())[0]
    if is_european:
        require(
            code in _EUROPEAN.split(),
            f"{request.name}: it has no language '{request.language}'; give "
            f"{option('language', ...)} one of {_EUROPEAN}",
        )
    require(
        re.fullmatch("[a-z]{2,3}", code),
        f"'{request.language}' is not a language's code; give one as in {option('language', 'fr')}",
    )
    return [code]


def load_transducer(request: ModelRequest) -> AcousticModel | None:
    """Load a transducer, or return None if the request is not for one."""
    if folder := find_exported(request):
        if not folder.is_transducer:
            return None
        name = folder.name
        transducer = exported_transducer(folder)
    elif files := find_files(request, *MODEL_TYPES):
        name = Path(files.name).name
        transducer = parakeet_transducer(files, request.precision)
    else:
        return None
    units = TransducerUnits(letter_tokens(), _languages(transducer, request))
    return AcousticModel(units, sample_features(), transducer, FRAME_SECONDS, DEFAULTS, name)

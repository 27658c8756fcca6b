"""Speech decoding with weighted finite-state transducers."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wfstasr import cache as cache
    from wfstasr import grammar as grammar
    from wfstasr import ngram as ngram
    from wfstasr.acoustic.ctc import ctc_model as ctc_model
    from wfstasr.acoustic.hybrid import combined_model as combined_model
    from wfstasr.acoustic.hybrid import hybrid_model as hybrid_model
    from wfstasr.acoustic.load import load_model as load_model
    from wfstasr.acoustic.model import AcousticModel as AcousticModel
    from wfstasr.alignment import Aligner as Aligner
    from wfstasr.errors import InputError as InputError
    from wfstasr.errors import LimitError as LimitError
    from wfstasr.explanation import Explanation as Explanation
    from wfstasr.explanation import explain as explain
    from wfstasr.grammar.grammar import Grammar as Grammar
    from wfstasr.graph.build import build_graph as build_graph
    from wfstasr.graph.graph import Graph as Graph
    from wfstasr.graph.transducers import Transducers as Transducers
    from wfstasr.lexicon.g2p.model import G2P as G2P
    from wfstasr.lexicon.guessing import Pronouncer as Pronouncer
    from wfstasr.lexicon.lexicon import Lexicon as Lexicon
    from wfstasr.ngram.model import NgramModel as NgramModel
    from wfstasr.options import SearchOptions as SearchOptions
    from wfstasr.pronunciations import Pronunciations as Pronunciations
    from wfstasr.recognizer import Recognizer as Recognizer
    from wfstasr.results.detection import fit_threshold as fit_threshold
    from wfstasr.results.diagrams import draw_fst as draw_fst
    from wfstasr.results.diagrams import draw_grammar as draw_grammar
    from wfstasr.results.lattice import Lattice as Lattice
    from wfstasr.results.report import ErrorReport as ErrorReport
    from wfstasr.results.report import error_report as error_report
    from wfstasr.results.result import Result as Result
    from wfstasr.results.result import Tag as Tag
    from wfstasr.results.result import Word as Word
    from wfstasr.results.scoring import Score as Score
    from wfstasr.results.scoring import score as score
    from wfstasr.results.spectrogram import plot_spectrogram as plot_spectrogram
    from wfstasr.spotting import KeywordSpotter as KeywordSpotter
    from wfstasr.streaming import Stream as Stream
    from wfstasr.training.enrolment import enrol as enrol
    from wfstasr.training.gmm import train as train
    from wfstasr.training.hybrid import train_tdnn as train_tdnn
    from wfstasr.training.job import Training as Training
    from wfstasr.tuning import Tuning as Tuning
    from wfstasr.tuning import tune as tune

# Names are imported on first use, so that `--help` and `score` do not wait for Numba.
_MODULES = {
    "acoustic.load": ["load_model"],
    "acoustic.model": ["AcousticModel"],
    "acoustic.ctc": ["ctc_model"],
    "acoustic.hybrid": ["combined_model", "hybrid_model"],
    "alignment": ["Aligner"],
    "results.lattice": ["Lattice"],
    "streaming": ["Stream"],
    "errors": ["InputError", "LimitError"],
    "grammar.grammar": ["Grammar"],
    "graph.build": ["build_graph"],
    "graph.graph": ["Graph"],
    "graph.transducers": ["Transducers"],
    "lexicon.lexicon": ["Lexicon"],
    "lexicon.g2p.model": ["G2P"],
    "lexicon.guessing": ["Pronouncer"],
    "pronunciations": ["Pronunciations"],
    "ngram.model": ["NgramModel"],
    "options": ["SearchOptions"],
    "recognizer": ["Recognizer"],
    "results.result": ["Result", "Tag", "Word"],
    "results.scoring": ["Score", "score"],
    "results.diagrams": ["draw_fst", "draw_grammar"],
    "results.report": ["ErrorReport", "error_report"],
    "results.spectrogram": ["plot_spectrogram"],
    "explanation": ["Explanation", "explain"],
    "results.detection": ["fit_threshold"],
    "spotting": ["KeywordSpotter"],
    "training.gmm": ["train"],
    "training.job": ["Training"],
    "training.enrolment": ["enrol"],
    "training.hybrid": ["train_tdnn"],
    "tuning": ["Tuning", "tune"],
}
_MODULE_OF = {name: module for module, names in _MODULES.items() for name in names}
_PUBLIC_MODULES = ("cache", "grammar", "ngram")
__all__ = [*_MODULE_OF, *_PUBLIC_MODULES]


def __getattr__(name: str) -> Any:
    if name in _PUBLIC_MODULES:
        return importlib.import_module(f"wfstasr.{name}")
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'wfstasr' has no attribute '{name}'")
    return getattr(importlib.import_module(f"wfstasr.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)

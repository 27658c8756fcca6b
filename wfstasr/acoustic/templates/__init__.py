"""The template family: words that are known only by a few recorded examples.

Its models are made here, and so are only ever loaded from our own files.
"""

from wfstasr.acoustic.templates.cutting import spoken_part
from wfstasr.acoustic.templates.model import Templates, first_model
from wfstasr.acoustic.templates.units import Steps

__all__ = ["Steps", "Templates", "first_model", "spoken_part"]

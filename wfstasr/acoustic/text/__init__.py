"""The units that the families which write text share: transducers and attention decoders."""

from wfstasr.acoustic.text.units import TEXT_DEFAULTS, TextUnits, letter_tokens

__all__ = ["TEXT_DEFAULTS", "TextUnits", "letter_tokens"]

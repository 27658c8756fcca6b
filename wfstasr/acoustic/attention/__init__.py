"""The attention family: Whisper, whose decoder writes text while it looks at the whole window."""

from wfstasr.acoustic.attention.loading import load_whisper
from wfstasr.acoustic.families import Family, NamedModel

_MANY = "99 languages"
_MODELS = (
    NamedModel("whisper-tiny", "openai/whisper-tiny", 151, _MANY, "Apache-2.0", "fastest Whisper"),
    NamedModel("whisper", "openai/whisper-base", 290, _MANY, "Apache-2.0", "detects the language"),
    NamedModel("whisper-base", "openai/whisper-base", 290, _MANY, "Apache-2.0", "same as whisper"),
    NamedModel("whisper-small", "openai/whisper-small", 967, _MANY, "Apache-2.0", "more accurate"),
)

FAMILY = Family("a Whisper model's folder or name", load_whisper, _MODELS)

__all__ = ["FAMILY"]

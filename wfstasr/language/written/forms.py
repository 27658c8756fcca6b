"""The spoken forms of what stands between two spaces."""

from functools import lru_cache

from num2words import CONVERTER_CLASSES, num2words


@lru_cache(1 << 12)
def spoken_forms(chunk: str, languages: tuple[str, ...]) -> tuple[str, ...]:
    """The ways to say a chunk in these languages, other than by its letters."""
    digits = chunk.strip(".,;:!?")
    if not (digits.isascii() and digits.isdecimal() and len(digits) < 13):
        return ()
    known = (language for language in languages if language in CONVERTER_CLASSES)
    return tuple(num2words(int(digits), lang=language) for language in known)


def may_have_forms(beginning: str, languages: tuple[str, ...]) -> bool:
    """Whether a chunk that begins like this may turn out to have spoken forms."""
    return beginning[:1].isdecimal()

"""The plain letters in which G is matched with the text that a model writes.

Such a model may write "Twelve-ounce," where G has "twelve ounce". Both are reduced to lower case,
with no accents on Latin letters and no punctuation. The letters are the UTF-8 bytes of what is
left, so that one small alphabet serves every script.
"""

import string
import unicodedata
from functools import lru_cache

from wfstasr._core.words import caseless, pattern

BLANK, SPACE = 0, 1
_ASCII = string.ascii_lowercase + string.digits
NAMES = ["<blank>", "|", *_ASCII, *(f"<0x{byte:02X}>" for byte in range(128, 256))]
#: These characters end a word.
SEPARATOR = r"[\s\p{Dash}/_]"

_BYTES = b" " + _ASCII.encode() + bytes(range(128, 256))
_LETTER_OF_BYTE = bytes.maketrans(_BYTES, bytes(range(SPACE, len(NAMES))))
# These scripts put no spaces between words, so each of their characters is read between spaces.
_UNSPACED = r"([\p{Han}\p{Hiragana}\p{Katakana}ー\p{Line_Break=Complex_Context}])"


@lru_cache(1 << 16)
def letters_of(text: str) -> bytes:
    """The number of each letter of a text. Its spaces are kept, at its edges too, but only once."""
    plain = caseless(text)
    if not plain.isascii():
        bare = pattern(r"(?<=\p{Latin})\p{M}+").sub("", unicodedata.normalize("NFD", plain))
        bare = unicodedata.normalize("NFC", bare).replace("ß", "ss").replace("œ", "oe")
        plain = pattern(_UNSPACED).sub(r" \1 ", bare)
    if not plain.lstrip(" ").isalnum() or plain.startswith("  "):
        kept = pattern(r"[^\p{L}\p{M}\p{N} ]").sub("", pattern(SEPARATOR).sub(" ", plain))
        plain = pattern(" +").sub(" ", kept)
    return plain.encode().translate(_LETTER_OF_BYTE)


def word_letters(text: str) -> bytes:
    """The letters of a word or phrase, without spaces at its edges."""
    return letters_of(text).strip(bytes([SPACE]))

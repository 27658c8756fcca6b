"""The numbers that English words say, as the values of plain tags."""

import re

from wfstasr.language.written.numbers import SCALES, TENS, UNITS

_VALUES = (
    {"oh": 0}
    | {word: n for n, word in enumerate(UNITS)}
    | {w: 20 + 10 * n for n, w in enumerate(TENS)}
)


def _groups(words: list[str]) -> list[int] | None:
    """The numbers below 100 that the words say one after another."""
    groups: list[int] = []
    for before, word in zip(["", *words], words):
        if word not in _VALUES:
            return None
        if before in TENS and 0 < _VALUES[word] < 10:
            groups[-1] += _VALUES[word]
        else:
            groups.append(_VALUES[word])
    return groups


def _whole_value(words: list[str]) -> int | None:
    for name, size in SCALES.items():
        if name in words:
            before, after = words[: words.index(name)], words[words.index(name) + 1 :]
            after = after[1:] if after[:1] == ["and"] and len(after) > 1 else after
            times = 1 if before in ([], ["a"]) else _whole_value(before)
            rest = _whole_value(after) if after else 0
            return None if times is None or rest is None or rest >= size else times * size + rest
    groups = _groups(words)
    return int("".join(map(str, groups))) if groups else None


def value_of(text: str) -> int | float | str:
    """The number that text says or shows, or else the text. Digits keep a leading zero, as text."""
    if re.fullmatch(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?", text):
        return float(text) if "." in text else int(text)
    words = re.sub(r"(?<=ty)-", " ", text.lower()).split()
    if not words or words == ["oh"] or len(words) > 40:
        return text
    sign, words = (-1, words[1:]) if words[0] in ("minus", "negative") else (1, words)
    if "point" in words:
        before, after = words[: words.index("point")], _groups(words[words.index("point") + 1 :])
        whole = _whole_value(before) if before else 0
        return (
            sign * float(f"{whole}.{''.join(map(str, after))}")
            if whole is not None and after
            else text
        )
    groups = _groups(words)
    if groups and len(groups) > 1 and groups[0] == 0 and sign > 0:
        return "".join(map(str, groups))
    whole = _whole_value(words)
    return text if whole is None else sign * whole

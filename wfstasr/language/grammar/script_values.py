"""The values of script tags, with ECMAScript's conversions, operators and common functions.

Numbers are floats, arrays are lists, objects are Records and `null` is None.
"""

import math
import operator
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np

MAX_VALUE_SIZE = 20_000  # the characters of a text, or the parts of an array or a result
_MAX_VALUE_DEPTH = 100
_DECIMAL = re.compile(r"[-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]+)?")
# Microsoft's and Sun's tags keep an object's own value in one of these properties.
_OWN_VALUE_KEYS = ("_value", "$value")
_ORDERINGS = {"<": operator.lt, ">": operator.gt, "<=": operator.le, ">=": operator.ge}
_ARITHMETIC = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "%": np.fmod}

UNDEFINED = object()


class ScriptError(Exception):
    """A script cannot be read or evaluated. Whoever catches this knows the tag's place."""

    def __init__(self, problem: str, line: int = 0) -> None:
        super().__init__(problem)
        self.line = line  # counted from 0 at the start of the tag

    def place_in(self, tag_place: str) -> str:
        """The file and line of the problem, given the `file:line:column` where its tag begins."""
        parts = re.fullmatch(r"(.*):(\d+):\d+", tag_place, re.DOTALL)
        if parts and self.line:
            return f"{parts[1]}:{int(parts[2]) + self.line}:1"
        return tag_place or "the grammar"

    def message(self, tag_place: str, tag_text: str) -> str:
        shown = " ".join(tag_text.split("\n", self.line)[-1].split())[:60]
        return (
            f"{self.place_in(tag_place)}: cannot evaluate the tag '{shown}': {self}; "
            'see "Script tags" in docs/grammars.md for what a tag may have'
        )


class Record(dict[str, Any]):
    """An object. `origins` has the tag that set each property, and the words that it came from."""

    def __init__(self, *contents: Any) -> None:
        super().__init__(*contents)
        self.origins: dict[str, tuple[str, int, int]] = {}


def _own_value(value: Any) -> Any:
    if isinstance(value, Record):
        return next((value[key] for key in _OWN_VALUE_KEYS if key in value), value)
    return value


def _bounded(value: Any) -> Any:
    if isinstance(value, str | list):
        _check_size(len(value))
    return value


def _check_size(size: int) -> None:
    if size > MAX_VALUE_SIZE:
        raise ScriptError(f"a value may have {MAX_VALUE_SIZE:,} characters or parts")


def type_of(value: Any) -> str:
    if value is UNDEFINED:
        return "undefined"
    return {str: "string", float: "number", bool: "boolean"}.get(type(value), "object")


def is_true(value: Any) -> bool:
    if isinstance(value, float):
        return value != 0 and not math.isnan(value)
    return isinstance(value, list | Record) or (value is not UNDEFINED and bool(value))


def as_text(value: Any) -> str:
    value = _own_value(value)
    if isinstance(value, Record):
        raise ScriptError("an object is used as text or as a number; use one of its properties")
    if isinstance(value, list):
        return _join(value)
    if isinstance(value, float):
        return format(Decimal(repr(value + 0.0)).normalize(), "f")
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, str):
        return value
    return "null" if value is None else "undefined"


def as_number(value: Any) -> float:
    value = _own_value(value)
    if value is None or isinstance(value, float | bool):
        return float(value or 0)
    text = as_text(value).strip() or "0"
    return float(text) if _DECIMAL.fullmatch(text) else math.nan


def _as_index(value: Any, default: int = 0) -> int:
    if value is UNDEFINED:
        return default
    return int(np.clip(np.nan_to_num(as_number(value)), -(2**31), 2**31))


def _are_same(left: Any, right: Any) -> bool:
    if isinstance(left, list | Record):
        return left is right
    return type(left) is type(right) and bool(left == right)


def _are_equal(left: Any, right: Any) -> bool:
    are_missing = [value is None or value is UNDEFINED for value in (left, right)]
    if any(are_missing):
        return all(are_missing)
    if type(left) is type(right) or isinstance(left, Record) or isinstance(right, Record):
        return _are_same(_own_value(left), _own_value(right))
    return as_number(left) == as_number(right)


def combine(sign: str, left: Any, right: Any) -> Any:
    """The value of a binary operator, other than `&&` and `||`."""
    if sign in ("===", "!=="):
        return _are_same(left, right) == (sign == "===")
    if sign in ("==", "!="):
        return _are_equal(left, right) == (sign == "==")
    left, right = _own_value(left), _own_value(right)
    if sign in _ORDERINGS:
        if isinstance(left, str | list) and isinstance(right, str | list):
            return _ORDERINGS[sign](as_text(left), as_text(right))
        return _ORDERINGS[sign](as_number(left), as_number(right))
    if sign == "+" and isinstance(left, Record) and not left:
        # `out += x` often comes before anything sets `out`. Nobody means "[object Object]" by it.
        return right
    if sign == "+" and (isinstance(left, str | list) or isinstance(right, str | list)):
        return _bounded(as_text(left) + as_text(right))
    with np.errstate(all="ignore"):
        return float(_ARITHMETIC[sign](as_number(left), as_number(right)))


def property_of(owner: Any, key: str) -> Any:
    if owner is None or owner is UNDEFINED:
        raise ScriptError(f"it reads '{key[:40]}' of something that is {as_text(owner)}")
    if isinstance(owner, Record) and key in owner:
        return owner[key]
    if key in _OWN_VALUE_KEYS:
        return owner
    if isinstance(owner, str | list):
        if key == "length":
            return float(len(owner))
        if key.isdecimal() and len(key) < 10 and int(key) < len(owner):
            return owner[int(key)]
    return UNDEFINED


def set_property(owner: Any, key: str, value: Any) -> None:
    if isinstance(owner, Record):
        owner[key] = value
    elif isinstance(owner, list) and key.isdecimal() and len(key) < 10:
        _check_size(int(key))
        owner.extend([UNDEFINED] * (int(key) + 1 - len(owner)))
        owner[int(key)] = value
    else:
        raise ScriptError(f"it sets '{key[:40]}' of something that is not an object")


def _join(items: list[Any], separator: Any = UNDEFINED) -> str:
    glue = "," if separator is UNDEFINED else as_text(separator)
    if any(isinstance(_own_value(item), list) for item in items):
        raise ScriptError("an array of arrays is used as text")
    texts = ["" if item is None or item is UNDEFINED else as_text(item) for item in items]
    _check_size(sum(map(len, texts)) + len(glue) * (len(texts) - 1))
    return glue.join(texts)


def _push(items: list[Any], *added: Any) -> float:
    items.extend(added)
    return float(len(_bounded(items)))


def _concat(items: list[Any], *added: Any) -> list[Any]:
    joined = list(items)
    for each in added:
        _push(joined, *(each if isinstance(each, list) else [each]))
    return joined


def _slice(whole: Any, start: Any = UNDEFINED, end: Any = UNDEFINED) -> Any:
    return whole[_as_index(start) : _as_index(end, len(whole))]


def _substring(text: str, start: Any = UNDEFINED, end: Any = UNDEFINED) -> str:
    first, last = sorted([max(_as_index(start), 0), max(_as_index(end, len(text)), 0)])
    return text[first:last]


def _substr(text: str, start: Any = UNDEFINED, length: Any = UNDEFINED) -> str:
    return text[_as_index(start) :][: max(_as_index(length, len(text)), 0)]


def _split(text: str, separator: Any) -> list[str]:
    return text.split(as_text(separator)) if as_text(separator) else list(text)


def _parse_int(value: Any, radix: Any = UNDEFINED) -> float:
    if _as_index(radix) not in (0, 10):
        raise ScriptError("parseInt() is supported only in base 10")
    digits = re.match(r"[-+]?[0-9]+", as_text(value).strip())
    return float(digits[0]) if digits else math.nan


def _parse_float(value: Any) -> float:
    digits = _DECIMAL.match(as_text(value).strip())
    return float(digits[0]) if digits else math.nan


def _array(*items: Any) -> list[Any]:
    if len(items) == 1 and isinstance(items[0], float):
        _check_size(_as_index(items[0]))
        return [UNDEFINED] * _as_index(items[0])
    return list(items)


def _numeric(function: Callable[..., Any]) -> Callable[..., float]:
    def apply(*arguments: Any) -> float:
        with np.errstate(all="ignore"):
            return float(function(*map(as_number, arguments)))

    return apply


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Object": lambda: Record(),
    "Array": _array,
    "String": lambda value="": as_text(value),
    "Number": lambda value=0.0: as_number(value),
    "Boolean": lambda value=False: is_true(value),
    "parseInt": _parse_int,
    "parseFloat": _parse_float,
    "isNaN": lambda value: math.isnan(as_number(value)),
    "Math.abs": _numeric(abs),
    "Math.floor": _numeric(np.floor),
    "Math.ceil": _numeric(np.ceil),
    "Math.round": _numeric(lambda number: np.floor(number + 0.5)),
    "Math.pow": _numeric(np.power),
    "Math.min": _numeric(lambda *numbers: np.min(numbers, initial=math.inf)),
    "Math.max": _numeric(lambda *numbers: np.max(numbers, initial=-math.inf)),
}
_TEXT_METHODS: dict[str, Callable[..., Any]] = {
    "toString": str,
    "toLowerCase": str.lower,
    "toUpperCase": str.upper,
    "trim": lambda text: text.strip(),
    "concat": lambda text, *added: _join([text, *map(as_text, added)], ""),
    "charAt": lambda text, at=0.0: _substring(text, at, _as_index(at) + 1.0),
    "indexOf": lambda text, part: float(text.find(as_text(part))),
    "replace": lambda text, old, new: text.replace(as_text(old), as_text(new), 1),
    "slice": _slice,
    "substring": _substring,
    "substr": _substr,
    "split": _split,
}
_ARRAY_METHODS: dict[str, Callable[..., Any]] = {
    "toString": as_text,
    "push": _push,
    "join": _join,
    "concat": _concat,
    "slice": _slice,
}
METHODS = {*_TEXT_METHODS, *_ARRAY_METHODS}


def _apply(name: str, function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return _bounded(function(*arguments))
    except TypeError:
        raise ScriptError(f"{name}() is not supported with these arguments") from None


def call_function(name: str, *arguments: Any) -> Any:
    return _apply(name, FUNCTIONS[name], *arguments)


def call_method(name: str, owner: Any, *arguments: Any) -> Any:
    owner = _own_value(owner)
    if isinstance(owner, list) and name in _ARRAY_METHODS:
        return _apply(name, _ARRAY_METHODS[name], owner, *arguments)
    if isinstance(owner, str) and name in _TEXT_METHODS:
        return _apply(name, _TEXT_METHODS[name], owner, *arguments)
    if isinstance(owner, float | bool) and name == "toString":
        return _apply(name, as_text, owner, *arguments)
    raise ScriptError(f"a value of the type {type_of(owner)} has no {name}()")


def simplified(value: Any) -> Any:
    """An object that holds nothing but its own value stands for that value."""
    return _own_value(value) if isinstance(value, Record) and len(value) == 1 else value


def to_python(value: Any) -> Any:
    """A copy in JSON's types. Whole numbers become ints, and undefined properties are left out."""
    size = 0

    def copy(part: Any, depth: int) -> Any:
        nonlocal size
        size += 1
        _check_size(size)
        if depth > _MAX_VALUE_DEPTH:
            raise ScriptError(f"a value holds itself, or is nested over {_MAX_VALUE_DEPTH} deep")
        if simplified(part) is not part:
            return copy(simplified(part), depth + 1)
        if isinstance(part, Record):
            return {k: copy(item, depth + 1) for k, item in part.items() if item is not UNDEFINED}
        if isinstance(part, list):
            return [copy(item, depth + 1) for item in part]
        if isinstance(part, float):
            if not math.isfinite(part):
                raise ScriptError(
                    f"its arithmetic gives {as_text(part)}; "
                    "for a rule that may not match, write (rules.name || 0)"
                )
            return int(part) if part.is_integer() else part
        return None if part is UNDEFINED else part

    return copy(value, 0)


def from_python(value: Any) -> Any:
    if isinstance(value, dict):
        return Record({key: from_python(item) for key, item in value.items()})
    if isinstance(value, list):
        return [from_python(item) for item in value]
    return float(value) if type(value) is int else value

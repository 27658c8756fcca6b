"""Results as lines of text."""

import json
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wfstasr.results.result import Result


def as_text(result: "Result") -> str:
    return f"{result.id} {result.text}".rstrip() + "\n"


def as_json(result: "Result") -> str:
    fields = {"id": result.id, "text": result.text} | vars(result)
    fields["words"] = [vars(word) for word in result.words]
    fields["tags"] = [vars(tag) for tag in result.tags]
    fields |= {
        "rule": result.rule,
        "parse": result.parse and repr(result.parse),
        "slots": result.slots,
    }
    del fields["error"]
    return json.dumps(fields, ensure_ascii=False) + "\n"


def as_ctm(result: "Result") -> str:
    return "".join(
        f"{result.id} 1 {word.start:.2f} {word.end - word.start:.2f} {word.word}\n"
        for word in result.words
    )


WRITERS: dict[str, Callable[["Result"], str]] = {"text": as_text, "json": as_json, "ctm": as_ctm}

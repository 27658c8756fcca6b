"""A segment's result as plain data, from which a resumed run writes the same output."""

from dataclasses import dataclass
from typing import Any, NamedTuple, cast

from wfstasr.language.grammar.parsing import Parse
from wfstasr.lattice.lattice import Hypothesis
from wfstasr.results.result import Choice, Result, Span, Tag, Trace, Word

_NOT_PLAIN = "words tags nbest choices parse trace lattice segments mismatches captions".split()


@dataclass(frozen=True, repr=False)
class _PrintedParse(Parse):
    """Writers need only a parse's rule, and how it prints."""

    printed: str = ""

    def __repr__(self) -> str:
        return self.printed


class _Spans(NamedTuple):
    phones: list[Span]
    states: list[Span]

    def spans(self, whole_phones: bool) -> list[Span]:
        return self.phones if whole_phones else self.states


def as_record(result: Result, with_phones: bool) -> dict[str, Any]:
    """Any lattice is left out."""
    return {name: value for name, value in vars(result).items() if name not in _NOT_PLAIN} | {
        "words": [vars(word) for word in result.words],
        "tags": [vars(tag) for tag in result.tags],
        "nbest": result.nbest,
        "choices": result.choices,
        "parse": result.parse and [result.parse.rule, repr(result.parse)],
        "trace": [result.phones, result.states] if with_phones else [[], []],
    }


def from_record(record: dict[str, Any]) -> Result:
    """Raises a TypeError, ValueError, LookupError or AttributeError if the record is damaged."""
    parse = record["parse"]
    spans = _Spans(*([Span(*span) for span in spans] for spans in record["trace"]))
    return Result(
        **{name: value for name, value in record.items() if name not in _NOT_PLAIN},
        words=[Word(**word) for word in record["words"]],
        tags=[Tag(**tag) for tag in record["tags"]],
        nbest=[Hypothesis(*each) for each in record["nbest"]],
        choices={name: [Choice(*each) for each in all] for name, all in record["choices"].items()},
        parse=_PrintedParse(parse[0], 0, 0, printed=parse[1]) if parse else None,
        trace=cast(Trace, spans),
    )

"""What in a grammar may surprise its author: unused rules, unknown words and sound-alikes."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, islice, product

from wfstasr.errors import some_of
from wfstasr.language.grammar.fragments import DICTATION_WORD, GARBAGE_WORD
from wfstasr.language.grammar.grammar import Grammar
from wfstasr.language.grammar.sampling import perplexity, sample
from wfstasr.language.grammar.templates import lists
from wfstasr.lexicon.guessing import Pronouncer
from wfstasr.lexicon.lexicon import Lexicon

_SENTENCES = 2000
_MOST_TRIES = 2000
_SHOWN = 20


@dataclass(frozen=True)
class GrammarReport:
    rules: int
    words: int
    perplexity: float | None  # None if it matches nothing
    unused_rules: list[str]
    empty_rules: list[str]  # those that match nothing, such as slots still to be filled
    guessed: list[str]  # lines of a lexicon
    unpronounceable: list[str]
    identical: list[tuple[str, str]]  # sentences that can be said alike
    similar: list[tuple[str, str]]  # sentences one phone apart

    def __str__(self) -> str:
        lines = [
            f"{self.rules} rules, {self.words} words"
            + (f", perplexity {self.perplexity:.1f}" if self.perplexity else "")
        ]
        for title, names in (
            ("unused rules", self.unused_rules),
            ("rules that match nothing", self.empty_rules),
            ("words that cannot be pronounced", self.unpronounceable),
        ):
            if names:
                lines.append(f"{title}: {some_of(names, 100)}")
        for title, rows in (
            ("words not in the lexicon, as they will be guessed", self.guessed),
            ("sentences that sound the same", [" / ".join(pair) for pair in self.identical]),
            ("sentences one phone apart", [" / ".join(pair) for pair in self.similar]),
        ):
            if rows:
                lines += [f"{title}:", *(f"  {row}" for row in rows[:_SHOWN])]
            if len(rows) > _SHOWN:
                lines.append(f"  and {len(rows) - _SHOWN} more")
        return "\n".join(lines)


def _confusable_words(lexicon: Lexicon) -> Iterator[tuple[str, str, bool]]:
    """Pairs of words that are at most one phone apart, and whether they are homophones."""
    near: dict[tuple[int, ...], list[tuple[str, tuple[int, ...]]]] = {}
    for number, word in enumerate(lexicon.word.tolist()):
        phones = lexicon.phones_of(number)
        # -1 stands where a phone is replaced or inserted.
        for key in {
            (*phones[:n], -1, *phones[n + skip :])
            for n in range(len(phones) + 1)
            for skip in (0, 1)
        }:
            near.setdefault(key, []).append((lexicon.words[word], phones))
    pairs: dict[tuple[str, str], bool] = {}
    for group in near.values():
        for (one, a), (other, b) in islice(combinations(sorted(group), 2), _MOST_TRIES):
            if one.lower() != other.lower():
                pairs[one, other] = pairs.get((one, other), False) or a == b
    return ((*pair, same) for pair, same in sorted(pairs.items(), key=lambda item: not item[1]))


def _sound_alikes(
    grammar: Grammar, lexicon: Lexicon
) -> tuple[list[tuple[str, str]], list[tuple[str, str]]]:
    """Find pairs of sentences that sound the same, and pairs that are one phone apart.

    It looks among random sentences, and changes one word of each, so it may miss some.
    """
    drawn = sorted(
        {s for s in sample(grammar, _SENTENCES, seed=0) if "<" not in s}, key=lambda s: (len(s), s)
    )
    found: dict[frozenset[str], tuple[tuple[str, str], bool]] = {}  # by the words that differ
    example: dict[str, list[str]] = {}
    by_sound: dict[tuple[int, ...], str] = {}
    for sentence in drawn:
        words = sentence.split()
        for word in words:
            example.setdefault(word, words)
        for choice in islice(product(*map(lexicon.numbers_of, words)), 8):
            twin = by_sound.setdefault(sum(map(lexicon.phones_of, choice), ()), sentence)
            if twin.lower() != sentence.lower():
                found.setdefault(
                    frozenset(set(twin.split()) ^ set(words)), ((twin, sentence), True)
                )
    for one, other, same in islice(
        (p for p in _confusable_words(lexicon) if p[0] in example or p[1] in example), _MOST_TRIES
    ):
        one, other = (one, other) if one in example else (other, one)
        at = example[one].index(one)
        changed = [*example[one][:at], other, *example[one][at + 1 :]]
        if len(changed) < 100 and grammar.parse(changed):
            found.setdefault(
                frozenset((one, other)), ((" ".join(example[one]), " ".join(changed)), same)
            )
    identical = [pair for pair, same in found.values() if same]
    similar = [pair for pair, same in found.values() if not same]
    return identical, similar


def check_grammar(grammar: Grammar, pronouncer: Pronouncer) -> GrammarReport:
    symbols = (grammar.unmerged_acceptor().output_symbols or [])[1:]
    words = [word for word in symbols if word not in (GARBAGE_WORD, DICTATION_WORD)]
    entries, guessed, failed = pronouncer.entries_for(words)
    identical, similar = _sound_alikes(grammar, entries) if grammar.can_match() else ([], [])
    names, used = list(grammar.rules), grammar.used_rules
    if grammar.templates:
        names, used = lists.own_names(names), set(lists.own_names(used))
    return GrammarReport(
        rules=len(used),
        words=len(words),
        perplexity=perplexity(grammar) if grammar.can_match() else None,
        unused_rules=[name for name in names if name not in used and "." not in name],
        empty_rules=[name for name in names if not grammar.can_match(name)],
        guessed=entries.respelled(guessed, entries.find(guessed)).lines(),
        unpronounceable=failed,
        identical=identical,
        similar=similar,
    )

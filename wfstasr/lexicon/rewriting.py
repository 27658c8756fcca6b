"""Phonological rules as pynini transducers, and the surface forms that they give a phrase.

Phone n has the label n + 3. Labels 1 and 2 are both word boundaries, and a rule keeps whichever
it meets, so that L can tell those before a pause from those before a word.
"""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce

import pynini

from wfstasr.errors import LimitError
from wfstasr.lexicon.rules import BOUNDARY, Place, Rule, RuleSet

BEFORE_WORD = 1
BEFORE_PAUSE = 2
FIRST_PHONE = 3
MAX_STATES, MAX_FORMS = 20_000, 10_000

Pairs = Iterable[tuple[int, int]]


def _step(pairs: Pairs, cost: float = 0) -> pynini.Fst:
    fst = pynini.Fst()
    fst.add_states(2)
    for pair in set(pairs):
        fst.add_arc(0, pynini.Arc(*pair, cost, 1))
    return fst.set_start(0).set_final(1)


def _sequence(steps: Iterable[Pairs], cost: float = 0) -> pynini.Fst:
    return reduce(pynini.concat, map(_step, steps), _step([(0, 0)], cost)).rmepsilon()


def _labels(place: Place) -> list[int]:
    labels = []
    for phone in place.phones:
        labels += [BEFORE_WORD, BEFORE_PAUSE] if phone == BOUNDARY else [FIRST_PHONE + phone]
    if place.is_optional:
        labels.append(0)
    return labels


def _acceptor(pattern: list[Place], cost: float = 0) -> pynini.Fst:
    return _sequence(([(label, label) for label in _labels(place)] for place in pattern), cost)


def _aligned(rule: Rule) -> Iterable[Pairs]:
    """The change place by place, with each boundary facing its twin."""

    def by_word(pattern: list[Place]) -> list[list[list[int]]]:
        words: list[list[list[int]]] = [[]]
        for place in pattern:
            if place.phones == (BOUNDARY,):
                words.append([])
            else:
                words[-1].append(_labels(place))
        return words

    for number, (before, after) in enumerate(zip(by_word(rule.before), by_word(rule.after))):
        if number:
            yield [(BEFORE_WORD, BEFORE_WORD), (BEFORE_PAUSE, BEFORE_PAUSE)]
        for old, new in itertools.zip_longest(before, after, fillvalue=[0]):
            yield zip(old, itertools.cycle(new))


def rule_fst(rule: Rule, phone_count: int) -> pynini.Fst:
    """Matches are taken left to right, without overlap; contexts are those before the rule."""
    change = _sequence(_aligned(rule), -math.log(rule.probability))
    if rule.probability < 1:  # pynini's own optional mode would let the unchanged form go free
        change.union(_acceptor(rule.before, -math.log1p(-rule.probability)))
        unchanged = ([(old, new) for old, new in pairs if old == new] for pairs in _aligned(rule))
        # What the rule leaves as it is, such as D under (T D) -> D, has no choice to pay for.
        change.union(_sequence(unchanged)).optimize()
    anything = _step((n, n) for n in range(1, FIRST_PHONE + phone_count)).closure().optimize()
    fst = pynini.cdrewrite(
        change, _acceptor(rule.left), _acceptor(rule.right), anything, direction="sim"
    )
    if rule.before and (BOUNDARY,) not in (rule.before[0].phones, rule.before[-1].phones):
        return fst
    # It may have put phones before the utterance's first boundary or after its last.
    outside = _step((n, 0) for n in range(FIRST_PHONE, FIRST_PHONE + phone_count)).closure()
    boundary = _acceptor([Place((BOUNDARY,))])
    return pynini.compose(
        fst, (outside + boundary + (anything + boundary).ques + outside).rmepsilon()
    )


def cascade(rules: RuleSet) -> pynini.Fst:
    """Compose all of the rules, in order, into one transducer."""
    whole = None
    for rule in rules.rules:
        fst = rule_fst(rule, len(rules.phone_names))
        whole = fst if whole is None else pynini.compose(whole, fst).optimize()
        if whole.num_states() > MAX_STATES:
            raise LimitError(
                f"with the rule '{rule.name}', the rules need over {MAX_STATES:,} states; use "
                "fewer rules or shorter contexts"
            )
    return whole


@dataclass(frozen=True)
class SurfaceForm:
    phones: str  # with # between words
    probability: float
    rules: tuple[str, ...]  # those of its likeliest derivation


def surface_forms(
    words: Sequence[Sequence[tuple[tuple[int, ...], float]]],
    rules: RuleSet | None,
    phone_names: list[str],
) -> list[SurfaceForm]:
    """Every way to say words without pausing, given each one's (phones, probability) choices."""
    # labels: total probability, that of the best derivation, and its rules
    forms: dict[tuple[int, ...], tuple[float, float, tuple[str, ...]]] = {}

    def add(labels: tuple[int, ...], total: float, best: float, used: tuple[str, ...]) -> None:
        before, *derivation = forms.get(labels, (0.0, 0.0, ()))
        forms[labels] = (before + total, *max((best, used), tuple(derivation)))  # type: ignore[assignment]
        if len(forms) > MAX_FORMS:
            raise LimitError(f"the phrase has over {MAX_FORMS:,} forms; give a shorter one")

    scale = math.prod(sum(chance for _, chance in choices) for choices in words)
    for choice in itertools.product(*words):
        labels = [
            label
            for phones, _ in choice
            for label in (*(FIRST_PHONE + p for p in phones), BEFORE_WORD)
        ]
        chance = math.prod(chance for _, chance in choice) / scale
        add((BEFORE_WORD, *labels), chance, chance, ())
    for rule in rules.rules if rules else ():
        fst = rule_fst(rule, len(phone_names))
        before, forms = forms, {}
        for old, (total, best, used) in before.items():
            paths = pynini.compose(_sequence([(label, label)] for label in old), fst).paths()
            while not paths.done():
                new = tuple(filter(None, paths.olabels()))
                chance = math.exp(-float(paths.weight()))
                applied = used if new == old else (*used, rule.name)
                add(new, total * chance, best * chance, applied)
                paths.next()
    names = ["", "#", "#", *phone_names]
    found = [
        SurfaceForm(" ".join(names[label] for label in labels[1:-1]), total, used)
        for labels, (total, _, used) in forms.items()
        if labels[0] == labels[-1] == BEFORE_WORD
        and (BEFORE_WORD, BEFORE_WORD) not in itertools.pairwise(labels)
    ]
    return sorted(found, key=lambda form: (-form.probability, form.phones))

"""Phonological rules against a brute-force rewriter, alone and inside graphs."""

import collections
import itertools
import math

import numpy as np
import pytest
from conftest import HOME_LM, KITCHEN, KITCHEN_TEXT
from hypothesis import given
from hypothesis import strategies as st
from toys import PHONES, cheapest_reading, placed, random_scores, toy_sources

import wfstasr
from wfstasr.lexicon.rewriting import surface_forms
from wfstasr.lexicon.rules import RuleSet


def random_rule(random):
    """(before, after, left, right, probability), with sets of symbols as places. "" may be skipped."""

    def places(choices, most):
        return [
            set(random.choice(choices, random.integers(1, 3)).tolist())
            for _ in range(random.integers(most + 1))
        ]

    before, after = (
        places(list("abc"), 2),
        [{str(p)} for p in random.choice(list("abc"), random.integers(3))],
    )
    if random.random() < 0.25:
        before.insert(random.integers(len(before) + 1), {"#"})
        after.insert(random.integers(len(after) + 1), {"#"})
    left, right = ([place for place in places([*"abc##", ""], 2) if place != {""}] for _ in "lr")
    return (
        (before, after, left, right, random.choice([1, 0.25, 0.6]))
        if before or after
        else random_rule(random)
    )


def rule_text(before, after, left, right, probability):
    def pattern(places):
        return " ".join(
            f"[{' '.join(p - {''})}]" if "" in p else f"({' | '.join(sorted(p))})" for p in places
        )

    optional = f" optional {probability}" * bool(probability < 1)
    return f"{pattern(before) or 0} -> {pattern(after) or 0} / {pattern(left)} _ {pattern(right)}{optional}"


def begins_with(symbols, places):
    return any(
        tuple(symbols[: len(wanted)]) == wanted
        for wanted in (tuple(filter(None, c)) for c in itertools.product(*places))
    )


def rewritten(symbols, rule, at=0):
    """Every derivation of symbols[at:], with its probability."""
    before, after, left, right, probability = rule
    end = at + len(before)
    fits = (
        begins_with(symbols[at:], before)
        and begins_with(symbols[:at][::-1], left[::-1])
        and begins_with(symbols[end:], right)
    )
    choices = (
        [(tuple(next(iter(p)) for p in after), probability), (symbols[at:end], 1 - probability)]
        if fits
        else [((), 1)]
    )
    copied = () if fits and before else symbols[at : at + 1]
    following = end if fits and before else at + 1
    rests = rewritten(symbols, rule, following) if following <= len(symbols) else [((), 1)]
    return [(head + copied + rest, p * q) for head, p in choices if p for rest, q in rests]


def derivations(symbols, rules):
    def inside(symbols):  # nothing is inserted beyond the ends of the utterance
        edges = [n for n, symbol in enumerate(symbols) if symbol == "#"]
        return symbols[edges[0] : edges[-1] + 1]

    found = [(symbols, 1.0)]
    for rule in rules:
        found = [(inside(new), p * q) for old, p in found for new, q in rewritten(old, rule)]
    return [
        (s, p) for s, p in found if s[0] == s[-1] == "#" and ("#", "#") not in itertools.pairwise(s)
    ]


@given(
    st.integers(0, 10**6), st.lists(st.text("abc", min_size=1, max_size=2), min_size=1, max_size=2)
)
def test_surface_forms_equal_a_brute_force_rewriters(seed, words):
    random = np.random.default_rng(seed)
    rules = [random_rule(random) for _ in range(random.integers(1, 3))]
    expected = collections.Counter()
    for symbols, probability in derivations(tuple(f"#{'#'.join(words)}#"), rules):
        expected[" ".join(symbols[1:-1])] += probability
    choices = [[(tuple(map(PHONES.index, word)), 1.0)] for word in words]
    if len(expected) < 2000:
        found = surface_forms(
            choices, RuleSet("\n".join(rule_text(*r) for r in rules), PHONES), PHONES
        )
        assert {form.phones: form.probability for form in found} == pytest.approx(
            dict(expected), rel=5e-3
        )


RULES = [
    ([{"a"}], [{"b"}], [], [{"#"}, {"b", "c"}], 0.6),
    ([{"b", "c"}], [], [{"a", "b"}, {"#"}], [{"a", "b", "c"}], 0.5),
    ([{"c"}, {"#"}, {"a"}], [{"a"}, {"a"}, {"#"}, {"c"}], [], [], 1),
    ([], [{"c"}], [{"b"}], [{"#"}, {"a"}], 0.7),
]


@pytest.mark.parametrize("seed", range(8))
def test_graphs_with_rules_equal_brute_force(seed, tmp_path):
    toy, entries, table, sources = toy_sources(seed, tmp_path, word_count=2)
    scores, best = random_scores(seed, frames=5), (math.inf,)
    items = [(word, "".join(PHONES[p] for p in phones), p) for word, phones, p in entries]
    items += [(None, str(pause), 1) for pause in toy.model.units.pauses.phones]
    for chosen in (c for n in range(5) for c in itertools.product(items, repeat=n)):
        words = [word for word, _, _ in chosen if word]
        gaps = "".join("|" if word else spelling for word, spelling, _ in chosen).split("|")
        cost = sum(toy.pause_cost(list(map(int, gap))) for gap in gaps) + cheapest_reading(
            table, words
        )
        cost -= sum(math.log(p) for _, _, p in chosen)
        for symbols, probability in derivations(
            tuple("".join(f"#{s}" for _, s, _ in chosen) + "#"), RULES
        ):
            parts = "".join(symbols).split("#")[1:-1]
            phones = [
                p
                for s in parts
                for p in ([5 + 5 * int(s)] if s.isdigit() else placed(list(map(PHONES.index, s))))
            ]
            if len(phones) <= len(scores) and cost < best[0]:
                acoustic, starts = toy.align(phones, scores)
                times = (
                    [(*starts, 5)[n] for n in np.cumsum([0, *map(len, parts)])] if starts else []
                )
                heard = [
                    (w, " ".join(s), *span)
                    for (w, _, _), s, span in zip(chosen, parts, itertools.pairwise(times))
                    if w
                ]
                best = min(best, (cost + acoustic - math.log(probability), heard))
    (tmp_path / "rules").write_text("\n".join(rule_text(*rule) for rule in RULES))
    graphs = [
        wfstasr.build_graph(**sources, rules=tmp_path / "rules", static=static)
        for static in (True, False)
    ]
    for graph in [
        *graphs,
        wfstasr.Transducers.build(**sources, rules=tmp_path / "rules").to_graph(),
    ]:
        result = wfstasr.Recognizer(graph=graph).decode(scores, scores=True)
        assert result.cost == pytest.approx(best[0], abs=0.01)
        assert [(w.word, w.phones, w.start, w.end) for w in result.words] == best[1]


@pytest.mark.parametrize(
    ("phrase", "form", "rule"),
    [
        ("did you", "D IH JH # Y UW", "palatal"),
        ("set you", "S EH CH # UW", "y-loss"),
        ("last year", "L AE S CH # Y IH R", "palatal"),
        ("because you've", "B IH K AO ZH # Y UW V", "palatal"),
        ("find him", "F AY N # IH M", "d-loss"),
        ("around this", "ER AW N # IH S", "dh-loss"),
        ("let me in", "L EH # M IY # IH N", "t-loss"),
    ],
)
def test_the_english_rules(cli, phrase, form, rule):
    status, out, _ = cli("lexicon", "forms", "--rules", "english", phrase)
    assert status == 0 and any(f"  {form}  (" in line and rule in line for line in out.splitlines())
    assert sum(float(line.split()[0]) for line in out.splitlines()) == pytest.approx(1, abs=0.005)


def test_rules_are_saved_with_the_graph_and_apply_to_swaps_and_added_words(tmp_path):
    (tmp_path / "rules").write_bytes(
        "\ufeff# a comment\r\n$Stop=t D\r\n\r\nvoicing: $stop→D/AY _# // at the end of a word\r\n".encode()
    )
    wfstasr.build_graph(lm=HOME_LM, rules=tmp_path / "rules").save(tmp_path / "graph")
    assert str(tmp_path).encode() not in (tmp_path / "graph").read_bytes()
    recognizer = wfstasr.Recognizer(
        graph=tmp_path / "graph", lm=wfstasr.ngram.train(["turn on the fan in the kitchen"])
    )
    recognizer.add_words(["light"])
    result = recognizer.decode(KITCHEN)
    assert result.text == KITCHEN_TEXT
    assert (result.words[3].pronunciation, result.words[3].phones) == ("L AY T", "L AY D")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("T -> QQ", ":2:6: expected a phone"),
        ("T D / _ #", ":2:5: expected '->'"),
        ("T -> 0 / $vowel _", r":2:10: the class \$vowel is not defined"),
        ("T -> 0 / S #", ":2:13: expected '_'"),
        ("D # Y -> JH", ":2:10: a rule must keep its word boundaries"),
        ("T -> (D S)", ":2:6: a class after"),
        ("T -> D / (S _", ":2:13: expected a phone"),
        ("T -> D optional 1.5", ":2:17: expected a probability"),
        ("", "there must be 1 to"),
        ("(IH N) -> 0", "no way to say in"),
    ],
)
def test_a_mistake_names_its_line_and_column(tmp_path, english, text, complaint):
    (tmp_path / "my.rules").write_text(f"// a comment\n{text}\n")
    with pytest.raises(wfstasr.InputError, match=complaint):
        wfstasr.build_graph(model=english, lm=HOME_LM, rules=tmp_path / "my.rules")

"""Grammars: the compiled language against a reference matcher, the syntaxes, and the limits."""

import html
import itertools
import math
import re

import numpy as np
import pynini
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wfstasr
from wfstasr.grammar import Grammar, one_of, repeat, rule, sample, sequence, tag
from wfstasr.language.grammar.numbers import value_of
from wfstasr.language.written.numbers import cardinal

LONGEST = 5
SENTENCES = {s for n in range(LONGEST + 1) for s in itertools.product("ab", repeat=n)}


def joined(firsts, seconds):
    return {a + b for a in firsts for b in seconds if len(a + b) <= LONGEST}


def random_item(random, depth):
    """A node, and a function from the rules' languages to its own."""
    kind = random.integers(8 if depth else 3)
    if kind < 2:
        word = "ab"[kind]
        return word, lambda rules: {(word,)}
    if kind == 2:
        name = random.choice(["r0", "r1", "r2", "r1", "NULL", "VOID"])
        return rule(str(name)), lambda rules: {"NULL": {()}, "VOID": set()}.get(
            name, rules.get(name)
        )
    (one, first), (other, second) = (random_item(random, depth - 1) for _ in range(2))
    if kind == 3:
        return sequence(one, tag(other, "t")), lambda rules: joined(first(rules), second(rules))
    if kind < 7:
        return one_of(one, other), lambda rules: first(rules) | second(rules)
    fewest = int(random.integers(3))
    most = random.choice([None, fewest, fewest + 2])

    def repeated(rules):
        powers = itertools.accumulate(
            [first(rules)] * (LONGEST + 3 if most is None else most), joined, initial={()}
        )
        return set().union(*list(powers)[fewest:])

    return repeat(one, fewest, most), repeated


def compiled_language(grammar):
    fst = grammar.to_fst()
    words = grammar.acceptor().output_symbols
    table = fst.output_symbols()
    return {
        s
        for s in SENTENCES
        if set(s) <= set(words) and (pynini.accep(" ".join(s), token_type=table) @ fst).num_states()
    }


@given(st.integers(0, 10**6))
@pytest.mark.parametrize("round", range(3))
def test_random_grammars_match_what_the_reference_does(round, seed):
    random = np.random.default_rng([round, seed])
    items = {f"r{n}": random_item(random, 3) for n in range(3)}
    languages, before = {name: set() for name in items}, None
    while languages != before:
        languages, before = (
            {name: language(languages) for name, (_, language) in items.items()},
            languages,
        )
    bodies = {name: body for name, (body, _) in items.items()}
    try:
        grammar = Grammar.from_rules(bodies)
    except wfstasr.InputError as error:
        assert "self-embedding" in str(error)
        return
    assert compiled_language(grammar) == languages["r0"]
    assert {s for s in SENTENCES if grammar.parse(s)} == languages["r0"]
    assert compiled_language(Grammar.from_json(grammar.to_json())) == languages["r0"]


def jsgf(rules, **options):
    return Grammar.from_text(f"#JSGF V1.0;\ngrammar any;\n{rules}", **options)


@pytest.mark.parametrize(
    ("rules", "accepted", "refused"),
    [
        ("public <r> = a+ | b;", ["a a", "b"], ["a b", "b a"]),
        ("public <r> = <x> | <x> b <r>; <x> = a;", ["a", "a b a"], ["a b", ""]),
        ("public <r> = <r> b {t} | a;", ["a", "a b b"], ["b", "a a"]),
        ("public <r> = a <s> {t} | b; <s> = a <r>;", ["b", "a a b"], ["a b"]),
        ('public <r> = "a b" <NULL> | <VOID> a | /0/ b;', ["a b"], ["a", "b"]),
        ("public <r> = a; public <s> = b b; <t> = b;", ["a", "b b"], ["b"]),
        ("public <r> = " + "(" * 60 + "a" + ")+" * 60 + ";", ["a", "a a a"], ["b"]),
    ],
)
def test_particular_grammars(rules, accepted, refused):
    grammar = jsgf(rules)
    language = compiled_language(grammar)
    for sentence in accepted + refused:
        assert (
            (tuple(sentence.split()) in language)
            == bool(grammar.match(sentence))
            == (sentence in accepted)
        )


def test_self_embedding_needs_a_depth():
    rules = "public <r> = a <s> b | <NULL>; <s> = <r>;"
    with pytest.raises(
        wfstasr.InputError, match=r":3:\d+: the cycle <r> -> <s> -> <r> is self-embedding.*depth="
    ):
        jsgf(rules)
    assert compiled_language(jsgf(rules, depth=1)) == {(), ("a", "b")}
    assert (
        repr(jsgf(rules, depth=2).match("a a b b").parse) == '$r["a",$s[$r["a",$s[$r[]],"b"]],"b"]'
    )


@pytest.mark.parametrize("body", ["/1/ <r> a | /3/ b", "/1/ a <r> | /3/ b"])
def test_weights_are_probabilities_on_either_side_of_a_recursion(body):
    grammar, sentence = jsgf(f"public <r> = {body};"), "b a a" if "<r> a" in body else "a a b"
    fst = grammar.to_fst()
    cost = float(
        pynini.shortestdistance(
            pynini.accep(sentence, token_type=fst.output_symbols()) @ fst, reverse=True
        )[0]
    )
    assert (
        math.exp(-cost)
        == pytest.approx(3 / 64, rel=1e-4)
        == math.exp(-grammar.match(sentence).parse.cost)
    )


def test_samples_follow_weights_and_repeat_probabilities():
    grammar = Grammar.from_text(
        "#ABNF 1.0;\nlanguage en; root $r; $r = (/3/ a | /1/ b) c<0-1 /0.2/>;"
    )
    drawn = sample(grammar, 4000, seed=0)
    assert drawn.count("a") / 4000 == pytest.approx(0.6, abs=0.03)
    assert drawn.count("b c") / 4000 == pytest.approx(0.05, abs=0.015)
    assert wfstasr.grammar.perplexity(Grammar.from_phrases(list("abcd"))) == pytest.approx(2)


SUITE_EXCEPTIONS = {
    "lang-ruleref.gram",
    "lang-ruleref.grxml",
    "conformance-5.grxml",
    "repeat-abnf-symbols.gram",
}


def test_the_w3c_suite(shared):
    passed, failed = 0, []
    for path in sorted((shared / "data/srgs-suite").glob("*.gr*")):
        data = path.read_bytes()
        text = data.decode(
            "utf-16" if data[0] >= 0xFE else "latin-1" if b"8859" in data[:80] else "utf-8",
            "replace",
        )
        found = re.findall(
            r"""['"]((?:in|out)\.\d+)['"]\s+(?:is\s+|content\s*=\s*)(['"])(.*?)\2""", text, re.S
        )
        meta = {name: html.unescape(value) for name, _, value in found}
        for name in (name for name in meta if name.startswith("in")):
            try:
                match = Grammar.read(path, strict=True).match(meta[name])
            except wfstasr.InputError:
                match = None
            is_right = (repr(match.parse) if match else "REJECT") == meta[f"out{name[2:]}"]
            passed, failed = passed + is_right, failed + [path.name] * (not is_right)
    assert (set(failed), len(failed), passed) == (SUITE_EXCEPTIONS, 5, 318)


XML = '<grammar version="1.0" xmlns="http://www.w3.org/2001/06/grammar" xml:lang="en" root="r">\n<rule id="r">{}</rule></grammar>'
SAME_LANGUAGE = {
    "x.gram": "\ufeff#JSGF V1.0 UTF-8 en;\r\n/** doc */ grammar other.name; // note\r\npublic\t<r> = a [b] ;\r\n",
    "x.abnf": "#ABNF 1.0;\nlanguage en;\nroot $r;\n$r = a b<0-1>;",
    "x.grxml": XML.format('a <item repeat="0-1">b</item>'),
    "x.txt": "# phrases\r\nA\r\n\r\nA, b!\r\n",
    "x.fsg": "FSG_BEGIN x\nNUM_STATES 3\nSTART_STATE 0\nFINAL_STATE 2\n# arcs\nTRANSITION 0 1 1.0 a\nT 1 2 0.5 b\nT 1 2 0.5\nFSG_END\n",
    "x.att": "0 1 a a 0.5\n1\t2\tb\n1 2 <eps> 0.1\n2\n",
}


@pytest.mark.parametrize("name", SAME_LANGUAGE)
def test_every_syntax_through_the_command_line(cli, tmp_path, name):
    (tmp_path / name).write_bytes(SAME_LANGUAGE[name].encode())
    assert [cli("grammar", "test", tmp_path / name, s)[0] for s in ("a", "A B", "b", "a b b")] == [
        0,
        0,
        1,
        1,
    ]


def test_any_pynini_fst(tmp_path):
    of_bytes = pynini.accep("a") + pynini.accep(" b").closure()
    of_words = jsgf("public <r> = a b*;").to_fst()
    of_words.write(str(tmp_path / "g.fst"))
    for source in (of_bytes, of_words, tmp_path / "g.fst"):
        assert compiled_language(Grammar.of(source)) == {("a", *"b" * n) for n in range(LONGEST)}


def test_imports(tmp_path):
    (tmp_path / "pkg").mkdir()
    (tmp_path / "pkg/colours.gram").write_text(
        "#JSGF V1.0; grammar pkg.colours; public <hue> = red | <more>; <more> = blue;"
    )
    (tmp_path / "renamed.gram").write_text(
        "#JSGF V1.0; grammar sizes; public <size> = big; public <hue> = grey;"
    )
    main = "#JSGF V1.0; grammar m; import <pkg.colours.*>; import <sizes.size>; import <digits.digits>; {}"
    (tmp_path / "m.gram").write_text(
        main.format("public <r> = <size> <hue> <sizes.hue> <digits> <m.more>; <more> = x;")
    )
    assert Grammar.read(tmp_path / "m.gram").match("big blue grey one two x").slots == {
        "digits": "12"
    }
    (tmp_path / "m.gram").write_text(main.format("import <sizes.*>; public <r> = <hue>;"))
    with pytest.raises(wfstasr.InputError, match="several grammars"):
        Grammar.read(tmp_path / "m.gram")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("#JSGF V1.0;\npublic <r> = a (b | c;", ":2:22: expected '\\)'"),
        ("#JSGF V1.0;\npublic <r> = a\n<s> = b;", ":3:1: expected ';' to end the rule <r>"),
        (
            "#JSGF V1.0;\npublic <r> = <rom>;\n<room> = b;",
            ":2:14: the rule 'rom' is not defined; did you mean 'room'",
        ),
        ("#JSGF V1.0;\npublic <r> = a {t;", ":2:16: .* tag that is never closed"),
        ("#JSGF V1.0;\n<r> = a;", "no rule is public"),
        ("#JSGF V1.0;\nimport <lost.r>;\npublic <r> = a;", ":2:1: cannot find"),
        ("turn (on | off)", ":1:1: a list of phrases cannot have"),
        (XML.format('<ruleref uri="http://127.0.0.1:9/g.grxml"/>'), ":2:14: .*never fetched"),
        (
            '<!DOCTYPE grammar [<!ENTITY e SYSTEM "notes.txt">]>' + XML.format("&e;"),
            "never expanded",
        ),
        (XML.format("<item>"), r":2:\d+: this is not well-formed"),
        ("#JSGF V1.0;\npublic <r> = " + "(" * 5000, "nested 100 deep"),
        ("#JSGF V1.0;\npublic <r> = a" + "+" * 5000, "nested over"),
        (XML.format("<item>" * 5000), "nested 100 deep"),
        (
            "#ABNF 1.0;\nlanguage en; public $r = " + "(" * 9 + "a" + ")<0-9>" * 9 + ";",
            "expands to over",
        ),
        (
            "#JSGF V1.0;\npublic "
            + "".join(f"<r{n}> = <r{n + 1}> <r{n + 1}>;" for n in range(60))
            + "<r60> = a;",
            "expands to over",
        ),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_grammar_gets_one_message(cli, tmp_path, text, complaint):
    (tmp_path / "g").write_text(text)
    status, out, messages = cli("grammar", "test", tmp_path / "g", "a")
    assert (status, out, len(messages)) == (2, "", 1) and re.search(complaint, messages[0])


def test_tags_are_literals_and_numbers_are_numbers():
    grammar = jsgf(
        """public <r> = <room> {where} (twenty one) {n} a {out.x="1; y"; z=-2.5, ok=true} b {__import__('os')};
        <room> = living room {=den};"""
    ).fill("room", {"living room": "den"})
    assert grammar.match("living room twenty one a b").slots == {
        "room": "den",
        "where": "den",
        "n": 21,
        "x": "1; y",
        "z": -2.5,
        "ok": True,
        "__import__('os')": "b",
    }


@given(st.integers(0, 10**9 - 1))
def test_the_numbers_grammar_reads_back_any_number(number):
    assert Grammar.read("numbers").match(" ".join(cardinal(number))).slots == {"number": number}


@pytest.mark.parametrize(
    ("said", "value"),
    [
        ("minus three point one four", -3.14),
        ("a hundred and five", 105),
        ("nineteen oh five", 1905),
        ("oh seven", "07"),
        ("oh", "oh"),
        ("one more", "one more"),
    ],
)
def test_number_words(said, value):
    assert value_of(said) == value


@pytest.mark.parametrize("name", ["yesno", "digits", "numbers", "datetime", "spelling", "lights"])
def test_a_shipped_grammar_is_clean_and_accepts_its_samples(cli, name):
    status, out, _ = cli("grammar", "check", name)
    assert status == 0 and "unused" not in out and "not in the lexicon" not in out
    assert all(
        Grammar.read(name).match(sentence).slots
        for sentence in cli("grammar", "sample", name, "--seed", 1)[1].splitlines()
    )
    assert cli("grammar", "draw", name)[1].startswith("digraph")


def test_check_finds_what_may_surprise():
    grammar = jsgf(
        "public <r> = ice cream | i scream | (two | too) zorbs | light | night; <spare> = x; public <s> = <VOID>;"
    )
    report = wfstasr.Pronunciations().check_grammar(grammar)
    assert (report.unused_rules, report.empty_rules) == (["spare"], ["s"])
    assert report.guessed[0].startswith("zorbs ") and report.similar == [("light", "night")]
    assert {frozenset(pair) for pair in report.identical} == {
        frozenset(("ice cream", "i scream")),
        frozenset(("two zorbs", "too zorbs")),
    }


@pytest.mark.parametrize("value", ["007", 'O\'Neil "Jo"', "a, b; c=d", "true", 1.5, -3, True])
def test_a_filled_value_comes_back_unchanged(value):
    grammar = Grammar.from_text("#JSGF V1.0; grammar g; public <a> = call <who>; <who> = <VOID>;")
    assert list(
        map(repr, grammar.fill("who", {"ann": value}).match("call ann").slots.values())
    ) == [repr(value)]

"""SISR's script and literal tags: their values, what is refused, and that plain tags stay plain."""

import html
import json

import pytest
from conftest import KITCHEN

import wfstasr
from wfstasr.grammar import Grammar


def abnf(rules, tag_format="semantics/1.0"):
    declaration = f"tag-format <{tag_format}>;" if tag_format else ""
    return Grammar.from_text(f"#ABNF 1.0;\nlanguage en; root $r; {declaration}\n{rules}")


def xml(rules, attributes='tag-format="semantics/1.0"'):
    return f'<grammar version="1.0" root="r" {attributes}>\n{rules}</grammar>'


def slots(grammar, sentence):
    """The slots as JSON has them, which tells 1 from 1.0 and from true, after storing too."""
    found = json.dumps(grammar.match(sentence).slots)
    assert json.dumps(Grammar.from_json(grammar.to_json()).match(sentence).slots) == found
    return found


# The expected values are those that Node.js gives for the same scripts.
SCRIPTS = [
    ("out = rules.n * 10 + rules.n % 4 - 1 / 2", 72.5),
    ("out = '' + rules.n + 1 + (1 + 1)", "712"),
    ("out = rules.n + 1 + rules.w", "8big dog"),
    ("out = '6' * '7' - -1", 43),
    ("out = meta.n.text + '/' + meta.latest().text + '/' + meta.current().text", None),
    ("var a = 1, b = 2\n a += b++ // one\n out = [a, b, ++b] /* two */", [3, 3, 4]),
    ("out = new Array(); out.push(rules.n); out[1] = rules['w']", [7, "big dog"]),
    ("out = [{'a b': null, c: {d: !0}}]", [{"a b": None, "c": {"d": True}}]),
    ("out = (rules.o || 0) + (rules.o ? 1 : 2)", 2),
    ("if (rules.n >= 7 && typeof rules.o == 'undefined') { out = 'y' } else out = 'n'", "y"),
    (
        "out = [rules.n == '7', rules.n === '7', rules.o == null, '10' < '9']",
        [True, False, True, True],
    ),
    ("out = parseInt('08x', 10) + Number('1.5') + Math.floor(rules.n / 2)", 12.5),
    ("out = rules.w.toUpperCase().split(' ').join('_').substring(1, 5) + rules.w.length", "IG_D7"),
    ("out = ('0' + rules.n.toString()).slice(-2) + 0.1 * 3 + 100", "070.30000000000000004100"),
    (r"out = 'it\'s \u00e9;' + '=' ", "it's é;="),
    ("out = rules.latest()", "big dog"),
]


@pytest.mark.parametrize("tag_format", ["semantics/1.0", ""])
@pytest.mark.parametrize(("script", "value"), SCRIPTS)
def test_a_script_gives_what_ecmascript_does(script, value, tag_format):
    rules = f"$r = go $n [$o] $w {{!{{{script} }}!}}; $n = seven {{out=7}}; $o = x; $w = big dog;"
    value = value or "seven/big dog/go seven big dog"
    assert slots(abnf(rules, tag_format), "go seven big dog") == json.dumps({"r": value})


def test_a_rule_replaces_the_slots_that_it_is_made_from():
    grammar = abnf(
        """$r = [please] $order;
        $order = $drink {out.drink = rules.drink} [$size] {out.size = rules.size; out.n = 2};
        $drink = $kind {out.kind = rules.kind; out.hot = true};
        $kind = $tea; $tea = chai {out = "TEA"}; $size = large;"""
    )
    assert grammar.match("please chai").slots == {"drink": {"kind": "TEA", "hot": True}, "n": 2}


def test_a_recursive_rule_has_variables_of_its_own():
    grammar = abnf("$r = {var n = 1} [$r {n += rules.r}] x {out = n};")
    assert grammar.match("x " * 1500).slots == {"r": 1500}


@pytest.mark.parametrize(
    "text",
    [
        "#JSGF V1.0; public <r> = <c> {out.colour = rules.c}; <c> = red {out = 'R'};",
        "#JSGF V1.0; public <r> = <c> {this.colour = $c.$value}; <c> = red {this.$value = 'R'};",
        "#ABNF 1.0;\nlanguage en; public $r = $c {$.colour = $c}; $c = red {$ = 'R'};",
        "#ABNF 1.0;\nlanguage en; public $r = $c {$.colour = $$}; $c = red {'R'};",
        "#ABNF 1.0;\nlanguage en; {var code = 'R'}; public $r = red {out.colour = code};",
        xml(
            '<rule id="r">red<tag>$.colour = {}; $.colour._value = "R"</tag></rule>',
            'tag-format="semantics-ms/1.0"',
        ),
        xml(
            '<rule id="r"><ruleref uri="#C" tag="colour = C.V"/></rule>'
            '<rule id="C"><item tag="V=\'R\'">red</item></rule>',
            "",
        ),
        xml(
            '<tag>var codes = {red: "R"};</tag>'
            '<rule id="r">red<tag>out.colour = codes[meta.current().text]</tag></rule>'
        ),
    ],
)
def test_the_dialects_of_public_grammars(text):
    assert slots(Grammar.from_text(text), "red") == '{"colour": "R"}'


def test_literal_tags_are_text_wherever_they_stand():
    grammar = abnf("$r = {12} a | b {x=y} | $s; $s = c { NEW YORK };", "semantics/1.0-literals")
    found = [slots(grammar, sentence) for sentence in "abc"]
    assert found == ['{"r": "12"}', '{"r": "x=y"}', '{"s": "NEW YORK"}']


def test_scripts_read_other_files_and_filled_rules(tmp_path):
    literals = 'tag-format="semantics/1.0-literals"'
    (tmp_path / "way.grxml").write_text(xml('<rule id="r">up<tag>U</tag></rule>', literals))
    (tmp_path / "main.abnf").write_text(
        """#ABNF 1.0;
        language en; root $main;
        $main = $<way.grxml> {out.way = rules.latest()} $who {out.who = rules.who + 1}
          $<builtin:digits> {out.pin = rules.digits} $<builtin:datetime#time> {out.at = rules.time}
          and $<builtin:numbers> {out.n = 2 * rules.latest()};
        $who = $VOID;"""
    )
    grammar = Grammar.read(tmp_path / "main.abnf").fill("who", {"ann": 4})
    assert grammar.match("up ann oh one noon and forty").slots == {
        "way": "U",
        "who": 5,
        "pin": "01",
        "at": {"hour": 12, "minute": 0, "period": "pm"},
        "n": 80,
    }


@pytest.mark.parametrize("tag_format", ["semantics/1.0", ""])
@pytest.mark.parametrize("beside", ["", "| z {out = 1 + 1}"])
def test_plain_tags_keep_their_meaning(tag_format, beside):
    grammar = abnf(
        f"""$r = $s {{where}} a {{city=new york, days=-1, way=out, topic=rules, at=12:30}} {{top_value=3}} $t {beside};
        $s = hall {{out="H"}}; $t = twenty one {{count}} {{out.ok=true}};""",
        tag_format,
    )
    assert grammar.match("hall a twenty one").slots == {
        **{"s": "H", "where": "H", "city": "new york", "days": -1, "way": "out"},
        **{"topic": "rules", "at": "12:30", "top_value": 3, "count": 21, "ok": True},
    }


@pytest.mark.parametrize("attributes", ['tag-format="semantics/1.0"', ""])
@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        ("while (true) out += 1", "'while' is not supported"),
        ("out = function () { return 1 }", "'function' is not supported"),
        ("out = eval('1')", r"eval\(\) is not supported"),
        ("out = new Date()", r"Date\(\) is not supported"),
        ("out = rules.r.replace(/a/g, '')", "'/' is not supported"),
        ("out = reles.city + 1", "'reles' is not defined"),
        ("out = " + "(" * 500, "nested over 60"),
        ("out = 1" + " + 1" * 500, "nested over 60"),
        ("out = 1 +", "ends too soon"),
    ],
    ids=lambda value: value[:20],
)
def test_the_rest_is_refused_by_line(tmp_path, script, complaint, attributes):
    rule = f'<rule id="r">a\n<tag>out = 0;\n{html.escape(script)}</tag></rule>'
    (tmp_path / "g.grxml").write_text(xml(rule, attributes))
    with pytest.raises(wfstasr.InputError, match=rf"g\.grxml:4:1: .*{complaint}"):
        Grammar.read(tmp_path / "g.grxml")


@pytest.mark.parametrize(
    ("rules", "complaint"),
    [
        ("$r = a<1-> [$o] {out = rules.o.x}; $o = b;", "reads 'x' of something that is undefined"),
        ("$r = a<1-> [$o] {out = rules.o + 1}; $o = b;", "gives NaN"),
        ("$r = {out = 'x'} (a {out += out})<1->;", "may have 20,000"),
        ("$r = {out = [1]} (a {out = [out, out]})<1->;", "may have 20,000"),
        ("$r = a<1-> {out.a = out; out.b = 1 + 1};", "holds itself"),
        ("$r = a<1-> {out._value = out; out = out._value + ''};", "an object is used as text"),
    ],
)
def test_a_script_that_fails_on_a_sentence_names_its_line(rules, complaint):
    with pytest.raises(wfstasr.InputError, match=rf"the grammar:3:\d+: .*{complaint}"):
        abnf(rules).match("a " * 60)


def test_a_misspelt_rule_in_a_script_is_reported(caplog):
    abnf("$r = $city {out.city = rules.ctiy}; $city = rome;")
    assert "the grammar:3:12: no rule is named 'ctiy'" in caplog.text


def test_a_decoded_slot_has_the_words_that_it_came_from():
    grammar = abnf(
        """$r = turn on the light in the $room {out.rooms = [rules.room]};
        $room = kitchen {out = 'K'} | hall {out = 'H'};"""
    )
    result = wfstasr.Recognizer(grammar=grammar).decode(KITCHEN)
    assert [(tag.name, tag.value, tag.words) for tag in result.tags] == [
        ("rooms", ["K"], "kitchen")
    ]
    assert json.loads(result.as_format("json"))["slots"] == {"rooms": ["K"]}

"""Grammar files as people save them, and the shipped grammars' values."""

import gzip
import math

import pytest

import wfstasr
from wfstasr.grammar import Grammar

FSG = "FSG_BEGIN g\nN 3\nS 0\nF 2\nT 0 1 {} a\nT 0 1 1 b # rare\nT 1 2 0.5 c\nFSG_END\n"


def test_an_fsg_may_have_lines_before_and_after():
    grammar = Grammar.from_text(f"Notes\n<r> = old;\n{FSG.format(1)}T 0 2 1 d\nthe end\n")
    assert [bool(grammar.match(s)) for s in ("a c", "b c", "d", "notes")] == [1, 1, 0, 0]


def test_fsg_probabilities_above_one_are_weights():
    grammar = Grammar.from_text(FSG.format(3))
    found = [math.exp(-grammar.match(s).parse.cost) for s in ("a c", "b c")]
    assert found == pytest.approx([3 / 8, 1 / 8])


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (FSG.format(0), ":5:1: the probability must be above 0"),
        (FSG.format(1) * 2, ":9:1: a second FSG"),
        (FSG.format(1).replace("FSG_END", ""), "no FSG_END"),
    ],
)
def test_a_bad_fsg_is_explained(text, complaint):
    with pytest.raises(wfstasr.InputError, match=complaint):
        Grammar.from_text(text)


def test_lists_and_fill_files_may_have_trailing_comments(tmp_path):
    path = tmp_path / "list.txt"
    path.write_text(
        '#title\nlights on # [old] a|b\nplay c#\t#loud\nred {hue="a #f00"} # {x}\ngate #5\n'
    )
    filled = Grammar.from_text("#JSGF V1.0; public <r> = <VOID>;").fill("r", path)
    for grammar in (Grammar.read(path), filled):
        assert set(wfstasr.grammar.sample(grammar, 200, seed=0)) == {
            "lights on",
            "play c#",
            "red",
            "gate #5",
        }
        assert grammar.match("red").slots == {"hue": "a #f00"}


@pytest.mark.parametrize(
    "attributes", ["", 'xml:lang="en"', 'xmlns="http://www.w3.org/2001/06/grammar"']
)
def test_xml_may_lack_its_namespace_or_language_unless_strict(tmp_path, attributes):
    path = tmp_path / "g.grxml"
    path.write_text(
        f'<grammar version="1.0" root="r" {attributes}><rule id="r"><item>a</item></rule></grammar>'
    )
    assert Grammar.read(path).match("a")
    with pytest.raises(wfstasr.InputError, match=r"xmlns|xml:lang"):
        Grammar.read(path, strict=True)


@pytest.mark.parametrize(
    "source",
    [
        "digit",
        "Digits",
        "digits.gram",
        "#JSGF V1.0; import <digit.*>; public <r> = a;",
        "#ABNF 1.0;\nlanguage en; public $r = $<builtin:digit>;",
    ],
)
def test_a_misspelt_shipped_grammar_gets_the_nearest_name(source):
    with pytest.raises(wfstasr.InputError, match=r"did you mean 'digits'\?.*datetime.*yesno"):
        Grammar.of(source)


def test_a_sibling_is_searched_like_any_other_file(tmp_path):
    (tmp_path / "other.gram").write_bytes(
        gzip.compress(b"#JSGF V1.0; grammar sizes; public <size> = big;" + b" " * 500)
    )
    (tmp_path / "main.gram").write_text("#JSGF V1.0; import <sizes.*>; public <r> = <size>;")
    assert Grammar.read(tmp_path / "main.gram").match("big")


def test_words_are_split_and_compared_as_elsewhere():
    grammar = Grammar.from_phrases(["«Straße»。", "ışık", "İzmir", "Maße"])
    sentences = ("STRASSE", "IŞIK", "izmir", "masse")
    assert [bool(grammar.match(sentence)) for sentence in sentences] == [1, 1, 1, 0]


@pytest.mark.parametrize(("said", "value"), [("one two", "12"), ("oh seven", "07"), ("oh", "0")])
def test_digits_are_always_text(said, value):
    assert Grammar.read("digits").match(said).slots == {"digits": value}
    importer = "#JSGF V1.0; import <digits.*>; public <r> = pin <digits> {pin};"
    assert Grammar.from_text(importer).match(f"pin {said}").slots["pin"] == value


@pytest.mark.parametrize(
    ("said", "slots"),
    [
        ("quarter to one", {"hour": 12, "minute": 45}),
        ("twenty five minutes to six p m", {"hour": 5, "minute": 35, "period": "pm"}),
        ("ten past three", {"hour": 3, "minute": 10}),
        ("a quarter to midnight", {"hour": 11, "minute": 45, "period": "pm"}),
        ("half past noon", {"hour": 12, "minute": 30, "period": "pm"}),
        ("tomorrow at noon", {"days": 1, "hour": 12, "minute": 0, "period": "pm"}),
        ("nine thirty on may first", {"month": 5, "day": 1, "hour": 9, "minute": 30}),
        ("friday evening at eight", {"weekday": "friday", "hour": 8, "period": "pm"}),
        ("the day after tomorrow", {"days": 2}),
    ],
)
def test_dates_and_times(said, slots):
    assert Grammar.read("datetime").match(said).slots == slots

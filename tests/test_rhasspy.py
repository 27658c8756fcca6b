"""Rhasspy's sentences.ini as a grammar."""

import pytest
from conftest import KITCHEN, ROOT

import wfstasr
from wfstasr import Grammar, InputError
from wfstasr.grammar import sample


def profile(folder, sentences, **files):
    for name, text in {"sentences.ini": sentences, **files}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    return folder / "sentences.ini"


@pytest.mark.parametrize(
    ("template", "sentence", "slots"),
    [
        ("turn (on | off){state} [the] lamp", "turn on lamp", {"state": "on"}),
        ("count (one | two){n}", "count two", {"n": "two"}),
        ("play (Blue Moon) {song}", "play blue moon", {"song": "Blue Moon"}),
        ("(the: red:R lamp :here){x}", "the red lamp", {"x": "R lamp here"}),
        ("((a b):(c d)){x} (e f){y:g}", "a b e f", {"x": "c d", "y": "g"}),
        ("go (:){domain:light} [far]{way}", "go", {"domain": "light", "way": ""}),
        ("(low:0 | high:0.5){level!float}", "high", {"level": 0.5}),
        ("(ten:10!int){n} (no:false){b!bool}", "ten no", {"n": 10, "b": False}),
        ("(Big Cat){a!upper} (Dog){b!upper!lower}", "big cat dog", {"a": "BIG CAT", "b": "dog"}),
        ("(far){x!object!unit,km}", "far", {"x": {"unit": "km", "value": "far"}}),
        ("(0..200){n}", "one hundred and five", {"n": 105}),
        ("(-5..5){n} (75){m}", "minus three 75", {"n": -3, "m": 75}),
        ("($rhasspy/number,0,9){n!float}", "zero", {"n": 0.0}),
        ("(at (1..12) sharp){time}", "at three sharp", {"time": "at 3 sharp"}),
        ("($rhasspy/days){d} $rhasspy/months{m}", "monday may", {"d": "Monday", "m": "May"}),
        ("(big (red){color} ball){thing}", "big red ball", {"color": "red", "thing": "big ball"}),
        ('("Blue Moon" | Sun){song}  # a comment', "blue moon", {"song": "Blue Moon"}),
        ("\\[please] stop!", "please stop", {}),
    ],
)
def test_slots_have_rhasspys_values_and_types(template, sentence, slots):
    match = Grammar.from_text(f"[Do]\n{template}\n").match(sentence)
    assert match.rule == "Do"
    assert repr(match.slots) == repr(slots)


def test_a_range_has_its_step():
    grammar = Grammar.from_text("[Even]\nn = 0..6,2\n<n>\n")
    assert set(sample(grammar, 100, seed=0)) == {"zero", "two", "four", "six"}


def test_a_profile_has_intents_slots_and_a_language(tmp_path):
    files = {
        "intents/more.ini": "; a comment\n[Ask]\nist es <Set.farbe> in ($haus/raum){raum}\n",
        "slots/haus/raum": "[der:] (Küche | Kombüse):kitchen\n\nZimmer 2\n",
        "profile.json": '{\n    "language": "de"\n}',
    }
    profile(
        tmp_path, "# a comment\n[Set]\nfarbe = (rot | blau){farbe}\n(1..30){n} <farbe>\n", **files
    )
    grammar = Grammar.read(tmp_path)
    assert grammar.tops == ("Set", "Ask")
    assert grammar.match("einundzwanzig rot").slots == {"n": 21, "farbe": "rot"}
    assert grammar.match("ist es blau in der kombüse").slots == {"farbe": "blau", "raum": "kitchen"}
    assert grammar.match("ist es blau in zimmer zwei").slots["raum"] == "Zimmer 2"


def test_an_empty_slot_is_filled_with_phrases_or_templates(tmp_path):
    path = profile(
        tmp_path, "[Call]\ncall ($who){who}\n", **{"slots/who": "", "f": "(bob | rob):R\n"}
    )
    grammar = Grammar.read(path)
    assert not grammar.can_match()
    assert grammar.fill("who", ["Seven"]).match("call seven").slots == {"who": "Seven"}
    assert grammar.fill("who", tmp_path / "f").match("call rob").slots == {"who": "R"}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("say $program,1", "programs are never run"),
        ("say (a){b!mine}", "custom converters are never run"),
        ("say $absent", "there is no file"),
        ("say $a/../../sentences.ini", "inside the folder"),
        ("say <colour>", "the rule <Do.colour> is not defined"),
        ("say (a | b", "lacks its"),
        ("say a]", "closes nothing"),
        ("{tag} say", "out of place"),
        ("again = a <again>", "refers to itself"),
        ("say 0..999999", "a range may have"),
        ("(" * 200 + "a" + ")" * 200, "may nest"),
    ],
)
def test_a_refusal_has_the_line_and_the_cause(tmp_path, line, message):
    path = profile(tmp_path, f"[Do]\nhello\n{line}\n", **{"slot_programs/program": "#!/bin/sh\n"})
    with pytest.raises(InputError, match=rf"sentences.ini:3:\d+: .*{message}"):
        Grammar.read(path)


def test_a_converter_that_fails_names_its_line():
    with pytest.raises(InputError, match=r":2:\d+: !int cannot convert 'red'"):
        Grammar.from_text("[Do]\n(red){n!int}\n").match("red")


def test_files_as_windows_saves_them(tmp_path):
    text = (ROOT / "examples/sentences.ini").read_text().replace("\n", "\r\n").replace(" ", "\t")
    for encoding in ("utf-8-sig", "utf-16"):
        (tmp_path / "saved.txt").write_bytes(text.encode(encoding))
        match = Grammar.read(tmp_path / "saved.txt").match("set a timer for nine minutes")
        assert (match.rule, match.slots) == ("SetTimer", {"minutes": 9})


def test_edits_to_slots_and_new_files_are_noticed(tmp_path, english):
    slots = {"slots/rooms": "kitchen:first\n"}
    profile(tmp_path, "[On]\nturn on the light in the ($rooms){room}\n", **slots)
    asr = wfstasr.Recognizer(model=english, grammar=["yes"])
    assert asr.decode(KITCHEN, grammar=tmp_path).slots == {"room": "first"}
    (tmp_path / "slots/rooms").write_text("kitchen:second\n")
    assert asr.decode(KITCHEN, grammar=tmp_path).slots == {"room": "second"}
    (tmp_path / "slots/rooms").write_text("garden\n")
    asr.decode(KITCHEN, grammar=tmp_path)
    (tmp_path / "new.ini").write_text("[New]\nturn on the light in the kitchen\n")
    assert asr.decode(KITCHEN, grammar=tmp_path).rule == "New"

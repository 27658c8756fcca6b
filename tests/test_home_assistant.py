"""Home Assistant's sentence templates as grammars, with hassil's own matcher as the truth."""

import json
from pathlib import Path

import hassil
import pytest
import yaml
from conftest import HOME_LM, KITCHEN, ROOT, extra
from hassil.sample import sample_intents

import wfstasr
from wfstasr import Grammar, InputError
from wfstasr.grammar import sample
from wfstasr.language.grammar.templates import merging

SENTENCES = """
language: en
intents:
  Switch:
    data:
      - sentences: ["<turn> (on;[the] {device}[s])", "{device} (un|de)lock[ed]"]
        requires_context: {domain: light, room: {slot: place}}
        slots: {power: true, device: none}
      - sentences: ["<turn> {device:other} {@level}"]
        excludes_context: {domain: [light]}
        expansion_rules: {turn: "spin[ up]"}
  Set:
    data:
      - sentences: ["set {level:to}[ now]", "heat {heat}", "down {down}", "take {2..6,2:count}"]
      - sentences: ["choose {level}"]
        lists: {level: {values: [Plain Text, "(left|right) side"]}}
lists:
  device:
    values:
      - {in: "(lamp|bulb)", out: Lamp, context: {domain: light, room: den}}
      - {in: fan, out: 7, context: {domain: fan}}
      - thing
  level: {values: [{in: "max[imum]", out: 1.5}, {in: low, out: [1, two]}]}
  heat: {range: {from: 19, to: 21, fractions: halves}}
  down: {range: {from: 0, to: 20, step: 10, multiplier: -1}}
expansion_rules: {turn: "(turn|switch)"}
"""


def one(sentence, **sections):
    data = {"language": "en", "intents": {"Do": {"data": [{"sentences": [sentence]}]}}}
    return Grammar.from_text(json.dumps(data | sections, indent="\t"))


def meaning(result):
    return result.intent.name, {name: each.value for name, each in result.entities.items()}


def test_it_has_hassils_sentences_with_their_values_and_types():
    grammar = Grammar.from_text(SENTENCES)
    intents = hassil.Intents.from_dict(yaml.safe_load(SENTENCES))
    ours = set(sample(grammar, 3000, seed=0))
    inline = {
        "2..6,2": hassil.RangeSlotList(None, 2, 6, 2)
    }  # hassil's sampler needs this spelled out
    theirs = {text for _, text in sample_intents(intents, inline, language="en")}
    assert len(ours) > 40
    for sentence in ours | theirs:
        match, truth = grammar.match(sentence), hassil.recognize(sentence, intents)
        assert (match and (match.rule, match.slots)) == (truth and meaning(truth)), sentence
        if sentence in ours:
            types = {name: type(value) for name, value in meaning(truth)[1].items()}
            assert {name: type(value) for name, value in match.slots.items()} == types


def test_merging_keeps_the_sentences_and_their_costs():
    grammar = Grammar.from_text(SENTENCES)
    assert len(grammar.acceptor().final) < len(grammar.unmerged_acceptor().final)
    g = wfstasr.word_model(grammar=grammar)
    for sentence in set(sample(grammar, 100, seed=0)):
        state, total = g.start, 0.0
        for word in sentence.split():
            cost, state = g.step(state, word)
            total += cost
        assert total + g.final_cost(state) == pytest.approx(
            grammar.match(sentence).parse.cost, abs=0.01
        )


def test_numbers_are_said_in_the_language_and_may_be_typed():
    french = one("à {0..99:n}%", language="fr")
    assert french.match("à vingt et une pour cent").slots == {"n": 21}
    assert french.match("à 71 %").slots == french.match("à soixante-et-onze%").slots == {"n": 71}
    assert one("to {0..200:n}", language="EN").match("to a hundred and five").slots == {"n": 105}


def test_skip_words_come_before_and_after():
    grammar = one("stop", skip_words=["please", "can you"])
    assert grammar.match("can you please stop please").rule == "Do"
    assert not grammar.match("please")


def test_filled_names_take_the_letters_around_them():
    grammar = one("allume (la |l'){name}", language="fr").fill("name", {"entrée": 3, "Télé": "tv"})
    assert grammar.match("allume l'entrée").slots == {"name": 3}
    assert "allume l'entrée" in sample(grammar, 50, seed=0)
    stored = Grammar.from_json(grammar.to_json())
    assert stored.fill("name", ["Un"]).match("allume l'un").slots == {"name": "Un"}
    assert not grammar.disable("name").can_match()


def test_names_keep_to_the_sentences_of_their_domain():
    def block(sentence, **context):
        return {"data": [{"sentences": [sentence], **context}]}

    intents = {
        "Dim": block("lower {name}", requires_context={"domain": "light"}),
        "Close": block("lower {name}", requires_context={"domain": ["cover"]}),
        "Ask": block("check {name}", excludes_context={"domain": "light"}),
    }
    grammar = one("", intents=intents)
    for name, phrase in {"name.light": "lamp", "name.cover": "blind", "name.other": "tap"}.items():
        grammar = grammar.fill(name, [phrase])
    found = {s: grammar.match(s).rule for s in sample(grammar, 200, seed=0)}
    assert found == {
        "lower lamp": "Dim",
        "lower blind": "Close",
        "check blind": "Ask",
        "check tap": "Ask",
    }


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def test_a_file_gets_its_common_rules_and_edits_to_them_are_noticed(tmp_path, english):
    common = "language: en\nlists: {room: {values: [{in: kitchen, out: %d}]}}\n"
    on = "intents: {Up: {data: [{sentences: ['turn on the light in the {room}']}]}}"
    write(tmp_path, {"_common.yaml": common % 1, "on.yaml": on, "empty.yaml": ""})
    asr = wfstasr.Recognizer(model=english, grammar=tmp_path)
    assert asr.decode(KITCHEN).slots == {"room": 1}
    assert asr.decode(KITCHEN, grammar=tmp_path / "on.yaml").slots == {"room": 1}
    write(tmp_path, {"_common.yaml": common % 2})
    assert asr.decode(KITCHEN, grammar=tmp_path / "on.yaml").slots == {"room": 2}


def test_the_layout_of_the_intents_repository(tmp_path):
    files = {
        "intents.yaml": "Go: {slot_combinations: {named: {name_domain_groups: {default: [fan]}}}}",
        "lists/shared.yaml": "lists: {speed: {range: {from: 1, to: 3}}}",
        "rules/en/verbs.yaml": "expansion_rules: {go: (go|run)}",
        "sentences/en/_common.yaml": "language: en\nskip_words: [now]",
        "sentences/en/Go/named.yaml": "data: [{sentences: ['<go> {name}'], name_domains: default}]",
        "sentences/en/Go/all.yaml": "data: [{sentences: ['<go> {speed}'], inferred_domain: fan}]",
    }
    write(tmp_path, files)
    grammar = Grammar.read(tmp_path / "sentences/en").fill("name.fan", ["Breeze"])
    assert grammar.match("run two now").slots == {"speed": 2, "domain": "fan"}
    assert grammar.match("go breeze").slots == {"name": "Breeze"}
    assert Grammar.read(tmp_path / "sentences/en/Go/all.yaml").match("go one").rule == "Go"


@pytest.mark.parametrize("most_arcs", [0, merging.MAX_NGRAM_ARCS])
def test_a_wildcard_takes_free_words_until_it_is_filled(english, monkeypatch, most_arcs):
    monkeypatch.setattr(merging, "MAX_NGRAM_ARCS", most_arcs)
    grammar = one("turn on {what} in the kitchen", lists={"what": {"wildcard": True}})
    asr = wfstasr.Recognizer(model=english, grammar=grammar, lm=HOME_LM, threshold=0)
    assert asr.decode(KITCHEN).slots == {"what": "the light"}
    asr.fill("what", {"the light": 1})
    assert asr.decode(KITCHEN).slots == {"what": 1}


def test_the_command_line(cli, tmp_path):
    path = ROOT / "examples/home.yaml"
    write(tmp_path, {"areas": "Kitchen {=k}\nHall\n"})
    fill = "--fill", f"area={tmp_path / 'areas'}"
    status, out, _ = cli("decode", KITCHEN, "--grammar", path, *fill, "--format", "json")
    assert (status, json.loads(out)["slots"]) == (0, {"area": "k", "domain": "light"})
    status, out, _ = cli("grammar", "check", path, *fill)
    assert status == 0 and "unused" not in out and "nothing" not in out
    status, _, messages = cli("grammar", "test", path, "turn on the light in the hall")
    assert status == 1 and "{area} match nothing yet" in messages[0]


BOMB = "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("- 'a (b'", r"5:\d+: .*lacks a '\)'"),
        ("- 'a () b'", r"5:\d+: hassil cannot parse"),
        ("- [the] lamp", r"5:\d+: .*in quotes"),
        ("- 'a <nowhere>'", r"5:\d+: the rule <nowhere> is not defined"),
        ("- 'a {nowhere}'", r"5:\d+: the list \{nowhere\} is not defined"),
        ("- '(a;b;c;d;e;f;g)'", r"5:\d+: a permutation may have 6"),
        ("- '{1..999999:n}'", r"5:\d+: a range may have"),
        ("- !!python/name:os.getcwd ''", r"5:\d+: this is not plain YAML"),
        ("- " + "[" * 50, r"5:\d+: the data is nested"),
        ("- a\na0: &a0 x\n" + BOMB, r"\d+:\d+: with aliases written out"),
        ("- <a>\nexpansion_rules: {a: b <a>}", r"6:\d+: <a> refers to itself"),
        ("- '{a}'\nlists: {a: {values: [on]}}", r"6:\d+: .*must be text, in quotes"),
    ],
    ids=lambda value: value[:20],
)
def test_a_refusal_has_the_line_and_the_cause(tmp_path, line, message):
    write(tmp_path, {"a.yaml": f"intents:\n  Do:\n    data:\n    - sentences:\n      {line}\n"})
    with pytest.raises(InputError, match=f"a.yaml:{message}"):
        Grammar.read(tmp_path / "a.yaml")


def own_sentences(language):
    return Path(extra("home_assistant_intents").__file__).parent / f"data/{language}.json"


@pytest.mark.parametrize("language", ["en", "fr", "es"])
def test_home_assistants_own_sentences_mean_what_hassil_finds(language):
    path = own_sentences(language)
    grammar = Grammar.read(path).fill("name.light", ["Zorp"]).fill("area", ["Attic"])
    intents = hassil.Intents.from_dict(json.loads(path.read_bytes()))
    lists = {
        "name": hassil.TextSlotList.from_tuples([("Zorp", "Zorp", {"domain": "light"})]),
        "area": hassil.TextSlotList.from_strings(["Attic"]),
        "floor": hassil.TextSlotList.from_strings([]),
    }
    sentences = [s for s in sample(grammar, 60, seed=0) if "<" not in s]
    agreed = 0
    for sentence in sentences:
        match = grammar.match(sentence)
        results = hassil.recognize_all(sentence, intents, lists, intent_context={"area": "here"})
        truths = [
            (rule, {name: value for name, value in slots.items() if value != "here"})
            for rule, slots in map(meaning, results)
        ]
        agreed += (match.rule, match.slots) in truths
    assert agreed >= 0.9 * len(sentences)  # hassil does not read "1/2" aloud


def test_custom_sentences_may_use_home_assistants_own_lists():
    own_sentences("en")
    assert one("paint it {color}").match("paint it red").slots == {"color": "red"}


def test_all_the_english_sentences_decode_a_command(english):
    fill = {"area": ["Kitchen", "Hall"], "name.light": ["Desk Lamp"]}
    result = wfstasr.Recognizer(model=english, grammar=own_sentences("en"), fill=fill).decode(
        KITCHEN
    )
    assert (result.rule, result.slots) == ("HassTurnOn", {"area": "Kitchen", "domain": "light"})

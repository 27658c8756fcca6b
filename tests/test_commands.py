"""Decoding with grammars: results, live changes, rejection and keyword spotting."""

import json

import numpy as np
import pytest
import soundfile
from conftest import HOME_LM, KITCHEN, KITCHEN_TEXT
from toys import random_scores, toy_sources

import wfstasr
from wfstasr.grammar import DICTATION, Grammar, one_of, sequence

SAMPLES, RATE = soundfile.read(KITCHEN, dtype="float32")


def jsgf(rules):
    return f"#JSGF V1.0; grammar test; {rules}"


def test_a_stored_grammar_gives_its_rule_and_tags(cli, tmp_path):
    assert cli("build", "--grammar", "lights", "-o", tmp_path / "graph")[0] == 0
    assert b"/graphs" not in (tmp_path / "graph").read_bytes()
    fields = json.loads(
        cli("decode", KITCHEN, "--graph", tmp_path / "graph", "--format", "json")[1]
    )
    assert (fields["text"], fields["accepted"], fields["rule"]) == (KITCHEN_TEXT, True, "switch")
    assert fields["slots"] == {"on": True, "device": "light", "room": "kitchen"}
    room, word = fields["tags"][-1], fields["words"][-1]
    assert [room[key] for key in ("start", "end", "confidence")] == [
        word[key] for key in ("start", "end", "confidence")
    ]
    (tmp_path / "rooms").write_text("Kittchen\ngarage\n")
    arguments = ["decode", KITCHEN, "--graph", tmp_path / "graph"]
    assert cli(*arguments, "--fill", f"room={tmp_path}/rooms")[1].endswith("in the Kittchen\n")
    assert cli(*arguments, "--disable", "switch")[:2] == (0, "kitchen\n")


@pytest.mark.parametrize("grammar", ["yesno", "digits", "datetime", "spelling"])
def test_other_speech_noise_and_silence_are_rejected(english, grammar):
    recognizer = wfstasr.Recognizer(model=english, grammar=grammar)
    hiss = 0.05 * np.random.default_rng(0).standard_normal(RATE)
    for samples in (SAMPLES, hiss, 0 * hiss, np.sin(np.arange(RATE) / 5), hiss[:500], hiss[:10]):
        result = recognizer.decode(samples, sample_rate=RATE)
        assert (result.accepted, result.text, result.tags, result.parse) == (False, "", [], None)
    rejected = recognizer.decode(KITCHEN)
    recognizer.options = recognizer.options.changed(threshold=0)
    assert recognizer.decode(KITCHEN).text == rejected.guess != ""


def test_one_wrong_word_is_enough(english):
    result = wfstasr.Recognizer(
        model=english, grammar=["turn on the light in the garage"], beam=40, threshold=0
    ).decode(KITCHEN)
    assert (
        result.confidence < 0.5
        and min(result.words, key=lambda word: word.confidence).word == "garage"
    )


def test_rules_switch_and_slots_fill_between_utterances(english):
    recognizer = wfstasr.Recognizer(
        model=english,
        grammar=jsgf("public <r> = turn on the light in the <room> {room}; <room> = <VOID>;"),
    )
    assert not recognizer.decode(KITCHEN).accepted
    recognizer.fill("room", {"kitchen": 7, "hall": "8"})
    assert recognizer.decode(KITCHEN).slots == {"room": 7}
    recognizer.disable("r")
    assert not recognizer.decode(KITCHEN).accepted
    with pytest.raises(wfstasr.InputError, match="no rule rom"):
        recognizer.enable("rom")
    recognizer.enable("r")
    assert recognizer.decode(KITCHEN).text == KITCHEN_TEXT


def test_dictation_and_garbage_inside_a_grammar(english, tmp_path):
    grammar = jsgf("public <r> = turn <state> <DICTATION> {rest}; <state> = <VOID>;")
    wfstasr.build_graph(model=english, grammar=grammar, lm=HOME_LM).save(tmp_path / "graph")
    recognizer = wfstasr.Recognizer(graph=tmp_path / "graph")
    recognizer.fill("state", ["on", "off"])
    assert recognizer.decode(KITCHEN).slots == {"rest": "the light in the kitchen"}
    recognizer.use(grammar=jsgf("public <r> = <GARBAGE> in the (kitchen | hall) {room};"))
    result = recognizer.decode(KITCHEN)
    assert (result.text, result.slots) == ("in the kitchen", {"room": "kitchen"})


@pytest.mark.parametrize("seed", range(4))
def test_contexts_are_right_across_the_joins_of_classes_and_dictation(seed, tmp_path):
    """Each way of writing the same two sentences gives the same path at the same cost."""
    *_, sources = toy_sources(seed, tmp_path, word_count=5)

    def exactly(*sentences):
        return wfstasr.ngram.train(sentences, order=5, smoothing="maximum-likelihood")

    members = one_of("w1 w2", "w3")
    ways = [
        {"lm": exactly("w0 w1 w2 w4", "w0 w3 w4")},
        {"lm": None, "grammar": sequence("w0", members, "w4")},
        {"lm": exactly("w0 $x w4"), "grammar": Grammar.from_rules({"x": members})},
        {"lm": exactly("w1 w2", "w3"), "grammar": sequence("w0", DICTATION, "w4")},
        {
            "lm": exactly("$x"),
            "grammar": Grammar.from_rules({"r": sequence("w0", DICTATION, "w4"), "x": members}),
        },
    ]
    results = [
        wfstasr.Recognizer(**sources | way, threshold=0, garbage_cost=np.inf).decode(
            random_scores(seed, 40), scores=True
        )
        for way in ways
    ]
    for result in results[1:]:
        assert result.cost == pytest.approx(results[0].cost, abs=1e-3)
        assert [(w.word, w.start, w.end) for w in result.words] == [
            (w.word, w.start, w.end) for w in results[0].words
        ]


def test_an_lm_and_a_grammar_that_do_not_meet_are_refused(english):
    with pytest.raises(wfstasr.InputError, match="DICTATION"):
        wfstasr.Recognizer(model=english, lm=HOME_LM, grammar="yesno")


def test_the_tradeoff_counts_errors():
    tradeoff = wfstasr.fit_threshold([0.3, 0.6, 0.8, 0.9], [0.1, 0.2, 0.25, 0.7])
    assert tradeoff.equal_error_rate == 25 and 0.3 < tradeoff.threshold < 0.6
    assert 0.7 < wfstasr.fit_threshold([0.3, 0.8], [0.1, 0.7], false_accepts=0).threshold < 0.8


def test_real_commands_and_the_threshold_command(cli, shared, english, tmp_path):
    pytest.importorskip("matplotlib", reason="the extra [plot] is not installed")
    folder = shared / "data/commands"
    for name, step in (("in-grammar", 3), ("out-of-grammar", 6)):
        rows = [
            line.split() for line in (folder / name / "wav.scp").read_text().splitlines()[::step]
        ]
        (tmp_path / f"{name}.scp").write_text(
            "".join(f"{id} {folder / name / path}\n" for id, path in rows)
        )
    inside, outside = tmp_path / "in-grammar.scp", tmp_path / "out-of-grammar.scp"
    recognizer = wfstasr.Recognizer(model=english, grammar=folder / "commands.gram")
    shares = [
        np.mean([result.accepted for result in recognizer.decode_all(part, jobs=2)])
        for part in (inside, outside)
    ]
    assert shares[0] > 0.9 and shares[1] < 0.08
    options = [
        "--commands",
        inside,
        "--others",
        outside,
        "--plot",
        tmp_path / "det.svg",
        "--jobs",
        2,
    ]
    status, out, _ = cli("grammar", "threshold", "--grammar", folder / "commands.gram", *options)
    assert status == 0 and float(out.split()[3].rstrip("%")) < 8 and (tmp_path / "det.svg").exists()


def test_keywords_are_found_with_their_times_in_long_audio(cli, tmp_path):
    soundfile.write(tmp_path / "long.wav", np.tile(SAMPLES, 20), RATE)
    status, out, _ = cli("spot", tmp_path / "long.wav", "-k", "kitchen", "-k", "open sesame")
    hits = [line.split() for line in out.splitlines()]
    assert status == 0 and [hit[4] for hit in hits] == ["kitchen"] * 20
    np.testing.assert_allclose(
        [float(hit[1]) for hit in hits], 1.53 + np.arange(20) * len(SAMPLES) / RATE, atol=0.06
    )

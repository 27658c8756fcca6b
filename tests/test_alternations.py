"""Scoring what a transcript means: its alternations, and its words without punctuation or case."""

import re

import numpy as np
import pytest
from conftest import KITCHEN

import wfstasr


def random_text(random, depth):
    parts = []
    for _ in range(random.integers(1, 3 + 2 * depth)):
        if depth and random.random() < 0.3:
            branches = [random_text(random, depth - 1) for _ in range(random.integers(1, 3))]
            branches.append(random.choice(["@", random_text(random, 0)]))
            parts.append("{ " + " / ".join(random.permutation(branches)) + " }")
        else:
            parts.append(random.choice(list("abcde")))
    return " ".join(parts)


@pytest.mark.parametrize("depth_heard", [0, 1])
def test_alternations_are_counted_as_sclite_counts_them(peer, tmp_path, depth_heard):
    random = np.random.default_rng(0)
    for name, depth in (("said", 2), ("heard", depth_heard)):
        lines = (f"{random_text(random, depth)} (s-{n:04})\n" for n in range(500))
        (tmp_path / name).write_text("".join(lines))
    report = peer(f"sclite -r {tmp_path}/said trn -h {tmp_path}/heard trn -i rm -o pra stdout")
    theirs = [tuple(map(int, row.split())) for row in re.findall(r"#I\) (.*)", report)]
    utterances = wfstasr.error_report(tmp_path / "said", tmp_path / "heard").utterances
    ours = [tuple(map(each.edits.count, "CSDI")) for each in utterances.values()]
    # Between alignments of equal cost, the rounding of sclite's sums sometimes decides.
    assert (np.array(ours) @ [0, 4, 3, 3]).tolist() == (np.array(theirs) @ [0, 4, 3, 3]).tolist()
    assert sum(a != b for a, b in zip(ours, theirs)) <= 1


@pytest.mark.parametrize(
    ("said", "heard", "words", "errors"),
    [
        ("turn { on / up } the { light / @ }", "turn up the", 3, 0),
        ("{all right/alright}, and/or {breath}", "alright and/or {breath}", 3, 0),
        ("{ a / b { c / d } } e", "b x e", 3, 1),
        ("“Yes,” said I. Plan B. — it's fine!", "yes said i plan b it’s fine", 7, 0),
        ("we're [noise] well", "were noise we'll", 3, 3),
        ("开灯，关门。", "开 灯关们", 4, 1),
        ("İzmir IŞIK Irmak STRASSE", "izmir ışık ırmak straße", 4, 0),
        ("Maße sık", "masse sik", 2, 2),
        ("می\u200cروم؟", "میروم", 1, 0),
    ],
)
def test_only_the_words_count(said, heard, words, errors):
    found = wfstasr.score({"u": said}, {"u": heard})
    assert (found.words, found.errors) == (words, errors)


def test_a_file_may_begin_with_a_comment_or_an_alternation(tmp_path):
    (tmp_path / "said").write_text(";; by hand\n{ yes / yeah } please (a-1)\n")
    report = wfstasr.error_report(tmp_path / "said", {"a-1": "yeah please"})
    assert report.utterances["a-1"].said == ["yeah", "please"] and report.cer == 0


@pytest.mark.parametrize("said", ["{ a / b", "{ a / b } }"])
def test_an_unbalanced_alternation_is_refused(said):
    with pytest.raises(wfstasr.InputError, match=r"'u'.*has no"):
        wfstasr.score({"u": said}, {"u": "a"})


def test_tuning_scores_in_the_same_way(home_graph):
    said = {"kitchen": "Turn { up / on } the light, in the { big / @ } kitchen."}
    tuning = wfstasr.tune(wfstasr.Recognizer(graph=home_graph), KITCHEN, said)
    assert (tuning.start.score.words, tuning.start.score.errors) == (7, 0)

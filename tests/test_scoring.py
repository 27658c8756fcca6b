import json
import re

import numpy as np
import pytest

import wfstasr


def test_counts_agree_with_sclite_on_every_sentence(peer, tmp_path):
    random = np.random.default_rng(0)
    pairs = [
        [" ".join(random.choice(list("abcdE"), random.integers(n, 14))) for n in (1, 0)]
        for _ in range(1500)
    ]
    for side, name in enumerate(("said", "heard")):
        (tmp_path / name).write_text(
            "".join(f"{pair[side]} (s-{n:04})\n" for n, pair in enumerate(pairs))
        )
    report = peer(f"sclite -r {tmp_path}/said trn -h {tmp_path}/heard trn -i rm -o pra stdout")
    theirs = [
        tuple(map(int, counts)) for counts in re.findall(r"#I\) \d+ (\d+) (\d+) (\d+)", report)
    ]
    ours = [wfstasr.score({"u": said}, {"u": heard.lower()}) for said, heard in pairs]
    assert [(s.substitutions, s.deletions, s.insertions) for s in ours] == theirs
    assert wfstasr.score(tmp_path / "said", tmp_path / "heard") == sum(ours, wfstasr.Score())


def test_the_command_ignores_case_and_counts_a_missing_utterance_as_deleted(cli, tmp_path):
    (tmp_path / "said").write_text("\ufeffa THE CAFÉ IS OPEN\r\n\r\nb\tyes\r\nc no more\r\n")
    (tmp_path / "heard").write_text(
        '{"id": "a", "text": "the cafe\\u0301 was open now"}\n{"id": "b", "text": ""}\n'
    )
    status, out, messages = cli("score", tmp_path / "said", tmp_path / "heard", "--format", "json")
    counts = json.loads(out)
    assert status == 0 and "no hypothesis" in messages[0]
    assert [counts[name] for name in ("words", "substitutions", "deletions", "insertions")] == [
        7,
        1,
        3,
        1,
    ]
    assert counts["wer"] == pytest.approx(500 / 7) and counts["accuracy"] == pytest.approx(200 / 7)


@pytest.mark.parametrize(
    ("heard", "complaint"), [("z yes\n", "no reference: z"), ("a yes\na no\n", "heard:2")]
)
def test_hypotheses_that_cannot_be_paired_are_refused(cli, tmp_path, heard, complaint):
    (tmp_path / "said").write_text("a yes\n")
    (tmp_path / "heard").write_text(heard)
    status, _, messages = cli("score", tmp_path / "said", tmp_path / "heard")
    assert status == 2 and complaint in messages[0]

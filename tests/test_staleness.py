"""The cache and --resume notice a change in any file that a build reads."""

import os
import shutil
from pathlib import Path

import pynini
import pytest
from conftest import HOME_LM, KITCHEN, KITCHEN_TEXT, ROOT

import wfstasr
from wfstasr.cli.journal import Journal


def write_g(folder, last_word="kitchen"):
    words = ["<eps>", "turn", "on", "the", "light", "in", last_word]
    g = pynini.Fst()
    g.set_start(g.add_state()).set_final(0)
    for label in range(1, len(words)):
        g.add_arc(0, pynini.Arc(label, label, 2, 0))
    folder.mkdir(exist_ok=True)
    g.write(str(folder / "G.fst"))
    (folder / "words.txt").write_text("".join(f"{word} {n}\n" for n, word in enumerate(words)))
    return folder / "G.fst"


def test_the_cache_knows_the_word_table_beside_a_g_fst(tmp_path):
    def last_word(g):
        return wfstasr.Recognizer(lm=g).decode(KITCHEN).words[-1].word

    assert last_word(write_g(tmp_path / "a")) == "kitchen"
    assert last_word(write_g(tmp_path / "b", "KITCHEN")) == "KITCHEN"
    assert last_word(write_g(tmp_path / "a")) == "kitchen"
    assert last_word(write_g(tmp_path / "a", "Kitchen")) == "Kitchen"


@pytest.fixture
def sources(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Journal, "remove", lambda journal: None)  # as if the run were stopped
    write_g(tmp_path / "lang")
    main = "grammar main;\nimport <rooms.*>;\npublic <go> = turn <how> the light in the <room>;"
    Path("main.gram").write_text(f"#JSGF V1.0;\n{main}\n<how> = on;\n")
    Path("rooms.gram").write_text("#JSGF V1.0;\ngrammar rooms;\npublic <room> = kitchen;\n")
    Path("how.txt").write_text("on\n")
    Path("hot.txt").write_text("light\n")
    shutil.copytree(ROOT / "tests/data/stored/model", "other")


@pytest.mark.parametrize(
    ("options", "changed"),
    [
        (["--lm", "lang/G.fst"], "lang/words.txt"),
        (["--grammar", "main.gram"], "rooms.gram"),
        (["--grammar", "main.gram", "--fill", "how=how.txt"], "how.txt"),
        (["--lm", HOME_LM, "--hotwords", "hot.txt"], "hot.txt"),
        (
            ["--graph", ROOT / "tests/data/stored/static.graph", "--combine", "other"],
            "other/mfcc.conf",
        ),
    ],
)
def test_a_batch_is_resumed_only_with_the_files_that_it_read(cli, sources, options, changed):
    command = ["decode", KITCHEN, *options, "--output-file", "out", "--resume"]
    assert cli(*command)[0] == 0
    os.utime(changed)
    assert cli(*command)[0] == 0
    with Path(changed).open("a") as stream:
        stream.write("\n")
    status, _, messages = cli(*command)
    assert status == 2 and "other options or files" in messages[-1]
    assert "--combine" in options or Path("out").read_text() == f"kitchen {KITCHEN_TEXT}\n"


def test_default_names_the_english_language_model(cli):
    for options in (["--lm", "default"], ["--lm", HOME_LM, "--rescore", "default"]):
        assert cli("decode", KITCHEN, *options)[1] == f"kitchen {KITCHEN_TEXT}\n"

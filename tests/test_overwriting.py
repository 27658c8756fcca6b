"""No output destroys an input, or a file of a kind that it could not be."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import HOME_LM, KITCHEN, KITCHEN_TEXT, ROOT

import wfstasr

GRAMMAR = (
    "#JSGF V1.0;\ngrammar main;\nimport <rooms.*>;\npublic <go> = turn on the light in <room>;"
)


@pytest.fixture
def files(tmp_path, monkeypatch, home_graph):
    monkeypatch.chdir(tmp_path)
    texts = {
        "c.txt": "turn on the light\n",
        "ref.txt": f"a {KITCHEN_TEXT}\n",
        "hot/a.txt": "kitchen\n",
        "audio/a.txt": f"{KITCHEN_TEXT}\n",
        "data/wav.scp": "a audio/a.wav\n",
        "data/text": f"a {KITCHEN_TEXT}\n",
        "lang/words.txt": "<eps> 0\nmine 1\n",
        "main.gram": GRAMMAR,
        "rooms.gram": "#JSGF V1.0;\ngrammar rooms;\npublic <room> = the kitchen;",
    }
    for name, text in texts.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    copies = {"a.wav": KITCHEN, "b.wav": KITCHEN, "audio/a.wav": KITCHEN, "lm": HOME_LM}
    for name, source in (copies | {"g": home_graph, "lex": ROOT / "graphs/home.dict"}).items():
        shutil.copy(source, name)
    Path("link").symlink_to("ref.txt")
    os.link("ref.txt", "twin")
    return lambda: {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "decode --graph g --output-file a.wav b.wav",
        "decode a.wav --graph g --output-file g",
        "decode a.wav --graph g --output-file lm",
        "decode a.wav --graph g --output-file data/text",
        "decode data --graph g --output-file audio/a.txt",
        "decode a.wav --graph g --hotwords c.txt --output-file ./c.txt",
        "decode a.wav --graph g --hotwords hot/a.txt -o hot",
        "decode a.wav --graph g --oracle ref.txt --output-file link",
        "decode a.wav --grammar main.gram --output-file rooms.gram",
        "decode a.wav --grammar main.gram --fill go=c.txt --output-file c.txt",
        "decode a.wav --lm lm --lexicon lex --output-file lex",
        "decode data --graph g -o audio",
        "decode a.wav --graph g --lattices lang",
        "align a.wav --text ref.txt --output-file twin",
        "build --lm lm -o lm",
        "build --lm lm -o a.wav",
        "build --graph g --lm lm -o g",
        "export g -o lang",
        "score ref.txt data --html ref.txt",
        "lm train c.txt -o c.txt",
        "lm train c.txt -o ref.txt",
        "lm prune lm --size 30 -o lm",
        "g2p train lex -o lex",
    ],
)
def test_an_output_that_would_destroy_a_file_is_refused(cli, files, command, monkeypatch):
    monkeypatch.delattr(wfstasr.Recognizer, "decode_all")  # the refusal comes before any work
    before = files()
    status, out, (message,) = cli(*command.split())
    assert (status, out) == (2, "") and "give another" in message
    assert files() == before


def test_python_does_not_replace_a_file_of_another_kind(files):
    before = files()
    with pytest.raises(wfstasr.InputError, match="an ARPA language model, which a graph"):
        wfstasr.Graph.load("g").save("lm")
    with pytest.raises(wfstasr.InputError, match="a text file, which an ARPA"):
        wfstasr.ngram.train("c.txt").write("c.txt")
    assert files() == before


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("decode a.wav --graph g --format srt --output-file out", "out"),
        ("decode data --graph g --hotwords c.txt -o hot", "hot/a.txt"),
        ("decode a.wav --graph g --lattices out", "out/a.lat"),
        ("decode a.wav --graph g --lattices out --lattice-format slf", "out/a.slf"),
        ("build --lm lm -o out", "out"),
        ("export g -o out", "out/words.txt"),
        ("lm train c.txt -o out.gz", "out.gz"),
        ("score ref.txt data --html out", "out"),
        ("grammar draw main.gram -o out.dot", "out.dot"),
    ],
)
def test_a_command_replaces_its_own_output_and_keeps_the_mode(cli, files, command, output):
    assert cli(*command.split())[0] == 0
    Path(output).chmod(0o640)
    before = Path(output).stat()
    assert cli(*command.split())[0] == 0
    after = Path(output).stat()
    assert after.st_mode == before.st_mode and after.st_ino != before.st_ino


def test_output_is_utf8_in_any_locale(files):
    Path("a.wav").rename("küche.wav")
    command = [sys.executable, "-m", "wfstasr", "decode", "küche.wav", "--graph", "g"]
    done = subprocess.run(
        command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "ascii"}
    )
    assert done.stdout.decode() == f"küche {KITCHEN_TEXT}\n"


def test_a_rejected_command_is_reported_with_its_guess(cli):
    status, out, (message,) = cli("decode", KITCHEN, "--grammar", "yesno", "--quiet")
    assert (status, out.strip()) == (0, "kitchen")
    assert "kitchen: rejected; the best guess is '" in message and "confidence 0." in message

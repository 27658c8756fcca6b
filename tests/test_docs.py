"""The examples in the docs and in examples/ run, and print what they show."""

import doctest
import importlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
SOURCES_WITH_EXAMPLES = [
    path.relative_to(ROOT)
    for path in sorted((ROOT / "wfstasr").rglob("*.py"))
    if re.search(r"^ +>>> ", path.read_text("utf-8"), re.M)
]
# Each is a regular expression for all that a program prints.
PRINTED = {
    "tone_family.py": (
        "<AcousticModel notes: .*>\n"
        "decoded: feed dad\n"
        "another tune is accepted: False\n"
        r"streamed: \['feed dad', 'add egg'\]\n"
        "from the saved graph: add egg\n"
    ),
    "train_tiny.py": r"WER [0-4]\.\d\d% .*\nword accuracy .*\nsentences right (18|19|20) of 20\n",
    "transcribe.py": (
        r" 0\.1\d  0\.6\d turn\n.* on\n.* the\n.* light\n.* in\n.* the\n 1\.5\d  2\.0\d kitchen\n"
    ),
}


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    for name in ("examples", "graphs", "lm", "tests/data"):
        shutil.copytree(ROOT / name, tmp_path / name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


def run_console(block):
    for command, expected in re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", block, re.M):
        done = subprocess.run(command, shell=True, capture_output=True, text=True)
        assert done.returncode == 0, f"{command}\n{done.stderr}"
        assert doctest.OutputChecker().check_output(expected, done.stdout, FLAGS), (
            f"{command}\n{done.stdout}"
        )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_and_links(page, checkout):
    text, names = page.read_text(), {}
    for kind, block in re.findall(r"^```(console|pycon)\n(.*?)^```", text, re.M | re.S):
        if kind == "console":
            run_console(block)
        else:
            example = doctest.DocTestParser().get_doctest(block, names, page.name, None, 0)
            assert (
                not doctest.DocTestRunner(optionflags=FLAGS).run(example, clear_globs=False).failed
            )
            names = example.globs
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists(), link


@pytest.mark.parametrize("source", SOURCES_WITH_EXAMPLES, ids=str)
def test_a_modules_docstring_examples(source, checkout):
    name = ".".join(source.with_suffix("").parts).removesuffix(".__init__")
    outcome = doctest.testmod(importlib.import_module(name), optionflags=FLAGS)
    assert outcome.attempted and not outcome.failed


@pytest.mark.parametrize(
    "program", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.name
)
def test_an_example_program(program, checkout):
    done = subprocess.run([sys.executable, program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert re.fullmatch(PRINTED[program.name], done.stdout), done.stdout

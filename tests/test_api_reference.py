"""Every public name has a docstring, and docs/api.md shows the present ones."""

import runpy
import subprocess
import sys

import pytest
from conftest import ROOT


@pytest.fixture(scope="module")
def maker():
    return runpy.run_path(str(ROOT / "docs/make_api.py"))


def test_every_public_name_and_method_has_a_docstring(maker):
    entries = {name: definition for _, name, definition in maker["entries"]()}
    assert {"wfstasr.ngram.train", "Recognizer.decode", "Stream.partial"} <= entries.keys()
    lacking = [name for name, definition in entries.items() if not definition.docstring]
    assert not lacking, " ".join(lacking)


def test_the_reference_is_up_to_date(maker):
    is_current = maker["PAGE"].read_text("utf-8") == maker["page"]()
    assert is_current, "run python docs/make_api.py"


@pytest.mark.parametrize("name", ["cache.entries", "grammar.one_of", "ngram.train"])
def test_a_public_module_can_be_the_first_name_that_a_program_uses(name):
    subprocess.run([sys.executable, "-c", f"import wfstasr; wfstasr.{name}"], check=True)

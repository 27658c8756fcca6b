"""Errors about inputs name a keyword in Python, and a flag on the command line."""

from pathlib import Path

import numpy as np
import pytest

import wfstasr
from wfstasr.errors import InputError, as_command
from wfstasr.formats.files import run_command
from wfstasr.formats.tokens import chosen_language
from wfstasr.formats.transcript_finder import Transcripts
from wfstasr.formats.utterances import ready


@pytest.mark.parametrize(
    ("fail", "keyword", "flag"),
    [
        (lambda: run_command("true |", False, Path()), "allow_commands=True", "--allow-commands"),
        (lambda: chosen_language(["fra", "deu"], None, None), "language=...", "--language"),
        (lambda: Transcripts([]).words(ready("a", np.zeros((1, 1)))), "texts=...", "--text"),
        (
            lambda: wfstasr.plot_spectrogram("a.wav", wfstasr.Result("a"), end=40),
            "end=...",
            "--end",
        ),
    ],
)
def test_a_message_names_only_what_its_reader_can_write(fail, keyword, flag):
    with pytest.raises(InputError) as in_python:
        fail()
    with as_command(), pytest.raises(InputError) as in_command:
        fail()
    assert keyword in str(in_python.value) and flag not in str(in_python.value)
    assert flag in str(in_command.value) and keyword not in str(in_command.value)

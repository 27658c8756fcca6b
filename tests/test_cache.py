import os
import subprocess
import sys

import pytest
from conftest import HOME_LM, KITCHEN, KITCHEN_TEXT, ROOT

import wfstasr
from wfstasr.formats import cache

LEXICON = ROOT / "graphs/home.dict"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("WFSTASR_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def heard(lm, english):
    return wfstasr.Recognizer(model=english, lexicon=LEXICON, lm=lm).decode(KITCHEN).text


def test_parts_are_found_by_content_not_by_name_or_time(english, tmp_path, monkeypatch):
    lm = tmp_path / "lm.arpa"
    lm.write_text(HOME_LM.read_text().replace("kitchen", "KITCHEN"))
    status = lm.stat()
    assert heard(lm, english).endswith("KITCHEN")
    lm.write_text(HOME_LM.read_text())
    os.utime(lm, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert heard(lm, english) == KITCHEN_TEXT
    monkeypatch.delattr(wfstasr.NgramModel, "read")
    assert heard(HOME_LM, english) == KITCHEN_TEXT


def test_a_damaged_part_is_made_again(english, folder):
    heard(HOME_LM, english)
    for entry in cache.entries():
        entry.path.unlink()
        entry.path.write_bytes(b"WFSTASR\0cached" + bytes(100))
    assert heard(HOME_LM, english) == KITCHEN_TEXT
    assert all(entry.size > 200 for entry in cache.entries())


def test_a_cache_that_cannot_be_written_is_only_a_warning(english, folder, caplog):
    folder.write_text("a file where the folder should be")
    assert heard(HOME_LM, english) == KITCHEN_TEXT and "WFSTASR_CACHE" in caplog.text


def test_listing_clearing_and_the_bound_touch_only_our_files(cli, english, folder, monkeypatch):
    heard(HOME_LM, english)
    (folder / "notes.wfstasr").write_text("the user's")
    assert "home.arpa" in cli("cache", "list")[1] and len(cache.entries()) == 2
    monkeypatch.setattr(cache, "MAX_BYTES", 1)
    wfstasr.build_graph(model=english, lexicon=LEXICON, lm=ROOT / "lm/cooking.arpa", missing="skip")
    assert [entry.source for entry in cache.entries()] == ["cooking.arpa"]
    assert cli("cache", "clear")[0] == 0
    assert [path.name for path in folder.iterdir()] == ["notes.wfstasr"]


def test_processes_that_start_together_share_one_cache():
    command = [sys.executable, "-m", "wfstasr", "decode", KITCHEN, "--lm", HOME_LM]
    running = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    assert [process.communicate()[0] for process in running] == [f"kitchen {KITCHEN_TEXT}\n"] * 3
    assert sorted(entry.kind for entry in cache.entries()) == ["g", "lexicon"]

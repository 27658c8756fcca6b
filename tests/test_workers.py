"""Batches on other processes, and batches that are stopped and resumed."""

import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import pytest
import soundfile
from conftest import HOME_LM, KITCHEN, KITCHEN_TEXT, extra

import wfstasr
from wfstasr.decoding.session import Session


@pytest.fixture
def data(tmp_path, monkeypatch):
    """Segments of a recording by three speakers, with a bad one among them, in a relative folder."""
    monkeypatch.chdir(tmp_path)
    folder, ids = tmp_path / "data", [f"u{n:03}" for n in range(240)]
    folder.mkdir()
    shutil.copy(KITCHEN, tmp_path)
    (folder / "wav.scp").write_text("r kitchen.wav\n")
    end = soundfile.info(KITCHEN).duration
    lines = (f"{id} {'lost' if n == 7 else 'r'} 0 {end - n / 1000}\n" for n, id in enumerate(ids))
    (folder / "segments").write_text("".join(lines))
    (folder / "utt2spk").write_text("".join(f"{id} s{n // 5}\n" for n, id in enumerate(ids)))
    (folder / "text").write_text("".join(f"{id} {KITCHEN_TEXT}\n" for id in ids))
    return "data"


def shown(results):
    return [(r.id, bool(r.error), r.words, r.nbest, r.phones) for r in results]


def test_any_executor_gives_what_one_thread_does(data, tmp_path):
    lines = (tmp_path / "data/segments").read_text().splitlines(keepends=True)
    (tmp_path / "data/segments").write_text("".join(lines[:20]))
    asr, aligner = wfstasr.Recognizer(lm=HOME_LM, nbest=2, rescore=HOME_LM), wfstasr.Aligner()
    options = {"per_speaker": True, "hotwords": ["kitchen"]}
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn"), os.chdir, ("/",)) as pool:
        decoded = shown(asr.decode_all(data, executor=pool, **options))
        aligned = shown(aligner.align_all(data, executor=pool))
    assert decoded == shown(asr.decode_all(data, **options)) and len(decoded) == 20
    assert aligned == shown(aligner.align_all(data))
    done = [id for id, *_ in decoded[:8]]
    assert shown(asr.decode_all(data, done=done, jobs=2, **options)) == decoded[8:]
    with pytest.raises(wfstasr.InputError, match="cannot resume: utterance 1 was u007"):
        asr.decode_all(data, done=done[::-1])


def start(*arguments):
    command = [sys.executable, "-m", "wfstasr", *map(str, arguments)]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True)


def wait_for_results(journal, count, process):
    while not journal.exists() or journal.read_text().count("\n") <= count:
        assert process.poll() is None, process.communicate()
        time.sleep(0.005)


def test_dask_outlives_a_killed_worker(data, home_graph, cli, tmp_path):
    distributed, arguments = (
        extra("distributed"),
        ["decode", data, "--graph", home_graph, "--format", "ctm"],
    )
    expected = cli(*arguments)[1]
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, silence_logs=50
    ) as cluster:
        process = start(
            *arguments, "--scheduler", cluster.scheduler_address, "--output-file", "out"
        )
        wait_for_results(tmp_path / ".out.journal", 10, process)
        os.kill(cluster.workers[0].pid, signal.SIGKILL)
        assert not (tmp_path / "out").exists()
        errors = process.communicate()[1]
    assert (tmp_path / "out").read_text() == expected
    assert process.returncode == 2 and errors.count("wfstasr: error") == 1


@pytest.mark.parametrize(
    "output", [["--output-file", "out"], ["-o", "out"]], ids=["file", "folder"]
)
def test_a_killed_batch_resumes_without_repeats_or_losses(
    data, home_graph, cli, tmp_path, output, monkeypatch
):
    arguments = ["decode", data, "--graph", home_graph, "--format", "json"]
    expected, journal = cli(*arguments)[1], tmp_path / ".out.journal"
    process = start(*arguments, *output)
    wait_for_results(journal, 30, process)
    process.kill()
    process.communicate()
    done = journal.read_text().count("\n") - 1
    journal.write_text(journal.read_text() + '["cut sho')
    status, _, (message,) = cli(*arguments, *output, "--resume", "--beam", 5)
    assert status == 2 and "other options" in message
    calls, decode = [], Session.decode_recording
    monkeypatch.setattr(
        "wfstasr.decoding.session.Session.decode_recording",
        lambda *a: calls.append(1) or decode(*a),
    )
    status, _, (message,) = cli(*arguments, *output, "--resume", "--jobs", 2)
    files = sorted(tmp_path.glob("out/*.json")) or [tmp_path / "out"]
    assert "".join(path.read_text() for path in files) == expected
    assert (status, len(calls), journal.exists()) == (2, 240 - done, False) and "u007" in message


def test_a_batch_is_not_resumed_with_a_changed_source(data, cli, tmp_path):
    lm = shutil.copy(HOME_LM, tmp_path / "lm.arpa")
    arguments = ["decode", data, "--lm", lm, "--output-file", "out"]
    process = start(*arguments)
    wait_for_results(tmp_path / ".out.journal", 3, process)
    process.kill()
    process.communicate()
    lm.write_text(HOME_LM.read_text().replace("kitchen", "garden"))
    status, _, (message,) = cli(*arguments, "--resume")
    assert status == 2 and "other options" in message and not (tmp_path / "out").exists()


def test_a_batch_overwrites_neither_transcripts_nor_results_with_nothing(home_graph, cli, tmp_path):
    shutil.copy(KITCHEN, tmp_path)
    (tmp_path / "kitchen.txt").write_text("mine")
    for arguments in (
        [tmp_path, "-o", tmp_path],
        ["lost", "--output-file", tmp_path / "kitchen.txt"],
    ):
        assert cli("decode", *arguments, "--graph", home_graph)[0] == 2
        assert (tmp_path / "kitchen.txt").read_text() == "mine"

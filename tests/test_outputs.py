"""Subtitles, TextGrids, error reports and pictures."""

import importlib.util
import json
import re
import shutil

import pytest
from conftest import HOME_LM, KITCHEN, KITCHEN_TEXT, need

import wfstasr
from wfstasr.results.writers import as_srt, as_textgrid, as_vtt


def spoken(*words):
    return wfstasr.Result(
        "a", [wfstasr.Word(*word, 0, None, "") for word in words], duration=words[-1][2] + 1
    )


def test_cues_break_at_pauses_and_stay_short():
    result = spoken(
        ("one", 0.5, 1),
        ("two", 3661, 3661.25),
        *(("longish", 3662 + n / 4, 3662.25 + n / 4) for n in range(40)),
    )
    cues = as_srt(result).strip().split("\n\n")
    assert cues[0] == "1\n00:00:00,500 --> 00:00:01,500\none"
    assert cues[1].startswith("2\n01:01:01,000 --> ")
    assert all(len(cue.split("\n")) <= 4 and max(map(len, cue.split("\n"))) <= 42 for cue in cues)
    assert "".join(cues).count("longish") == 40


def test_words_stay_text():
    result = spoken(('<b>"R&D"', 0, 1), ("-->", 1, 2), ("{\\an8}", 2, 3))
    assert '&lt;b&gt;"R&amp;D" --&gt;' in as_vtt(result)
    assert not re.search(r"<b|\{\\", as_srt(result)) and as_srt(result).count("-->") == 1
    assert 'text = "<b>""R&D"""' in as_textgrid(result)
    page = wfstasr.error_report({"<i>": "<script> a"}, {"<i>": "<img> a"})._repr_html_()
    assert not re.search("<(script|img|i)>", page) and "&lt;script&gt;" in page


def test_a_textgrids_tiers_cover_the_recording(cli):
    tiers = cli("align", KITCHEN, "--words", KITCHEN_TEXT, "--format", "TextGrid")[1].split(
        "IntervalTier"
    )[1:]
    for tier in tiers:
        starts, ends = (
            list(map(float, re.findall(rf"{name} = (\S+)", tier))) for name in ("xmin", "xmax")
        )
        assert [*starts[1:], ends[0]] == [0, *ends[1:]] and f"size = {len(starts) - 1}\n" in tier
    assert len(tiers) == 3 and " ".join(re.findall('text = "(.+)"', tiers[0])) == KITCHEN_TEXT


def test_documents_go_to_a_folder_that_ids_cannot_leave(cli, home_graph, tmp_path):
    (tmp_path / "wav.scp").write_text(f"../a {KITCHEN}\nb {KITCHEN}\n")
    command = "decode", tmp_path, "--graph", home_graph, "--format", "srt"
    status, _, errors = cli(*command)
    assert status == 2 and "-o FOLDER" in errors[-1]
    assert cli(*command, "-o", tmp_path / "out")[0] == 0
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["..%2Fa.srt", "b.srt"]


def test_an_error_report(cli, tmp_path):
    (tmp_path / "text").write_text("x1 a cat sat\nx2 a cat\ny-1 go on\n")
    (tmp_path / "utt2spk").write_text("x1 ann\nx2 ann\ny-1 y-1\n")
    (tmp_path / "heard").write_text("x1 a hat sat\nx2 hat\ny-1 go on\n")
    report = json.loads(
        cli(
            "score",
            tmp_path,
            tmp_path / "heard",
            "--details",
            "--format",
            "json",
            "--html",
            tmp_path / "r.html",
        )[1]
    )
    assert {name: score["wer"] for name, score in report["speakers"].items()} == {"ann": 60, "y": 0}
    assert report["confusions"] == [["cat", "hat", 2], ["a", "", 1]]
    assert report["cer"] == pytest.approx(100 * 4 / 19)
    assert report["interval"][0] < report["wer"] < report["interval"][1]
    assert "<del>cat</del><ins>hat</ins>" in (tmp_path / "r.html").read_text()


def test_a_spectrogram_has_its_words_and_phones():
    need(importlib.util.find_spec("matplotlib"), "the extra 'plot' is not installed")
    picture = wfstasr.plot_spectrogram(
        KITCHEN, wfstasr.Recognizer(lm=HOME_LM).decode(KITCHEN), start=1.45
    )
    phones, words = ([text.get_text() for text in axes.texts] for axes in picture.figure.axes[1:])
    assert (
        words == ["the", "kitchen"]
        and "CH" in phones
        and picture._repr_png_().startswith(b"\x89PNG")
    )


@pytest.mark.parametrize(
    ("what", "label"),
    [("H", r"\.0:"), ("C", "ε:"), ("L", "T_B:"), ("G", "turn/"), (KITCHEN, "kitchen [01]")],
)
def test_drawings(cli, tmp_path, what, label):
    assert re.search(label, cli("draw", what, "--lm", HOME_LM, "--arcs", 200)[1])
    need(shutil.which("dot"), "Graphviz is not installed")
    cli("draw", what, "--lm", HOME_LM, "--arcs", 10, "-o", tmp_path / "a.svg")
    assert "<svg" in (tmp_path / "a.svg").read_text()

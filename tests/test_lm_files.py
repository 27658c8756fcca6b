"""Language models as other toolkits write them, and the English one by name."""

import math
import shutil
import struct
import subprocess

import numpy as np
import pynini
import pytest
from conftest import HOME_LM, KITCHEN, KITCHEN_TEXT, need

import wfstasr
from wfstasr import ngram
from wfstasr.acoustic.english import english_folder
from wfstasr.formats.openfst import encode_fst
from wfstasr.language.ngram.loading import read_lm
from wfstasr.language.ngram.transducer import UNIGRAM_STATE


def best_log10(g, sentence):
    """The log10 probability of a sentence's best path, by OpenFst."""
    said = pynini.Fst()
    said.set_start(said.add_state())
    for state, word in enumerate(sentence.split()):
        label = g.output_symbols.index(word)
        said.add_arc(state, pynini.Arc(label, label, 0, said.add_state()))
    said.set_final(said.num_states() - 1)
    fst = g.to_pynini().project("output").set_input_symbols(None).set_output_symbols(None)
    paths = pynini.compose(said, fst.arcsort())
    return -float(pynini.shortestdistance(paths, reverse=True)[paths.start()]) / math.log(10)


def arpa_with_backoff(weight, rare):
    """Every word but `rare` is listed after `a`."""
    return (
        "\\data\\\nngram 1=5\nngram 2=3\n\\1-grams:\n"
        f"-0.5 </s>\n-99 <s>\n-0.5 a {weight}\n-0.5 b\n{rare} rare\n"
        "\\2-grams:\n-0.3 a b\n-0.9 a a\n-0.6 a </s>\n\\end\\\n"
    )


@pytest.mark.parametrize(("weight", "rare"), [(99.999, -99), (0.5, -99), (5, -7)])
def test_a_backoff_weight_goes_only_to_unlisted_words(tmp_path, weight, rare):
    (tmp_path / "lm").write_text(arpa_with_backoff(weight, rare))
    g = read_lm(tmp_path / "lm")
    assert best_log10(g, "a a b a") == pytest.approx(-0.5 - 0.9 - 0.3 - 0.5 - 0.6, abs=1e-4)
    if rare > -99:
        assert best_log10(g, "a rare") == pytest.approx(-0.5 + weight + rare - 0.5, abs=1e-4)


def test_the_english_phone_model_gives_no_reward_for_backing_off():
    path = english_folder() / "en-us-phone.lm.bin"
    assert best_log10(read_lm(path), "D IH D IY") < -3


@pytest.mark.parametrize("options", ["", "--disambig-symbol=#0"])
@pytest.mark.parametrize(
    "then", ["cat", "fstproject", "fstminimizeencoded", "fstreverse|fstreverse"]
)
def test_kaldis_g_means_what_its_arpa_file_does(peer, tmp_path, options, then):
    (tmp_path / "unused").write_text(
        arpa_with_backoff(99.999, -99).replace(" ", "\t").replace("ngram\t", "ngram ")
    )
    for lm, sentence in ((HOME_LM, "turn the kitchen on light"), (tmp_path / "unused", "a a b a")):
        peer(
            f"cd {tmp_path}; arpa2fst {options} --write-symbol-table=words.txt {lm} - | {then} > G.fst"
        )
        expected = best_log10(read_lm(lm), sentence)
        assert best_log10(read_lm(tmp_path / "G.fst"), sentence) == pytest.approx(
            expected, abs=0.01
        )


def test_a_g_with_sentence_marks_and_any_order_of_states_takes_added_words(tmp_path):
    words = ["<eps>", "<s>", "</s>", "#0", "turn", "on", "the", "light", "in"]
    fst = pynini.Fst()
    end, first, begun, unigram = (fst.add_state() for _ in range(4))
    arcs = [(first, 1, 0, begun), (begun, 3, 1, unigram), (unigram, 2, 3, end)]
    arcs += [(unigram, label, 2, unigram) for label in range(4, len(words))]
    for source, label, cost, target in arcs:
        fst.add_arc(source, pynini.Arc(label, label, cost, target))
    fst.set_start(first).set_final(end, 0.5).write(str(tmp_path / "G.fst"))
    (tmp_path / "words.txt").write_text("".join(f"{w} {n}\n" for n, w in enumerate(words)))
    g = read_lm(tmp_path / "G.fst")
    assert best_log10(g, "turn on") == pytest.approx(-8.5 / math.log(10))
    assert np.diff(g.first)[UNIGRAM_STATE] == 5
    assert b"".join(encode_fst(read_lm(g))) == b"".join(encode_fst(g))
    asr = wfstasr.Recognizer(lm=tmp_path / "G.fst")
    asr.add_words(["kitchen"])
    assert asr.decode(KITCHEN).text == KITCHEN_TEXT


@pytest.mark.parametrize("header", ["iARPA", "qARPA 2 256 256", "blmt 2 5 3"])
def test_irstlms_own_formats_are_refused_with_the_converters_name(tmp_path, header):
    (tmp_path / "lm").write_text(f"{header}\n\n{arpa_with_backoff(0, -2)}")
    with pytest.raises(wfstasr.InputError, match=rf"lm:1: .*{header.split()[0]}.*compile-lm"):
        ngram.read(tmp_path / "lm")


def dmp_of(model, byte_order):
    def integers(*values):
        return struct.pack(f"{byte_order}{len(values)}i", *values)

    def table(values, kind):
        return integers(len(values)) + np.asarray(values, byte_order + kind).tobytes()

    def rows(layout, *columns):
        return b"".join(struct.pack(byte_order + layout, *row) for row in zip(*columns))

    def text(value):
        return table(list(value.encode() + b"\0"), "u1")

    def first(level):
        histories = model.levels[level].keys // size if level < model.order else []
        return np.searchsorted(histories, np.arange(counts[level - 1] + 1))

    size = len(model.words)
    counts = [len(level.keys) for level in model.levels] + [0, 0]
    data = text("Darpa Trigram LM") + text("lm.arpa") + integers(-1, 0) + text("notes")
    data += integers(0, *counts[:3])
    values = (np.append(column, 0) for column in model.levels[0][1:])
    data += rows("iffi", range(size + 1), *values, first(1))
    tables = b""
    if model.order > 1:
        place, bases = np.arange(counts[1] + 1), first(2)[::512]
        last_words = np.append(model.levels[1].keys % size, 0)
        data += rows("4H", last_words, place, place, first(2) - bases[place // 512])
        tables = table(model.levels[1].log_probability, "f4")
    if model.order > 2:
        data += rows("2H", model.levels[2].keys % size, range(counts[2]))
        tables += table(model.levels[1].backoff, "f4")
        tables += table(model.levels[2].log_probability, "f4") + table(bases, "i4")
    return data + tables + text("\0".join(model.words))


SENTENCES = [
    " ".join(f"w{n}" for n in row) for row in np.random.default_rng(0).integers(40, size=(300, 6))
]


@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("order", [1, 2, 3])
def test_a_sphinx_dmp_is_read(tmp_path, order, byte_order):
    model = ngram.train(SENTENCES[:200], order=order)
    data = dmp_of(model, byte_order)
    (tmp_path / "lm.DMP").write_bytes(data)
    expected = ngram.sentence_scores(model, SENTENCES)
    assert ngram.sentence_scores(tmp_path / "lm.DMP", SENTENCES) == expected
    for size in range(30, len(data), len(data) // 20):
        (tmp_path / "cut.DMP").write_bytes(data[:size])
        with pytest.raises(wfstasr.InputError, match=r"cut\.DMP.*cut short"):
            ngram.read(tmp_path / "cut.DMP")


def test_sphinx_reads_the_same_model_from_a_dmp(tmp_path):
    need(shutil.which("sphinx_lm_convert"), "sphinxbase-utils is not installed")
    (tmp_path / "lm.DMP").write_bytes(dmp_of(ngram.train(SENTENCES[:200]), "<"))
    command = "sphinx_lm_convert -i lm.DMP -o lm.arpa -ofmt arpa"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    ours, theirs = (ngram.sentence_scores(tmp_path / n, SENTENCES) for n in ("lm.DMP", "lm.arpa"))
    assert dict(ours) == pytest.approx(dict(theirs), abs=0.01)


def test_a_model_that_the_held_out_text_has_no_use_for_keeps_some_weight():
    models = [ngram.train([text] * 50) for text in ("a b c", "x y z", "p q r")]
    held_out = ["a b c"] * 3 + ["x y z"]
    assert ngram.fit_weights(models[::2], held_out[:3]) == pytest.approx([0.9, 0.1])
    assert ngram.fit_weights(models, held_out) == pytest.approx([0.675, 0.225, 0.1], abs=0.02)
    free = ngram.fit_weights(models, held_out, min_weight=0)
    assert free == pytest.approx([0.75, 0.25, 0], abs=0.02)


def test_default_names_the_english_model_unless_a_file_has_that_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert len(ngram.read("default").words) > 70_000
    shutil.copy(HOME_LM, "default")
    assert ngram.read("default").words == ngram.read(HOME_LM).words

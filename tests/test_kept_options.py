"""Options that meet other options, or that travel to workers, must still take effect."""

import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile
from conftest import ROOT
from spelling import LETTERS, said

import wfstasr

MODEL = wfstasr.ctc_model(LETTERS)
STORED = ROOT / "tests/data/stored"


def any_of(*texts):
    """Scores that fit several texts of one length equally well."""
    return np.logaddexp.reduce([said(text) for text in texts]) - np.log(len(texts))


def lm_of(*sentences, order=2):
    return wfstasr.ngram.train(sentences, order=order, raw=True)


class Workers(ThreadPoolExecutor):
    """Threads that, like processes, get nothing but what is pickled for them."""

    def submit(self, function, *arguments):
        function, arguments = pickle.loads(pickle.dumps((function, arguments)))
        return super().submit(function, *arguments)


# The likeliest sentence is "a x", but "y" is the likelier second word.
CHANCES = {"a x": 0.4, "b y": 0.3, "c y": 0.3}


@pytest.mark.parametrize("source", ["lm", "second lm", "function"])
def test_minimum_risk_takes_the_likeliest_word_in_each_place(source):
    sharp = lm_of(*(text for text, chance in CHANCES.items() for _ in range(round(chance * 200))))
    flat = lm_of("a b c x y", order=1)
    models = {
        "lm": {"lm": sharp},
        "second lm": {"lm": flat, "rescore": sharp},
        "function": {"lm": flat, "rescore": lambda text: -math.log(CHANCES.get(text, 1e-9))},
    }[source]
    heard = [
        wfstasr.Recognizer(model=MODEL, lm_weight=1, minimum_risk=by_risk, **models)
        .decode(any_of("a x", "b y", "c x", "a y", "b x", "c y"), scores=True)
        .text
        for by_risk in (False, True)
    ]
    assert heard == ["a x", "a y"]


def test_a_second_lm_knows_a_word_that_was_spelled_out():
    first, second = lm_of("the dog"), lm_of(*["the cat"] * 9, "the dog")
    rescored = wfstasr.Recognizer(model=MODEL, lm=first, rescore=second, nbest=1)
    direct = wfstasr.Recognizer(model=MODEL, lm=second)
    ours, truth = (asr.decode(said("the cat"), scores=True) for asr in (rescored, direct))
    assert ours.text == truth.text == "the cat"
    assert ours.graph_cost == pytest.approx(truth.graph_cost, abs=1e-3)


@pytest.fixture(scope="module")
def odd_g2p(english, tmp_path_factory):
    """A G2P by which "zqx" sounds like "kitchen", as no default one would have it."""
    path = tmp_path_factory.mktemp("g2p") / "odd.dict"
    sounds = {"z": "K IH", "q": "CH", "x": "AH N"}
    words = ["z", "q", "x", "zq", "qx", "xz", "qz", "xq", "zx", "zzq", "qxx"]
    path.write_text("".join(f"{word} {' '.join(map(sounds.get, word))}\n" for word in words))
    return wfstasr.G2P.train(path)


def test_g2p_reaches_workers(home_graph, odd_g2p):
    asr, kitchen = wfstasr.Recognizer(graph=home_graph, g2p=odd_g2p), ROOT / "examples/kitchen.wav"
    with Workers(1) as workers:
        (result,) = asr.decode_all(kitchen, hotwords={"zqx": 4}, executor=workers)
    assert (result.words[-1].word, result.words[-1].pronunciation) == ("zqx", "K IH CH AH N")


def test_g2p_outlasts_a_fill_of_a_saved_graph(odd_g2p, cli, tmp_path):
    rules = "#JSGF V1.0; grammar g; public <a> = turn on the light in the <room>; <room> = hall;"
    wfstasr.build_graph(grammar=rules).save(tmp_path / "graph")
    asr = wfstasr.Recognizer(graph=tmp_path / "graph", g2p=odd_g2p, fill={"room": ["zqx"]})
    assert asr.graph.guessed.pronunciation(0) == "K IH CH AH N"
    asr.fill("room", ["xqz"])
    assert asr.graph.guessed.pronunciation(0) == "AH N CH K IH"
    odd_g2p.save(tmp_path / "g2p")
    (tmp_path / "rooms").write_text("zqx\n")
    options = "--g2p", tmp_path / "g2p", "--fill", f"room={tmp_path / 'rooms'}"
    out = cli("decode", ROOT / "examples/kitchen.wav", "--graph", tmp_path / "graph", *options)[1]
    assert out == "kitchen turn on the light in the zqx\n"


def test_g_is_drawn_with_its_slots_filled_or_switched_off(cli, tmp_path):
    lm_of("call $contact", "play $song").write(tmp_path / "lm.arpa")
    (tmp_path / "contacts").write_text("alice\n")
    (tmp_path / "songs").write_text("yesterday\n")
    fills = "--fill", f"contact={tmp_path / 'contacts'}", "--fill", f"song={tmp_path / 'songs'}"
    status, out, _ = cli("draw", "G", "--lm", tmp_path / "lm.arpa", *fills)
    assert status == 0 and "alice" in out and "yesterday" in out
    status, out, _ = cli("draw", "G", "--lm", tmp_path / "lm.arpa", *fills, "--disable", "song")
    assert status == 0 and "alice" in out and "yesterday" not in out


@pytest.mark.parametrize("task", ["decode", "align"])
def test_workers_read_each_of_a_speakers_many_utterances_a_few_times(tmp_path, monkeypatch, task):
    ids = [f"u{n:03}" for n in range(200)]
    for name, value in {"wav.scp": STORED / "said.wav", "utt2spk": "s", "text": "sume ame"}.items():
        (tmp_path / name).write_text("".join(f"{id} {value}\n" for id in ids))
    reads, open_audio = [], soundfile.SoundFile.__init__

    def counted(self, *arguments, **keywords):
        reads.append(1)
        open_audio(self, *arguments, **keywords)

    model = wfstasr.load_model(STORED / "model")
    asr = wfstasr.Recognizer(model=model, lm=lm_of("sume ame"), confidence=False)
    run = asr.decode_all if task == "decode" else wfstasr.Aligner(model=model).align_all
    monkeypatch.setattr(soundfile.SoundFile, "__init__", counted)
    asr.decode(STORED / "said.wav")
    opens_a_read = len(reads)
    reads.clear()
    with Workers(2) as workers:
        results = list(run(tmp_path, per_speaker=True, executor=workers, jobs=2))
    assert [(result.id, result.text) for result in results] == [(id, "sume ame") for id in ids]
    # They are read for the speaker's mean, for the speaker's map, and for their own results.
    assert len(ids) <= len(reads) / opens_a_read <= 3 * len(ids)

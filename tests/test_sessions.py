"""A G for one call or stream, changes while others decode, and memory that comes back."""

import gc
import os
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile
from conftest import HOME_LM, KITCHEN, KITCHEN_TEXT
from spelling import LETTERS, said

import wfstasr
from wfstasr.acoustic.frames import FrameReader, utterance_of
from wfstasr.decoding import library, pool
from wfstasr.graph.build import Builder
from wfstasr.lexicon.load import load_lexicon
from wfstasr.search.decoder import Decoder

MODEL = wfstasr.ctc_model(LETTERS)
PAUSE = said("", gap=60)  # 1.2 s


def either(first, second):
    """Scores that fit two texts of one length equally well, so that G decides."""
    return np.logaddexp(said(first), said(second)) - np.log(2)


CAT_OR_DOG = either("cat", "dog")
UTTERANCE = np.concatenate([CAT_OR_DOG, PAUSE])


def texts(results):
    return [result.text for result in results]


def lm_of(*sentences):
    return wfstasr.ngram.train(sentences, order=2, raw=True)


@pytest.fixture
def asr():
    return wfstasr.Recognizer(model=MODEL, grammar=["cat"], threshold=0)


@pytest.fixture
def builds(monkeypatch):
    """The source of every graph that is built."""
    sources, build = [], Builder.graph

    def noted(self, source, *rest):
        sources.append(source)
        return build(self, source, *rest)

    monkeypatch.setattr(Builder, "graph", noted)
    return sources


def test_a_calls_own_g_changes_nothing_else(asr, tmp_path):
    assert asr.decode(CAT_OR_DOG, scores=True, grammar=["dog"]).text == "dog"
    assert asr.decode(CAT_OR_DOG, scores=True, lm=lm_of("dog")).text == "dog"
    np.save(tmp_path / "x.npy", CAT_OR_DOG)
    assert texts(asr.decode_all(tmp_path / "x.npy", scores=True, grammar=["dog"])) == ["dog"]
    with pytest.raises(wfstasr.InputError):
        asr.decode(CAT_OR_DOG, scores=True, grammar="#JSGF V1.0; grammar g; public <a> = <b>;")
    assert asr.decode(CAT_OR_DOG, scores=True).text == "cat" and asr.names == ["default"]


@pytest.mark.parametrize("kind", ["list", "text", "object", "model"])
def test_a_calls_own_g_is_built_once(asr, builds, kind):
    source = {
        "list": {"grammar": ["dog"]},
        "text": {"grammar": "#JSGF V1.0; grammar g; public <a> = dog;"},
        "object": {"grammar": wfstasr.Grammar.of(["dog"])},
        "model": {"lm": lm_of("dog")},
    }[kind]
    assert [asr.decode(CAT_OR_DOG, scores=True, **source).text for _ in range(3)] == ["dog"] * 3
    assert len(builds) == 1


def test_a_mapping_of_phrases_means_the_same_for_one_call(asr):
    phrases = {"dog": "hound"}
    own = asr.decode(CAT_OR_DOG, scores=True, grammar=phrases)
    asr.use(grammar=phrases)
    assert own == asr.decode(CAT_OR_DOG, scores=True)


def test_only_the_last_graphs_of_single_calls_are_kept(builds, monkeypatch):
    monkeypatch.setattr(library, "MOST_PASSING_GRAPHS", 2)
    asr = wfstasr.Recognizer(model=MODEL)
    for word in ["a", "b", "a", "c", "a", "b"]:
        asr.decode(said(word), scores=True, grammar=[word])
    assert [source.grammar for source in builds[1:]] == [("a",), ("b",), ("c",), ("b",)]


@pytest.mark.parametrize("edited", ["grammar", "import", "lm", "cached lm"])
def test_an_edited_file_is_noticed_whatever_its_time_and_size(asr, builds, tmp_path, edited):
    file, main = tmp_path / "pets.gram", tmp_path / "main.gram"
    file.write_text("#JSGF V1.0; grammar pets; public <pet> = dog;")
    main.write_text("#JSGF V1.0; grammar main; import <pets.pet>; public <a> = <pet>;")
    source = {"grammar": main if edited == "import" else file}
    if edited.endswith("lm"):
        file = tmp_path / "pets.arpa"
        lm_of("dog").write(file)
        source = {"lm": file}
    if edited == "cached lm":
        wfstasr.build_graph(model=MODEL, lm=file)
        builds.clear()
    assert [asr.decode(CAT_OR_DOG, scores=True, **source).text for _ in range(2)] == ["dog"] * 2
    before = file.stat()
    file.write_text(file.read_text().replace("dog", "cat"))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert asr.decode(CAT_OR_DOG, scores=True, **source).text == "cat"
    assert len(builds) == 2


def test_use_leaves_a_stream_with_its_own_g_alone(asr):
    own, following = asr.stream(scores=True, grammar=["cat"]), asr.stream(scores=True)
    assert texts(own.feed(UTTERANCE) + following.feed(UTTERANCE)) == ["cat", "cat"]
    asr.use(grammar=["dog"])
    assert texts(own.feed(UTTERANCE) + following.feed(UTTERANCE)) == ["cat", "dog"]


def test_a_dialogue_changes_its_streams_g_after_each_answer(asr):
    stream = asr.stream(scores=True)
    assert texts(stream.feed(UTTERANCE)) == ["cat"]
    stream.use(grammar=["dog"])  # the rest of the pause has already been searched
    (second,) = stream.feed(UTTERANCE)
    assert second.text == "dog"
    assert second.words[0].start == second.start == pytest.approx(0.02 * len(UTTERANCE))
    with pytest.raises(wfstasr.InputError):
        stream.use(grammar="#JSGF V1.0; grammar g; public <a> = <b>;")
    assert texts(stream.feed(UTTERANCE)) == ["dog"]
    assert asr.decode(CAT_OR_DOG, scores=True).text == "cat"
    stream.use()
    assert texts(stream.feed(UTTERANCE)) == ["cat"]


def test_an_utterance_in_progress_keeps_its_g(asr):
    stream = asr.stream(scores=True)
    stream.feed(UTTERANCE[:4])
    stream.use(grammar=["dog"])
    assert texts(stream.feed(UTTERANCE[4:]) + stream.feed(UTTERANCE)) == ["cat", "dog"]


@pytest.mark.parametrize("seconds", [0.6, 1.4])
def test_speech_that_waits_for_a_better_mean_keeps_its_g(seconds):
    samples, rate = soundfile.read(KITCHEN)
    asr = wfstasr.Recognizer(lm=HOME_LM)
    stream = asr.stream(rate)
    stream.feed(samples[: int(seconds * rate)])
    asr.use(grammar=["hello"])
    assert texts(stream.feed(samples[int(seconds * rate) :]) + stream.finish()) == [KITCHEN_TEXT]


def test_noise_that_waits_for_a_better_mean_does_not_hold_up_a_change():
    samples, rate = soundfile.read(KITCHEN)
    room = np.pad(samples, (rate, 0)) + np.random.default_rng(0).normal(
        0, 1e-3, len(samples) + rate
    )
    stream = wfstasr.Recognizer(grammar=["hello"]).stream(rate)
    stream.feed(room[:rate])
    stream.use(lm=HOME_LM)
    assert texts(stream.feed(room[rate:]) + stream.finish()) == [KITCHEN_TEXT]


def test_a_closed_stream_drops_its_utterance_and_takes_no_more(asr):
    with pytest.raises(KeyError), asr.stream(scores=True) as stream:
        stream.feed(CAT_OR_DOG)
        assert not stream.closed
        raise KeyError
    stream.close()
    assert stream.closed and stream.finish() == stream.partial == stream.stable == []
    assert stream.seconds == pytest.approx(0.02 * len(CAT_OR_DOG))
    for call in (lambda: stream.feed(CAT_OR_DOG), stream.use):
        with pytest.raises(wfstasr.InputError, match="finished"):
            call()


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ({}, ["A B"]),
        ({"pause": 0.3}, ["A", "B"]),
        ({"pause": None, "longest_seconds": 0.1}, ["A B"]),
        ({"long_seconds": 0.3}, ["A", "B"]),
        ({"long_seconds": 0.3, "pause_when_long": 0.65}, ["A B"]),
        ({"longest_seconds": 0.4}, ["A", "B"]),
    ],
)
def test_endpoint_rules(rules, expected):
    scores = np.concatenate([said("a "), said("", gap=25), said("b")])
    endpoints = wfstasr.EndpointRules(**rules)
    for stream in (
        wfstasr.Recognizer(model=MODEL, endpoints=endpoints).stream(scores=True),
        wfstasr.Recognizer(model=MODEL).stream(scores=True, endpoints=endpoints),
    ):
        assert texts(stream.feed(scores) + stream.finish()) == expected


@pytest.mark.parametrize(("pauses", "count"), [(2.5, 1), (1, 2)])
def test_an_unfinished_sentence_is_waited_for(pauses, count):
    rules = wfstasr.EndpointRules(unfinished_pauses=pauses)
    asr = wfstasr.Recognizer(model=MODEL, grammar=["go home"], endpoints=rules, threshold=0)
    stream = asr.stream(scores=True)
    scores = np.concatenate([said("go "), PAUSE, said("go home"[3 * (count == 1) :])])
    assert len(stream.feed(scores) + stream.finish()) == count


@pytest.mark.parametrize("value", [0, -1, float("nan"), None])
def test_a_bad_endpoint_rule_is_refused(value):
    with pytest.raises(wfstasr.InputError, match="idle_seconds must be above 0"):
        wfstasr.EndpointRules(idle_seconds=value)


@pytest.mark.parametrize("kind", ["float32", "int16", "bytes", "features", "scores"])
def test_a_stream_copies_what_it_keeps_of_the_callers_buffer(home_graph, english, kind):
    asr = wfstasr.Recognizer(graph=home_graph)
    data, rate = soundfile.read(KITCHEN, dtype="float32" if kind == "float32" else "int16")
    given, size = {"sample_rate": rate}, 100  # less than a frame
    if kind == "features":
        reader = FrameReader(english, False)
        utterance = utterance_of(KITCHEN, english)
        data, given, size = np.concatenate(list(reader.pieces(utterance.load()))), {}, 3
    if kind == "scores":
        asr = wfstasr.Recognizer(model=MODEL, nbest=2)
        data, given, size = said("hello", gap=4).astype(np.float32), {"scores": True}, 3

    def heard(overwrites):
        stream, results = asr.stream(**given), []
        for start in range(0, len(data), size):
            buffer = data[start : start + size].copy()
            results += stream.feed(memoryview(buffer).cast("B") if kind == "bytes" else buffer)
            if overwrites:
                buffer[:] = 1
        return results + stream.finish()

    assert heard(True) == heard(False) != []


def test_threads_decode_while_the_recognizer_changes():
    lms = {word: lm_of(word) for word in ("cat", "dog")}
    asr, stop = wfstasr.Recognizer(model=MODEL, lm=lms["cat"]), threading.Event()
    decoded = threading.Semaphore(0)

    def decode():
        heard = set()
        while not stop.is_set():
            try:
                heard.add(asr.decode(CAT_OR_DOG, scores=True, hotwords=["bird"]).text)
                assert asr.decode(CAT_OR_DOG, scores=True, grammar=["dog"]).guess == "dog"
            finally:
                decoded.release()
        return heard

    with ThreadPoolExecutor(3) as threads:
        futures = [threads.submit(decode) for _ in range(3)]
        try:
            for word in ["dog", "cat"] * 2:
                asr.use(word, lm=lms[word])
                asr.add_words([f"hot{word}"])
                asr.options = asr.options.changed(beam=asr.options.beam + 1)
                while decoded.acquire(blocking=False):
                    pass
                assert all(decoded.acquire(timeout=60) for _ in range(4))
                asr.unload(word)
        finally:
            stop.set()
        assert set().union(*(future.result() for future in futures)) == {"cat", "dog"}


def test_use_applies_many_additions_in_one_step(monkeypatch):
    asr = wfstasr.Recognizer(model=MODEL, lm=lm_of("cat"), unknown_cost=np.inf)
    asr.use("other", lm=lm_of("dog"))
    words = [a + b for a in "xyz" for b in "abcd"]
    for word in words:
        asr.add_words([word])
    sizes, add_words = [], library.add_words

    def counted(graph, added):
        sizes.append(len(added))
        return add_words(graph, added)

    monkeypatch.setattr(library, "add_words", counted)
    monkeypatch.setattr("wfstasr.graph.build.add_words", counted)
    for change in ({"name": "default"}, {"name": "other"}, {"lm": lm_of("bird")}):
        asr.use(**change)
        assert asr.decode(said(" ".join(words)), scores=True).text.split() == words
    assert sizes == [len(words)] * 2


@pytest.fixture
def decoders(monkeypatch):
    """The decoders that are alive. They must go without the help of the cycle collector."""
    alive, make = weakref.WeakSet(), Decoder.__init__

    def noted(self, *arguments):
        make(self, *arguments)
        alive.add(self)

    monkeypatch.setattr(Decoder, "__init__", noted)
    monkeypatch.setattr(pool, "all_cores", lambda: 1)
    monkeypatch.setattr(pool, "MOST_IDLE", 3)
    gc.disable()
    yield alive
    gc.enable()


@pytest.mark.parametrize("end", ["finish", "close"])
def test_ended_streams_give_their_decoders_back(decoders, end):
    asr = wfstasr.Recognizer(model=MODEL, lm=wfstasr.ngram.train(["cat"]))
    streams = [asr.stream(scores=True) for _ in range(20)]
    for stream in streams:
        stream.feed(CAT_OR_DOG)
    assert len(decoders) == 40
    for stream in streams:
        getattr(stream, end)()
    assert len(decoders) == 2 + 3
    asr.decode(CAT_OR_DOG, scores=True)
    assert len(decoders) == 2 + 3


@pytest.mark.parametrize("from_file", [False, True])
def test_unloading_the_default_frees_it(decoders, home_graph, from_file):
    asr = wfstasr.Recognizer(**({"graph": home_graph} if from_file else {"lm": HOME_LM}))
    assert asr.decode(KITCHEN, hotwords=["kitchen"]).text == KITCHEN_TEXT
    graph, hclg = weakref.ref(asr.graph), weakref.ref(asr.graph.hclg)
    asr.use("other", grammar=["yes"])
    assert graph() and len(decoders) == 2
    asr.unload("default")
    assert graph() is None and hclg() is None and len(decoders) == 1  # the background's


@pytest.mark.parametrize("g", [{"lm": HOME_LM}, {"grammar": [KITCHEN_TEXT, "turn on the light"]}])
def test_a_word_that_was_skipped_gets_its_place_in_g_back(english, g):
    whole = load_lexicon(None, english)
    words = [*sorted(set(KITCHEN_TEXT.split()) - {"kitchen"}), "hall"]
    lexicon = whole.respelled(words, whole.find(words))
    asr = wfstasr.Recognizer(lexicon=lexicon, missing="skip", **g)
    asr.add_words({"kitchen": "K IH CH AH N"})
    kitchen = whole.respelled(["kitchen"], whole.find(["kitchen"]))
    truth = wfstasr.Recognizer(lexicon=lexicon + kitchen, missing="skip", **g).decode(KITCHEN)
    result = asr.decode(KITCHEN)
    assert result.text == KITCHEN_TEXT and result.graph_cost == pytest.approx(
        truth.graph_cost, abs=0.01
    )

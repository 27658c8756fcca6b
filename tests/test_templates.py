"""Words from a few examples."""

import json

import numpy as np
import pytest
import soundfile
from talkers import RATE, WORDS, examples, record, said

import wfstasr

KNOWN, UNKNOWN = WORDS[:5], WORDS[5:]
PAUSE = 0.002 * np.random.default_rng(0).standard_normal(RATE).astype(np.float32)


def taught(folder, phrases=KNOWN, **options):
    return wfstasr.train_templates(examples(phrases), folder, sample_rate=RATE, **options).model


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return taught(tmp_path_factory.mktemp("templates") / "model")


def heard(asr, text, take=9, **options):
    return asr.decode(said(text, take), sample_rate=RATE, **options).text


def test_with_no_g_it_hears_its_words_alone_and_in_a_row_and_rejects_others(model):
    asr = wfstasr.Recognizer(model=model)
    for text in (*KNOWN, "isa masi muxe sume", "xami xami"):
        assert heard(asr, text) == text
    assert [heard(asr, word) for word in UNKNOWN] == [""] * len(UNKNOWN)
    for sound in (PAUSE, 50 * PAUSE, 0 * PAUSE):
        assert not asr.decode(sound, sample_rate=RATE).accepted


def test_the_level_makes_no_difference(model):
    asr = wfstasr.Recognizer(model=model)
    loud, soft = (asr.decode(gain * said("isa sume", 9), sample_rate=RATE) for gain in (2, 0.2))
    assert loud.text == soft.text == "isa sume"
    assert loud.cost == pytest.approx(soft.cost, abs=0.5)


@pytest.mark.parametrize(
    "options",
    [
        *({"features": kind} for kind in ("filterbank", "fft", "lpc", "lpcc")),
        *({"distance": kind} for kind in ("euclidean", "cityblock")),
        {"steps": "itakura", "stay_cost": 0, "skip_cost": 0.5},
    ],
    ids=str,
)
def test_other_settings(options, tmp_path):
    asr = wfstasr.Recognizer(model=taught(tmp_path / "model", **options), threshold=0)
    assert [heard(asr, word) for word in KNOWN] == KNOWN


@pytest.mark.parametrize("steps", ["asymmetric", "itakura"])
def test_the_search_finds_the_path_of_time_warping(steps, tmp_path):
    data = {"masi": said("masi")}
    options = {"steps": steps, "stay_cost": 0, "skip_cost": 0, "sample_rate": RATE}
    model = wfstasr.train_templates(data, tmp_path / "model", **options).model
    random = np.random.default_rng(0)
    a, b = (
        random.standard_normal((model.pdf_count + 5, 2)),
        random.standard_normal((model.pdf_count - 2, 2)),
    )
    warping = wfstasr.dtw(a, b, steps=steps)
    scores = np.pad(-warping.costs, ((0, 0), (2, 0)), constant_values=-np.inf)
    lm = wfstasr.ngram.train(["masi"], order=2, smoothing="maximum-likelihood")
    asr = wfstasr.Recognizer(model=model, lm=lm, beam=1000, confidence=False)
    assert asr.decode(scores, scores=True).acoustic_cost == pytest.approx(
        warping.distance, abs=0.01
    )


def test_phrases_in_any_script_are_heard_whole_and_in_grammars(tmp_path):
    phrases = {"Включи свет": "masi sume", "включи музыку": "masi xami", "停": "isa"}
    data = {text: [said(sound, take) for take in range(3)] for text, sound in phrases.items()}
    model = wfstasr.train_templates(data, tmp_path / "model", sample_rate=RATE).model
    asr = wfstasr.Recognizer(model=model)
    assert [heard(asr, each) for each in phrases.values()] == ["Включи свет", "Включи музыку", "停"]
    grammar = "#JSGF V1.0; grammar g; public <on> = включи (свет | музыку) {what};"
    result = asr.decode(said("masi xami", 9), sample_rate=RATE, grammar=grammar)
    assert result.slots == {"what": "музыку"}
    with pytest.raises(wfstasr.InputError, match="no examples of 'радио'"):
        asr.use(grammar=["включи радио"])


def test_spotting(model, tmp_path):
    path = record(tmp_path / "talk.wav", said("sexu ame muxe usim", 9))
    (result,) = wfstasr.KeywordSpotter(["muxe", "masi"], model=model).spot(path)
    assert result.text == "muxe"


def test_a_graph_goes_to_openfst_and_back(model):
    graph = wfstasr.build_graph(model=model, lm=wfstasr.ngram.train(KNOWN, order=1))
    again = wfstasr.Graph.from_fst(graph.to_fst(), model)
    assert heard(wfstasr.Recognizer(graph=again), "isa masi") == "isa masi"


def fed(stream, text):
    chunks = np.array_split(np.concatenate([said(text, 9), PAUSE, PAUSE]), 60)
    return [result.text for chunk in chunks for result in stream.feed(chunk) if result.accepted]


def test_examples_are_added_to_a_live_recognizer(model, tmp_path):
    asr = wfstasr.Recognizer(model=model)
    asr.use("few", grammar=["masi", "isa"])
    asr.use("default")
    paths = [record(tmp_path / f"{n}.wav", said("usim", 9)) for n in range(2)]
    following, own = asr.stream(RATE), asr.stream(RATE, grammar=["sume"])
    sleeping = asr.stream(RATE, wake="masi")
    batch = asr.decode_all(paths)
    assert fed(following, "usim") == [] and next(batch).text == ""

    asr.add_examples("usim", examples(["usim"])["usim"], sample_rate=RATE)
    assert heard(asr, "usim masi") == "usim masi" and next(batch).text == "usim"
    following.feed(PAUSE)
    assert fed(following, "usim") == ["usim"] and following.finish() == []
    assert fed(own, "sume") == fed(sleeping, "masi sume") == ["sume"]
    asr.use("few")
    assert (heard(asr, "usim"), heard(asr, "isa")) == ("", "isa")

    kept = wfstasr.train_templates({}, tmp_path / "kept", model=asr.graph.model).model
    assert heard(wfstasr.Recognizer(model=kept), "usim") == "usim"


def test_a_stream_ends_its_utterance_with_the_examples_that_it_began_with(model):
    asr = wfstasr.Recognizer(model=model)
    stream, samples = asr.stream(RATE), said("masi sume isa", 9)
    stream.feed(samples[: len(samples) // 2])
    asr.add_examples("usim", said("usim"), sample_rate=RATE)
    results = stream.feed(samples[len(samples) // 2 :]) + stream.finish()
    assert [result.text for result in results] == ["masi sume isa"]


def test_a_saved_graph_takes_examples_and_a_bad_one_changes_nothing(model, tmp_path):
    wfstasr.build_graph(model=model).save(tmp_path / "graph")
    asr = wfstasr.Recognizer(graph=tmp_path / "graph")
    with pytest.raises(wfstasr.InputError, match="example 1 of 'ame': it is silent"):
        asr.add_examples("ame", [said("ame"), PAUSE], sample_rate=RATE)
    assert "ame" not in asr.graph.model.phones
    asr.add_examples("ame", examples(["ame"])["ame"], sample_rate=RATE)
    assert heard(asr, "ame isa") == "ame isa"
    with pytest.raises(wfstasr.InputError, match="does not learn from examples"):
        wfstasr.Recognizer(grammar="yesno").add_examples("ame", said("ame"), sample_rate=RATE)


def test_the_command_names_each_bad_example_and_keeps_the_rest(cli, tmp_path):
    data, model = tmp_path / "data", tmp_path / "model"
    for take in range(3):
        record(data / f"masi{take}.wav", said("masi", take), "Masi!")
    record(data / "silent.wav", 0 * PAUSE, "sume")
    record(data / "hiss.wav", 10 * PAUSE, "sume")
    record(data / "loud.wav", (40 * said("isa")).clip(-1, 1), "isa")
    record(data / "long.wav", np.tile(said("masi"), 60), "masi")
    record(data / "untold.wav", said("ame"))
    status, _, messages = cli("templates", "-q", data, "-o", model)
    assert status == 2
    for problem in (
        "silent.wav: it is silent",
        "hiss.wav: it is silent, or holds only steady noise",
        "loud.wav: it is clipped",
        "long.wav: it is over 30 seconds",
        "untold: it has no transcript",
        "only one example of 'isa'",
    ):
        assert sum(problem in message for message in messages) == 1, problem
    assert len(messages) == 6

    more = [record(tmp_path / f"more/{n}.wav", said("xami", n), "xami") for n in range(2)]
    assert cli("templates", "-q", *more, "--model", model, "-o", tmp_path / "both") == (0, "", [])
    test = record(tmp_path / "test.wav", said("xami masi", 9))
    _, out, _ = cli("decode", test, "--model", tmp_path / "both", "--format", "json")
    assert json.loads(out)["text"] == "xami Masi"


def test_real_digits_at_the_defaults(shared, tmp_path):
    audio, words = shared / "data/digits/audio", "zero one two three four five six".split()
    data = {word: sorted(audio.glob(f"theo-{word}-0[0-2].flac")) for word in words}
    asr = wfstasr.Recognizer(model=wfstasr.train_templates(data, tmp_path / "model").model)
    files = sorted(audio.glob("theo-*-1?.flac"))
    texts = {path: result.text for path, result in zip(files, asr.decode_all(files))}
    known = [
        text == path.stem.split("-")[1]
        for path, text in texts.items()
        if path.stem.split("-")[1] in words
    ]
    others = [text for path, text in texts.items() if path.stem.split("-")[1] not in words]
    assert sum(known) >= 67 and others.count("") >= 24
    # These recordings begin in the midst of their sound, which must not be taken for the room's.
    for first in words:
        parts = [
            soundfile.read(audio / f"theo-{word}-07.flac")[0] for word in (first, "two", "six")
        ]
        assert asr.decode(np.concatenate(parts), sample_rate=8000).text == f"{first} two six"


def test_a_word_does_not_take_in_the_pauses_of_the_room_that_it_was_taught_in(shared, tmp_path):
    random = np.random.default_rng(0)

    def in_room(word, take):
        samples = soundfile.read(shared / f"data/digits/audio/george-{word}-{take:02}.flac")[0]
        return np.pad(samples, 8000) + samples.std() / 30 * random.standard_normal(
            len(samples) + 16000
        )

    words = ["zero", "one", "two", "three", "four"]
    data = {word: [in_room(word, take) for take in range(3)] for word in words}
    model = wfstasr.train_templates(data, tmp_path / "model", sample_rate=8000).model
    with wfstasr.Recognizer(model=model).stream(8000) as stream:
        results = [result for word in words for result in stream.feed(in_room(word, 5))]
    assert [result.text for result in results] == words
    assert all(result.words[0].end - result.words[0].start < 0.8 for result in results)

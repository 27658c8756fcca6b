"""Enrolling voices, and telling who speaks."""

import json
import multiprocessing
import stat
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
import soundfile
from conftest import HOME_LM, KITCHEN, KITCHEN_TEXT, extra
from servers import serving
from talkers import RATE, VOICES, WORDS, record, said

import wfstasr
from wfstasr.formats import stored

SENTENCE = " ".join(WORDS)
COOK = soundfile.read(KITCHEN, dtype="float32")[0]


def speech(voice, takes=range(2)):
    return [said(SENTENCE, take, voice) for take in takes]


def enrolled(names, **options):
    return wfstasr.enrol_voices({n: speech(n) for n in names}, sample_rate=RATE, **options).voices


def speakers(voices, names, **options):
    tests = [said(SENTENCE, 9, name) for name in names]
    return [
        each.speaker for each in wfstasr.identify_voices(tests, voices, sample_rate=RATE, **options)
    ]


@pytest.fixture(scope="module")
def voices():
    return enrolled(VOICES)


@pytest.fixture(scope="module")
def with_cook(voices):
    return wfstasr.enrol_voices({"cook": [COOK] * 3}, voices=voices, sample_rate=RATE).voices


def test_open_and_closed_sets(voices):
    assert speakers(voices, VOICES) == list(VOICES)
    (stranger,), (forced,) = (
        wfstasr.identify_voices(KITCHEN, voices, closed=each) for each in (False, True)
    )
    assert stranger.speaker is None and forced.speaker in VOICES
    assert stranger.scores == forced.scores and list(stranger.scores) == list(VOICES)
    assert speakers(voices, ["low"], threshold=1000) == [None]
    (silence,) = wfstasr.identify_voices([np.zeros(RATE)], voices, closed=True, sample_rate=RATE)
    assert silence.speaker is None


def test_scores_are_the_log_odds_of_rivals_that_exclude_each_other(voices):
    blend = said(SENTENCE, 9, "low")[:30000] + said(SENTENCE, 9, "middle")[:30000]
    chances = 1 / (1 + np.exp(-np.array(list(voices.scores(blend).values()))))
    assert 0 < chances.sum() <= 1.0001


def test_the_file_is_private_and_does_not_grow_with_the_speech(voices, tmp_path):
    path = tmp_path / "voices"
    path.touch(0o644)
    voices.save(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600 and stored.stored_kind(path) == "voices"
    assert wfstasr.Voices.load(path).scores(COOK) == voices.scores(COOK)
    longer = {name: speech(name, range(5)) for name in VOICES}
    wfstasr.enrol_voices(longer, sample_rate=RATE).voices.save(tmp_path / "longer")
    assert (tmp_path / "longer").stat().st_size == path.stat().st_size


def test_the_commands(cli, tmp_path):
    path = tmp_path / "voices"
    for name in VOICES:
        for take, samples in enumerate(speech(name)):
            record(tmp_path / f"people/{name}/{take}.wav", samples)
        record(tmp_path / f"tests/{name}/{name}.wav", said(SENTENCE, 9, name))
    brief = record(tmp_path / "people/brief/word.wav", said("ame"))
    silent = record(tmp_path / "people/low/silent.wav", np.zeros(RATE))
    status, _, (first, second) = cli("voice", "enrol", "-q", tmp_path / "people", "-o", path)
    assert status == 2 and "'brief' speaks for only 0." in first and str(brief) in first
    assert f"{silent}: it is silent" in second

    arguments = "voice", "identify", tmp_path / "tests", tmp_path / "lost.wav", "--voices", path
    status, out, (message,) = cli(*arguments, "--format", "json")
    lines = list(map(json.loads, out.splitlines()))
    assert status == 2 and "lost" in message and list(lines[0]) == ["id", "speaker", "scores"]
    assert [line["speaker"] for line in lines] == sorted(VOICES)

    assert cli("voice", "enrol", "-q", *[KITCHEN] * 3, "--speaker", "cook", "-o", path)[0] == 0
    assert cli("voice", "forget", "high", "--voices", path)[0] == 0
    assert wfstasr.Voices.load(path).names == ["low", "middle", "cook"]
    assert cli("voice", "identify", KITCHEN, "--voices", path)[1] == "kitchen cook\n"
    verify = "voice", "verify", "-q", KITCHEN, "--voices", path, "--speaker"
    assert cli(*verify, "cook") == (0, "accepted\n", [])
    assert cli(*verify, "low") == (1, "refused\n", [])
    assert cli(*verify, "high")[0] == 2
    _, report, _ = cli("voice", "evaluate", tmp_path / "tests", "--voices", path)
    assert "equal error rate 0.0%" in report and "2 of 2 recordings" in report

    for arguments, problem in (
        (["enrol", KITCHEN, "-o", path], "not known who speaks"),
        (["enrol", tmp_path / "people", "-o", brief], "this is a recording"),
        (["identify", KITCHEN, "--voices", KITCHEN], "not a wfstasr voices"),
    ):
        status, _, (message,) = cli("voice", *arguments)
        assert status == 2 and problem in message


def test_error_rates(tmp_path):
    rows = [{"a": 3, "b": -3}, {"a": -1, "b": 1}, {"a": -4, "b": 2}, {"a": 0, "b": -2}]
    identities = [wfstasr.Identity("", None, scores) for scores in rows]
    errors = wfstasr.voice_errors(identities, ["a", "a", "b", "stranger"])
    assert errors.false_accepts[errors.chosen] == pytest.approx(40)
    assert errors.false_rejects[errors.chosen] == pytest.approx(100 / 3)
    assert errors.half_total_error == pytest.approx(110 / 3)
    extra("matplotlib")
    errors.plot(tmp_path / "det.svg")
    assert "false claims accepted" in (tmp_path / "det.svg").read_text()


def test_a_phrase_needs_both_its_words_and_the_voice(with_cook, tmp_path):
    def verdict(name, phrase):
        return wfstasr.verify_voice(KITCHEN, with_cook, name, phrase=phrase)

    assert verdict("cook", "Turn on the light in the kitchen.").accepted
    wrong_words, wrong_voice = verdict("cook", wfstasr.voice_prompt()), verdict("low", KITCHEN_TEXT)
    assert (wrong_words.accepted, wrong_words.is_voice, wrong_words.is_phrase) == (
        False,
        True,
        False,
    )
    assert (wrong_voice.accepted, wrong_voice.is_voice, wrong_voice.is_phrase) == (
        False,
        False,
        True,
    )
    beside = np.concatenate([*speech("low"), np.zeros(RATE), COOK])
    assert wfstasr.verify_voice(beside, with_cook, "low", sample_rate=RATE).accepted
    assert not wfstasr.verify_voice(
        beside, with_cook, "low", phrase=KITCHEN_TEXT, sample_rate=RATE
    ).accepted
    assert len({wfstasr.voice_prompt() for _ in range(20)}) > 15


def test_other_digits_do_not_pass_for_a_prompt(shared):
    folder = shared / "data/an4/test/audio"
    own = sorted(folder.glob("*-fcaw-*"))
    voices = wfstasr.enrol_voices({"her": own[:8]}).voices
    texts = dict(
        line.split(None, 1) for line in (folder.parent / "text").read_text().lower().splitlines()
    )
    digits = set(wfstasr.tasks.voices._DIGITS)
    id, text = next(
        (i, t) for i, t in texts.items() if set(t.split()) <= digits and len(t.split()) > 4
    )
    path = folder / f"{id}.flac"
    assert wfstasr.verify_voice(path, voices, "her", phrase=text).is_phrase
    for other in (" ".join(text.split()[::-1]), "9 0 9 0 9"):
        assert not wfstasr.verify_voice(path, voices, "her", phrase=other).is_phrase


def mean_spectrum(samples):
    frames = samples[: len(samples) // 512 * 512].reshape(-1, 512)
    logs = np.log(np.abs(np.fft.rfft(frames)).mean(axis=0))
    return logs - logs.mean()


def test_a_function_as_the_embedding(tmp_path):
    enrolled(["low", "high"], embedding=mean_spectrum).save(tmp_path / "voices")
    again = wfstasr.Voices.load(tmp_path / "voices", embedding=mean_spectrum)
    assert speakers(again, ["low", "high"]) == ["low", "high"]
    assert next(wfstasr.identify_voices(KITCHEN, again)).speaker is None
    assert "give it again" in next(wfstasr.identify_voices(KITCHEN, tmp_path / "voices")).error
    with pytest.raises(wfstasr.InputError, match="needs a second voice"):
        enrolled(["low"], embedding=mean_spectrum)
    alone = enrolled(["low"], embedding=mean_spectrum, strangers=speech("high"))
    assert speakers(alone, ["low", "high"]) == ["low", None]


def test_a_network_as_the_embedding(tmp_path):
    """Its voiceprint is how much each band varies, less the mean of that."""
    onnx, _ = extra("onnx"), extra("onnxruntime")
    helper = onnx.helper
    nodes = [
        helper.make_node("ReduceL2", ["x"], ["spread"], axes=[1], keepdims=0),
        helper.make_node("ReduceMean", ["spread"], ["mean"], axes=[1]),
        helper.make_node("Sub", ["spread", "mean"], ["y"]),
    ]
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1, "frames", 80])
    y = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [1, 80])
    graph = helper.make_graph(nodes, "spread", [x], [y])
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8),
        tmp_path / "e.onnx",
    )
    enrolled(VOICES, embedding=tmp_path / "e.onnx").save(tmp_path / "voices")
    (tmp_path / "e.onnx").unlink()
    assert speakers(tmp_path / "voices", VOICES) == list(VOICES)


@pytest.mark.parametrize(
    "g", [{"lm": HOME_LM}, {"grammar": "lights", "fallback": HOME_LM}], ids=str
)
def test_results_carry_the_speaker_and_strangers_are_ignored(voices, with_cook, g):
    known = wfstasr.Recognizer(voices=with_cook, only_enrolled=True, **g).decode(KITCHEN)
    assert (known.text, known.speaker) == (KITCHEN_TEXT, "cook") and known.speaker_score > 0
    unnamed = wfstasr.Recognizer(voices=voices, **g).decode(KITCHEN)
    assert (unnamed.text, unnamed.speaker) == (KITCHEN_TEXT, None) and unnamed.speaker_score < 0
    ignored = wfstasr.Recognizer(voices=voices, only_enrolled=True, nbest=2, **g).decode(KITCHEN)
    assert not (
        ignored.accepted or ignored.words or ignored.slots or ignored.nbest or ignored.dictated
    )


def test_a_strangers_speech_is_not_dictated_either(voices, with_cook):
    options = {"grammar": "yesno", "fallback": HOME_LM, "only_enrolled": True}
    assert wfstasr.Recognizer(voices=voices, **options).decode(KITCHEN).text == ""
    dictated = wfstasr.Recognizer(voices=with_cook, **options).decode(KITCHEN)
    assert (dictated.text, dictated.speaker, dictated.dictated) == (KITCHEN_TEXT, "cook", True)


def test_each_utterance_of_a_stream_or_long_recording_has_its_own_speaker(voices, tmp_path):
    data = {word: [said(word, 0, name) for name in VOICES] for word in WORDS}
    model = wfstasr.train_templates(data, tmp_path / "model", sample_rate=RATE).model
    asr = wfstasr.Recognizer(model=model, voices=voices, threshold=0)
    names = ["low", "high", "middle"] * 4
    talk = np.concatenate([np.pad(said(SENTENCE, 9, name), RATE) for name in names])
    with asr.stream(RATE) as stream:
        results = [r for chunk in np.array_split(talk, 300) for r in stream.feed(chunk)]
        assert [result.speaker for result in results + stream.finish()] == names
    whole = asr.decode(talk, sample_rate=RATE)
    assert [part.speaker for part in whole.segments] == names and whole.speaker is None


def test_the_command_line_and_workers(cli, voices, with_cook, tmp_path):
    with_cook.save(tmp_path / "all")
    voices.save(tmp_path / "others")
    decode = "decode", "-q", KITCHEN, "--grammar", "lights"
    assert json.loads(cli(*decode, "--voices", tmp_path / "all")[1])["speaker"] == "cook"
    only = "--voices", tmp_path / "others", "--only-enrolled", "--format", "text"
    _, out, (message,) = cli(*decode, *only)
    assert out == "kitchen\n" and "not an enrolled one" in message
    assert cli(*decode, "--only-enrolled")[0] == 2
    asr = wfstasr.Recognizer(grammar="lights", voices=with_cook)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert next(asr.decode_all(KITCHEN, executor=pool)).speaker == "cook"


def test_the_server_names_the_speaker(with_cook, tmp_path):
    with_cook.save(tmp_path / "voices")
    with serving("--lm", HOME_LM, "--voices", tmp_path / "voices") as server:
        final = server.finals()[0]
    assert (final["text"], final["speaker"]) == (KITCHEN_TEXT, "cook")


def test_real_speakers(shared):
    files = np.reshape(sorted((shared / "data/libri-dev/audio").iterdir())[:60], (6, 10))
    voices = wfstasr.enrol_voices(
        {str(n): own[:3].tolist() for n, own in enumerate(files[:4])}
    ).voices
    identities = list(wfstasr.identify_voices(files[:, 3:].ravel().tolist(), voices))
    truth = [str(n) if n < 4 else None for n in range(6) for _ in range(7)]
    assert sum(each.speaker == name for each, name in zip(identities, truth)) >= 38

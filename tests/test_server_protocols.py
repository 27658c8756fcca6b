"""Each protocol of `wfstasr serve`, through a real client."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soxr
from conftest import HOME_LM, KITCHEN, KITCHEN_TEXT, extra
from servers import SECOND, SPEECH, eventually, reply, said, serving

import wfstasr

SLOTTED = (
    "#JSGF V1.0; grammar g; public <on> = turn on the light in the <room> {room}; <room> = hall;"
)


@pytest.fixture(scope="module")
def server():
    with serving("--lm", HOME_LM, "--named-grammar", "lights=lights", "--wyoming-port", 0) as it:
        yield it
        assert "kitchen" not in it.log and "zorbl" not in it.log


def test_every_chunk_has_a_reply_and_the_result_is_the_offline_one(server):
    audio = SPEECH + SECOND + SPEECH
    with wfstasr.Recognizer(lm=HOME_LM).stream(16000) as stream:
        truth = stream.feed(audio) + stream.finish()
    with server.call() as line:
        replies = said(line, audio, 641) + said(line, '{"eof" : 1}')
        assert list(line) == [] and line.close_code == 1000
    finals = [each for each in replies if "partial" not in each]
    assert [list(each) for each in finals] == [["result", "text"]] * 2
    assert any(each.get("partial", "").startswith("turn on") for each in replies)
    for final, result in zip(finals, truth, strict=True):
        assert final["text"] == result.text == KITCHEN_TEXT
        for word, own in zip(final["result"], result.words, strict=True):
            assert word == {
                "conf": pytest.approx(own.confidence, abs=1e-3),
                "end": own.end,
                "start": own.start,
                "word": own.word,
            }


def test_the_rate_is_vosks_unless_one_is_given(server):
    narrow = soxr.resample(np.frombuffer(SPEECH, np.int16), 16000, 8000).tobytes()
    assert server.finals(narrow, sample_rate="8000.0", words=False) == [{"text": KITCHEN_TEXT}]
    with extra("websockets.sync.client").connect(
        f"ws://127.0.0.1:{server.port}/any/path", proxy=None
    ) as line:
        line.send(narrow[:100])
        assert line.recv(60) == '{\n  "partial" : ""\n}'
        said(line, narrow[100:])
        assert said(line, '{"eof":1}')[0]["text"] == KITCHEN_TEXT


def test_reset_gives_the_result_and_times_go_on(server):
    with server.call() as line:
        assert said(line, '{"reset" : 1}') == [{"text": ""}]
        first, second = ((said(line, SPEECH), said(line, '{"reset" : 1}'))[1][0] for _ in range(2))
    assert first["text"] == second["text"] == KITCHEN_TEXT
    assert second["result"][0]["start"] == pytest.approx(
        first["result"][0]["start"] + len(SPEECH) / 32000
    )


def test_one_long_chunk_loses_no_utterance(server):
    finals = server.finals((SPEECH + SECOND) * 3 + SPEECH, size=1 << 20)
    assert " ".join(each["text"] for each in finals) == " ".join([KITCHEN_TEXT] * 4)


@pytest.mark.parametrize("config", [{}, {"name": "lights"}])
def test_alternatives_have_vosks_form(server, config):
    ((final),) = server.finals(max_alternatives=3, **config)
    listed = final["alternatives"]
    assert listed[0]["text"] == KITCHEN_TEXT and len(listed) <= 3
    assert [each["confidence"] for each in listed] == sorted(
        (each["confidence"] for each in listed), reverse=True
    )
    assert all(" ".join(word["word"] for word in each["result"]) == each["text"] for each in listed)


def test_a_phrase_list_takes_its_words_in_any_order_as_vosks_does(server):
    (final,) = server.finals(phrase_list=["kitchen light turn", "the on in off", "[unk]"])
    assert final["text"] == KITCHEN_TEXT
    assert server.finals(phrase_list=["good morning", "[unk]"])[0]["text"] == "[unk]"
    assert server.finals(phrase_list=["good morning"])[0]["text"] == ""
    assert server.metric("wfstasr_rejections_total") >= 2


def test_a_grammar_gives_its_intent_and_slots(server):
    (final,) = server.finals(name="lights")
    truth = wfstasr.Recognizer(grammar="lights").decode(KITCHEN)
    assert (final["intent"], final["slots"], final["accepted"]) == ("switch", truth.slots, True)
    assert final["confidence"] > 0.5 and final["slot_confidences"]["room"] > 0.5
    (final,) = server.finals(grammar=SLOTTED, fill={"room": {"kitchen": 7, "zorblax": 8}})
    assert final["slots"] == {"room": 7} and "zorblax" in final["warnings"][0]
    (final,) = server.finals(name="lights", fill={"room": {"kitchen": "k"}})
    assert final["slots"]["room"] == "k"
    assert server.finals(name="lights")[0]["slots"]["room"] == "kitchen"


def test_hotwords_count(server):
    assert "kitchen" not in server.finals(hotwords={"kitchen": -10})[0]["text"]


def test_a_new_grammar_applies_from_the_next_utterance(server):
    with server.call(grammar=[KITCHEN_TEXT + " {turn=1}"]) as line:
        replies = said(line, SPEECH[:40000])
        line.send(json.dumps({"config": {"grammar": [KITCHEN_TEXT + " {turn=2}"]}}))
        replies += said(line, SPEECH[40000:] + SECOND + SPEECH + SECOND)
    assert [each["slots"] for each in replies if "slots" in each] == [{"turn": 1}, {"turn": 2}]


def test_each_of_many_callers_gets_its_own_result(server):
    def call(number):
        return server.finals(size=640, grammar=[f"{KITCHEN_TEXT} {{caller={number}}}"])[0]["slots"]

    with ThreadPoolExecutor(12) as threads:
        assert list(threads.map(call, range(24))) == [{"caller": number} for number in range(24)]
    eventually(lambda: server.metric('wfstasr_streams{protocol="vosk"}') == 0, 5)
    assert server.metric("wfstasr_real_time_factor") > 0
    assert server.metric('wfstasr_latency_seconds_count{protocol="vosk"}') >= 24


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ("hello", "must be a JSON object"),
        ("[" * 100000, "must be a JSON object"),
        ('{"go": 1}', "send audio as binary"),
        ('{"config": 3}', "config must be"),
        ('{"config": {"sample_rate": 1e999}}', "must be a number"),
        ('{"config": {"sample_rate": 5}}', "sample rate"),
        ('{"config": {"max_alternatives": -1}}', "from 0 to 100"),
        ('{"config": {"phrase_list": [1]}}', "list of phrases"),
        ('{"config": {"phrase_list": ["[unk]"]}}', "no words"),
        ('{"config": {"grammar": "\\ud800"}}', "grammar must be"),
        ('{"config": {"grammar": "a", "name": "lights"}}', "only one"),
        ('{"config": {"grammar": "#JSGF V1.0;\\npublic <a> = <b>;"}}', "the grammar:2:"),
        ('{"config": {"fill": {"room": ["hall"]}}}', "there is no grammar"),
        ('{"config": {"name": "lights", "fill": {"x": ["hall"]}}}', "there is no rule"),
        ('{"config": {"hotwords": {"a": NaN}}}', "weight"),
    ],
    ids=lambda value: value[:40],
)
def test_a_bad_message_gets_its_cause(server, message, cause):
    with server.call() as line:
        line.send(message)
        assert cause in reply(line)["error"]


def wyoming_events(server, events, count=1):
    async def talk():
        async with extra("wyoming.client").AsyncTcpClient(
            "127.0.0.1", server.wyoming_port
        ) as client:
            for event in events:
                await client.write_event(event.event())
            return [await asyncio.wait_for(client.read_event(), 60) for _ in range(count)]

    return asyncio.run(talk())


def test_wyoming_describes_itself_and_transcribes(server):
    from wyoming.asr import Transcribe, Transcript
    from wyoming.audio import AudioChunk, AudioStart, AudioStop
    from wyoming.info import Describe, Info

    def request(name, audio, channels=1):
        form = 16000, 2, channels
        chunks = [AudioChunk(*form, audio[n : n + 2048]) for n in range(0, len(audio), 2048)]
        return [Transcribe(name, "en"), AudioStart(*form), *chunks, AudioStop()]

    stereo = np.frombuffer(SPEECH, np.int16).repeat(2).tobytes()
    events = [
        Describe(),
        *request("tiny-int8", stereo, 2),
        *request("lights", SPEECH),
        *request(None, b""),
    ]
    info, *transcripts = wyoming_events(server, events, 4)
    models = Info.from_event(info).asr[0].models
    assert [(model.name, model.languages) for model in models] == [
        ("default", ["en"]),
        ("lights", ["en"]),
    ]
    plain, command, nothing = map(Transcript.from_event, transcripts)
    assert (plain.text, command.text, nothing.text) == (KITCHEN_TEXT, KITCHEN_TEXT, "")
    assert command.context["intent"] == "switch"
    (error,) = wyoming_events(server, [AudioChunk(16000, 3, 1, b"abc")])
    assert error.type == "error" and "2 or 4 bytes" in error.data["text"]


def test_the_openai_client_transcribes_files(server):
    openai = extra("openai")
    client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="none", max_retries=0)

    def create(model="whisper-1", file=KITCHEN, **options):
        return client.audio.transcriptions.create(model=model, file=file, **options)

    assert create(language="en", temperature=0).text == KITCHEN_TEXT
    assert create(response_format="text").strip() == KITCHEN_TEXT
    assert create(response_format="srt") == wfstasr.Recognizer(lm=HOME_LM).decode(
        KITCHEN
    ).as_format("srt")
    verbose = create("lights", response_format="verbose_json", timestamp_granularities=["word"])
    assert [
        word.word for word in verbose.words
    ] == KITCHEN_TEXT.split() and verbose.intent == "switch"
    assert verbose.segments[0].text == KITCHEN_TEXT
    assert [event.type for event in create(stream=True)][-1] == "transcript.text.done"
    extras = {"grammar": SLOTTED, "config": json.dumps({"fill": {"room": ["kitchen"]}})}
    assert create(extra_body=extras).slots == {"room": "kitchen"}
    assert [model.id for model in client.models.list()] == ["default", "lights"]
    with pytest.raises(openai.BadRequestError, match="cannot read this as audio"):
        create(file=("a.wav", b"not audio"))
    with pytest.raises(openai.BadRequestError, match="response_format"):
        create(response_format="yaml")


def test_a_damaged_form_is_refused(server):
    path = "/v1/audio/transcriptions"
    for kind in ("text/plain", "multipart/form-data", "multipart/form-data; boundary=b"):
        assert server.request(path, b"--b\r\nrubbish", **{"Content-Type": kind})[0] == 400
    assert json.loads(server.request("/health")[1]) == {"status": "ok"}

"""What keeps a server safe: who may call, its limits, reloading and stopping."""

import contextlib
import json
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from itertools import islice, product
from string import ascii_lowercase

import pytest
from conftest import HOME_LM, KITCHEN, KITCHEN_TEXT, extra
from servers import SECOND, SPEECH, eventually, reply, said, serving

import wfstasr

JSGF = "#JSGF V1.0; grammar g; "
SECRET = "#JSGF V1.0; grammar secret; public <s> = swordfish;"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    (folder / "secret.gram").write_text(SECRET)
    (folder / "slots").mkdir()
    (folder / "slots/secret").write_text("swordfish")
    return folder


@pytest.fixture(scope="module")
def server(folder):
    limits = "--max-callers 4 --max-upload 0.05 --idle-timeout 3 --grammar-seconds 2 --grammar-memory 100"
    options = (
        "--grammar lights --wyoming-port 0 --allow-host voice.test --allow-origin https://app.test"
    )
    with serving(*limits.split(), *options.split(), cwd=folder) as it:
        yield it


@pytest.fixture(autouse=True)
def nobody_calls(request):
    if "server" in request.fixturenames:
        server = request.getfixturevalue("server")
        eventually(
            lambda: (
                not any(
                    line.startswith("wfstasr_streams{") and not line.endswith(" 0.0")
                    for line in server.request("/metrics")[1].splitlines()
                )
            ),
            20,
        )


def error_for(server, **config):
    with server.call(**config) as line:
        return reply(line)["error"]


def test_another_address_needs_a_token(cli, monkeypatch):
    monkeypatch.delenv("WFSTASR_TOKEN", raising=False)
    status, _, (message,) = cli("serve", "--host", "0.0.0.0")
    assert status == 2 and "WFSTASR_TOKEN" in message


def test_a_token_guards_all_but_the_health():
    with serving("--grammar", "yesno", WFSTASR_TOKEN="sesame") as server:
        for path in ("/", "/metrics", "/v1/models", "/metrics?token=sesam"):
            assert server.request(path)[0] == 401
        assert server.request("/v1/grammars/check", b"{}")[0] == 401
        assert server.request("/health")[0] == server.request("/?token=sesame")[0] == 200
        assert server.request("/metrics", Authorization="Bearer sesame", Host="any.test")[0] == 200
        for path in ("", "/health"):
            with pytest.raises(extra("websockets").InvalidStatus, match="401"), server.call(path):
                pass
        assert server.finals(SECOND, path="/?token=sesame")[0]["text"] == ""
        assert "sesame" not in server.log


def test_other_sites_cannot_call(server):
    for headers in (
        {"Origin": "http://other.test"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Host": "other.test", "Origin": "http://other.test"},
        {"Host": "127.0.0.1.other.test"},
    ):
        assert server.request("/v1/grammars/check", b'{"grammar": "yes"}', **headers)[0] == 403
    with (
        pytest.raises(extra("websockets").InvalidStatus, match="403"),
        server.call(options={"origin": "http://other.test"}),
    ):
        pass
    for headers in ({"Origin": server.url}, {"Host": "voice.test:80"}, {"Host": "[::1]"}):
        assert server.request("/metrics", **headers)[0] == 200
    status, _, headers = server.request("/v1/models", method="OPTIONS", Origin="https://app.test")
    assert (status, headers["Access-Control-Allow-Origin"]) == (204, "https://app.test")


def test_nothing_that_a_caller_sends_is_a_path(server, folder):
    path = str(folder / "secret.gram")
    assert "cannot find" in error_for(server, grammar=JSGF + "import <secret.*>; public <a> = <s>;")
    assert "cannot find" in error_for(server, grammar=JSGF + "public <a> = <secret.s>;")
    for uri in (path, f"file://{path}", "secret.gram", "missing.gram"):
        assert "may not refer to files" in error_for(
            server, grammar=f"#ABNF 1.0;\nlanguage en; root $a; $a = $<{uri}>;"
        )
    assert "nothing is loaded" in error_for(server, name=path)
    assert "cannot choose the model" in error_for(server, model=path)
    assert "fill must" in error_for(server, fill={"room": path})
    assert "hotwords must" in error_for(server, hotwords=path)
    for text in ("secret.gram", "[Open]\nopen\n$secret"):
        asked = json.dumps({"grammar": text, "sentence": "swordfish"}).encode()
        assert json.loads(server.request("/v1/grammars/try", asked)[1])["accepted"] is False


def test_text_without_local_files_still_imports_shipped_grammars():
    text = JSGF + "import <integers.below100>; public <a> = <below100> {n};"
    assert wfstasr.Grammar.from_text(text, local_files=False).match("twelve").slots == {"n": 12}


def test_a_grammar_past_the_limits_stops_only_its_own_caller(server):
    words = (f"{a}{b}{c}{d}ing" for a, b, c, d in product(ascii_lowercase, repeat=4))
    huge = "\n".join(islice(words, 100_000))  # each of these has to be guessed
    with ThreadPoolExecutor(2) as threads:
        errors = [threads.submit(error_for, server, grammar=huge + " " * n) for n in range(2)]
        assert server.finals(grammar=[KITCHEN_TEXT])[0]["text"] == KITCHEN_TEXT
    assert all("within 2 s and 100 MB" in error.result() for error in errors)
    assert server.finals(grammar=[KITCHEN_TEXT, "stop"])[0]["text"] == KITCHEN_TEXT


def test_one_caller_too_many_is_refused(server):
    with contextlib.ExitStack() as stack:
        lines = [stack.enter_context(server.call()) for _ in range(4)]
        with (
            pytest.raises(extra("websockets").InvalidStatus, match="503") as refusal,
            server.call(),
        ):
            pass
        assert b"limit of 4 callers" in refusal.value.response.body
        assert said(lines[0], bytes(640)) == [{"partial": ""}]


def test_what_is_too_large_is_refused(server):
    with server.call() as line:
        line.send(bytes((1 << 20) + 2))
        assert "a message may have" in reply(line)["error"]
    form = (
        b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n%s\r\n--b--\r\n'
        % KITCHEN.read_bytes()
    )
    status, text, _ = server.request(
        "/v1/audio/transcriptions", form, **{"Content-Type": "multipart/form-data; boundary=b"}
    )
    assert status == 413 and "0.05 MB" in text
    for event, cause in {
        b'{"type": "audio-chunk", "payload_length": 99999999999}\n': b"an event may have",
        b"POST / HTTP/1.1\r\n": b"not an event",
        b'{"type": "transcribe", "data": 3}\n': b"not an event",
    }.items():
        with socket.create_connection(("127.0.0.1", server.wyoming_port), 20) as line:
            line.sendall(event)
            assert cause in line.makefile("rb").read()


def test_idle_callers_are_ended_and_lose_no_words(server):
    with server.call() as line, socket.create_connection(("127.0.0.1", server.port), 20) as mute:
        said(line, SPEECH)
        assert reply(line)["text"] == KITCHEN_TEXT
        assert "for 3 s" in reply(line)["error"]
        with contextlib.suppress(ConnectionResetError):
            assert mute.recv(1) == b""


def test_a_caller_that_reads_nothing_is_held_back_and_then_ended(server):
    upgrade = "GET / HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
    chunks = (b"\x82\x82" + bytes(6)) * 10000  # each has a mask and one sample
    before = server.metric("process_resident_memory_bytes")
    with socket.create_connection(("127.0.0.1", server.port), 30) as line:
        line.sendall(upgrade.encode())
        line.recv(1000)
        with pytest.raises(ConnectionError):
            for _ in range(2000):
                line.sendall(chunks)
    assert server.metric("process_resident_memory_bytes") - before < 50e6


def test_changed_files_are_reloaded_and_a_broken_edit_is_not(tmp_path):
    main, part, lm = tmp_path / "main.gram", tmp_path / "part.gram", tmp_path / "home.arpa"
    main.write_text(JSGF + "import <part.room>; public <on> = turn on the light in the <room>;")
    part.write_text("#JSGF V1.0; grammar part; public <room> = kitchen {room=1};")
    lm.write_text(HOME_LM.read_text())
    with serving("--grammar", main, "--named-lm", f"talk={lm}") as server, server.call() as line:

        def slots():
            return [each["slots"] for each in said(line, SPEECH + SECOND) if "slots" in each]

        assert slots() == [{"room": 1}]
        part.write_text(part.read_text().replace("=1", "=2"))
        eventually(lambda: "'default' is reloaded" in server.log, 30)
        assert slots() == [{"room": 2}]
        part.write_text(part.read_text().replace("=2};", "=3} | (;"))
        eventually(lambda: "part.gram:1:" in server.log, 30)
        assert slots() == [{"room": 2}]
        part.write_text(part.read_text().replace(" | (", ""))
        lm.write_text(lm.read_text().replace("kitchen", "kitchin"))
        eventually(lambda: server.log.count("is reloaded") == 3, 30)
        assert slots() == [{"room": 3}] and server.log.count("stays in use") == 1
        assert server.finals(name="talk")[0]["text"].endswith("kitchin")


def test_sigterm_finishes_open_utterances():
    with (
        serving("--grammar", "lights") as server,
        server.call() as speaker,
        server.call() as stalled,
    ):
        said(stalled, SPEECH)
        said(speaker, SPEECH[:40000])
        server.process.send_signal(signal.SIGTERM)
        eventually(lambda: "stopping" in server.log)
        said(speaker, SPEECH[40000:])
        speaker.send(SECOND)
        for line in (speaker, stalled):
            assert [json.loads(each)["text"] for each in line] == [KITCHEN_TEXT]
            assert line.close_code == 1001
        assert server.process.wait(20) == 0


def test_a_port_is_shared_only_when_that_is_asked(server):
    with (
        pytest.raises(AssertionError, match="--share-port"),
        serving("--grammar", "yesno", "--port", server.port),
    ):
        pass
    with (
        serving("--grammar", "lights", "--share-port") as first,
        serving("--grammar", "lights", "--share-port", "--port", first.port),
    ):
        first.process.terminate()
        first.process.wait(20)
        assert first.finals()[0]["text"] == KITCHEN_TEXT

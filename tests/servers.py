"""`wfstasr serve` as a process of the tests' own, on loopback."""

import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from pathlib import Path

import soundfile
from conftest import KITCHEN, extra

SPEECH = soundfile.read(KITCHEN, dtype="int16")[0].tobytes()
SECOND = bytes(32000)
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def eventually(condition, seconds=120):
    end = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < end
        time.sleep(0.05)
    return value


class Server:
    def __init__(self, process, log):
        self.process, self._log = process, log
        eventually(lambda: "listening at" in self.log or process.poll() is not None)
        assert process.poll() is None, self.log
        self.port = int(re.search(r"listening at http://\S+:(\d+)", self.log)[1])
        wyoming = re.search(r"tcp://\S+:(\d+)", self.log)
        self.wyoming_port = wyoming and int(wyoming[1])
        self.url = f"http://127.0.0.1:{self.port}"

    @property
    def log(self):
        return self._log.read_text()

    def request(self, path, data=None, method=None, **headers):
        """The status, the text and the headers of the answer."""
        request = urllib.request.Request(self.url + path, data, headers, method=method)
        try:
            answer = _DIRECT.open(request, timeout=60)
        except urllib.error.HTTPError as error:
            answer = error
        with answer:
            return answer.status, answer.read().decode(), answer.headers

    def metric(self, name):
        return float(re.search(rf"^{re.escape(name)} (\S+)", self.request("/metrics")[1], re.M)[1])

    @contextlib.contextmanager
    def call(self, path="", options=None, **config):
        """A WebSocket that has been sent its config, for audio at 16 kHz."""
        connect = extra("websockets") and extra("websockets.sync.client").connect
        with connect(f"ws://127.0.0.1:{self.port}{path}", proxy=None, **options or {}) as line:
            line.send(json.dumps({"config": {"sample_rate": 16000} | config}))
            yield line

    def finals(self, audio=SPEECH, size=3200, **config):
        with self.call(**config) as line:
            replies = said(line, audio, size) + said(line, '{"eof" : 1}')
        return [reply for reply in replies if "partial" not in reply]


def reply(line):
    return json.loads(line.recv(60))


def said(line, audio, size=3200):
    """Send audio in chunks, or one text, and return the reply to each."""
    starts = range(0, len(audio), size)
    return [line.send(audio[start : start + size]) or reply(line) for start in starts]


@contextlib.contextmanager
def serving(*options, cwd=None, **environment):
    for package in ("aiohttp", "prometheus_client", "wyoming"):
        extra(package)
    command = [sys.executable, "-m", "wfstasr", "serve", "--port", "0", *map(str, options)]
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen(
            command, stdout=log, stderr=log, cwd=cwd, env=os.environ | environment
        )
        try:
            server = Server(process, Path(log.name))
            yield server
            assert "Traceback" not in server.log, server.log
        finally:
            process.kill()
            process.wait()

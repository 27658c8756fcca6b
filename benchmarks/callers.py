"""Callers of a server on this machine, who speak in real time. Every load has a bound in time."""

import asyncio
import contextlib
import json
import os
import socket
import subprocess
import time
from collections import deque
from pathlib import Path

from websockets.asyncio.client import connect

RATE = 16000
CHUNK_SECONDS = 0.02
CHUNK_BYTES = round(2 * RATE * CHUNK_SECONDS)
MOST_CALLERS = 200
_LONGEST_START = 300


@contextlib.contextmanager
def server_on_one_core(command):
    """`command` has a {port}. The callers keep to the other cores."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    cores = os.sched_getaffinity(0)
    process = subprocess.Popen(
        ["taskset", "-c", str(min(cores)), *command.format(port=port).split()]
    )
    os.sched_setaffinity(0, cores - {min(cores)} or cores)
    try:
        for _ in range(10 * _LONGEST_START):
            with socket.socket() as probe:
                if process.poll() is not None or not probe.connect_ex(("127.0.0.1", port)):
                    break
            time.sleep(0.1)
        yield f"ws://127.0.0.1:{port}", process.pid
    finally:
        os.sched_setaffinity(0, cores)
        process.kill()
        process.wait()


def megabytes(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * 4096 / 1e6


def cpu_seconds(pid):
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().split()[13:15])) / 100


def dial(url):
    return connect(url, compression=None, proxy=None, ping_interval=None, close_timeout=1)


async def speak(url, audio, config, stall_at=None, drop_at=None):
    """Make one call, and return its final results, each with its seconds after its chunk was due."""
    due_times, finals = deque(), []

    async def listen(line):
        async for reply in line:
            due = due_times.popleft()
            if '"partial"' not in reply:
                finals.append((json.loads(reply), time.monotonic() - due))

    due = time.monotonic()
    async with dial(url) as line:
        listening = asyncio.create_task(listen(line))
        await line.send(json.dumps({"config": {"sample_rate": RATE} | config}))
        for number, start in enumerate(range(0, len(audio), CHUNK_BYTES)):
            if number == drop_at:
                listening.cancel()
                line.transport.abort()
                return None
            due += 5 if number == stall_at else CHUNK_SECONDS
            await asyncio.sleep(due - time.monotonic())
            due_times.append(due)
            await line.send(audio[start : start + CHUNK_BYTES])
        due_times.append(due)
        await line.send('{"eof" : 1}')
        await listening
    return finals


async def keep_calling(count, seconds, call):
    """`count` callers arrive within five seconds, and each awaits `call()` again and again."""
    assert count <= MOST_CALLERS
    end = time.monotonic() + seconds

    async def caller(number):
        await asyncio.sleep(5 * number / count)
        while time.monotonic() < end:
            await call()

    async with asyncio.timeout(seconds + 120):
        await asyncio.gather(*map(caller, range(count)))

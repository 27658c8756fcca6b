"""The vosk package behind vosk-server's protocol: vosk_server_peer.py MODEL PORT."""

import asyncio
import json
import sys

import vosk
from websockets.asyncio.server import serve

vosk.SetLogLevel(-1)
MODEL = vosk.Model(sys.argv[1])


def reply(recognizer, chunk):
    return recognizer.Result() if recognizer.AcceptWaveform(chunk) else recognizer.PartialResult()


async def converse(socket):
    rate = json.loads(await socket.recv())["config"]["sample_rate"]
    recognizer = await asyncio.to_thread(vosk.KaldiRecognizer, MODEL, rate)
    async for message in socket:
        if isinstance(message, str):
            await socket.send(await asyncio.to_thread(recognizer.FinalResult))
            return
        await socket.send(await asyncio.to_thread(reply, recognizer, message))


async def run():
    async with serve(converse, "127.0.0.1", int(sys.argv[2]), compression=None) as server:
        await server.serve_forever()


asyncio.run(run())

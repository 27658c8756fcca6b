"""Voice commands in real rooms: coffee orders in noise, other speech, babble, chatter and digits.

The recorded noises and these sets are for reporting only. The confidence of models with HMMs was
fitted on the even-numbered orders, in other noises, and digits, so `--every 2 --first 1` takes the
unseen ones.
"""

import json
import logging
import subprocess
import sys
from functools import cache

import numpy as np
import soundfile
from harness import DEV, SHARED, chosen, files_of, main, model_name, row, transcripts
from rejection_tasks import RATE, tasks

import wfstasr

COFFEE, NOISE = SHARED / "data/coffee", SHARED / "data/noise"
DIGITS = "zero one two three four five six seven eight nine"


@cache
def _model():
    return wfstasr.load_model(model_name())


def _recognizer(grammar):
    return wfstasr.Recognizer(model=_model(), grammar=grammar)


def _percent(truths):
    return f"{100 * np.mean(truths):.1f}%"


def _orders():
    lines = (COFFEE / "slots.jsonl").read_text("utf-8").splitlines()
    slots = {order["id"]: order["slots"] for order in map(json.loads, lines)}
    return {id: slots[id] for id in chosen(slots)}


def _mixed(work, noise, decibels):
    folder = work / "coffee" / f"{noise}-{decibels}"
    if not folder.exists():
        paths = SHARED / "tools/mix-noise", COFFEE / "audio", NOISE / f"{noise}.flac"
        subprocess.run([sys.executable, *paths, str(decibels), folder], check=True)
    return folder


@cache
def _coffee_row(name, folder):
    """Print the row, if it is new, and return the share that is right."""
    asr, outcomes = _recognizer(COFFEE / "coffee.gram"), []
    for id, slots in _orders().items():
        result = asr.decode(folder / f"{id}.flac")
        match = asr.graph.grammar.match(result.guess)
        outcomes.append((result.accepted, bool(match) and match.slots == slots, result.confidence))
    accepted, is_right, chances = map(np.array, zip(*outcomes))
    row(
        f"Coffee, {name}",
        "",
        f"{_percent(accepted & is_right)} right ({_percent(is_right)} without rejection)",
        f"{_percent(accepted & ~is_right)} accepted with a wrong slot; "
        f"mean confidence {chances.mean():.2f}",
    )
    return np.mean(accepted & is_right)


def coffee(work):
    _coffee_row("clean", COFFEE / "audio")
    for noise, decibels in (("kitchen", 12), ("kitchen", 6), ("babble", 12)):
        _coffee_row(f"{noise} at {decibels} dB", _mixed(work, noise, decibels))


def kitchen(work):
    shares = [
        _coffee_row(f"kitchen at {n} dB", _mixed(work, "kitchen", n)) for n in range(6, 25, 3)
    ]
    row("Coffee, kitchen, mean of 6 to 24 dB", "Rhino 98.1%", _percent(shares))


def _accepted(asr, folder):
    return [asr.decode(path).accepted for path in files_of(folder).values()]


def commands(work):
    folder = SHARED / "data/commands"
    asr = _recognizer(folder / "commands.gram")
    said = transcripts((folder / "in-grammar/text").read_text("utf-8").lower())
    results = {id: asr.decode(path) for id, path in files_of(folder / "in-grammar").items()}
    row(
        "`commands`, whole sentences",
        "",
        f"{_percent([result.text == said[id] for id, result in results.items()])} right "
        f"({_percent([result.guess == said[id] for id, result in results.items()])} "
        "without rejection)",
    )
    row(
        "Other speech, `commands`",
        "",
        f"{_percent(_accepted(asr, folder / 'out-of-grammar'))} accepted",
    )


def others(work):
    accepted = _accepted(_recognizer(COFFEE / "coffee.gram"), DEV)
    row("Other speech, `coffee`", "", f"{_percent(accepted)} accepted")


def lists(work):
    for task in tasks(1):
        if task.name not in ("200 words", "2,000 words"):
            continue
        asr, inside, outside = _recognizer(task.grammar), [], []
        for number in chosen(range(len(task.clips))):
            samples, said = task.clips[number]
            if said:
                result = asr.decode(samples, sample_rate=RATE)
                if task.grammar.match(said):
                    inside.append(result.text == said)
                else:
                    outside.append(result.accepted)
        row(
            f"Other speech, {task.name}",
            "",
            f"{_percent(outside)} accepted",
            f"{_percent(inside)} of its own words right",
        )


def _streamed(asr, samples):
    with asr.stream(RATE) as stream:
        chunks = np.array_split(samples, len(samples) // RATE + 1)
        return [result for chunk in chunks for result in stream.feed(chunk)] + stream.finish()


def babble(work):
    """The minute of babble is played at ten speeds, so that no minute repeats another."""
    import soxr

    minute = soundfile.read(NOISE / "babble.flac", dtype="float32")[0]
    speeds = chosen(np.linspace(0.955, 1.045, 10))
    samples = np.concatenate([soxr.resample(minute, RATE * speed, RATE) for speed in speeds])
    for name in ("lights", "yesno"):
        count = sum(result.accepted for result in _streamed(_recognizer(name), samples))
        row(f"False commands in babble, `{name}`", "", f"{count} in {len(speeds)} minutes")


def chatter(work):
    """Three seconds of reading end 0.3 s before each order's first word."""
    asr, alone, after = _recognizer(COFFEE / "coffee.gram"), 0, 0
    readings = sorted((DEV / "audio").iterdir())
    orders = list(_orders().items())[:40]
    for (id, slots), reading in zip(orders, readings[::5]):
        samples = soundfile.read(COFFEE / f"audio/{id}.flac", dtype="float32")[0]
        heard = [result for result in _streamed(asr, samples) if result.slots == slots]
        if heard:
            order = samples[max(int(RATE * (heard[0].words[0].start - 0.3)), 0) :]
            talk = soundfile.read(reading, dtype="float32")[0][: 3 * RATE]
            both = np.append(talk * np.abs(order).max() / np.abs(talk).max(), order)
            alone += 1
            after += any(result.slots == slots for result in _streamed(asr, both))
    row(
        "Orders after chatter, in a stream",
        "",
        f"{after} of the {alone} heard alone, of {len(orders)}",
    )


def digits(work):
    folder, asr = SHARED / "data/digits", _recognizer(DIGITS.split())
    said = transcripts((folder / "text").read_text("utf-8"))
    results = {id: asr.decode(path) for id, path in files_of(folder).items()}
    row(
        "`digits`, as a list of ten words",
        "",
        f"{_percent([result.text == said[id] for id, result in results.items()])} right "
        f"({_percent([result.guess == said[id] for id, result in results.items()])} "
        "without rejection)",
    )


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    parts = [coffee, kitchen, commands, others, lists, babble, chatter, digits]
    main(__doc__, parts, takes_part=True, takes_model=True)

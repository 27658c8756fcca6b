"""Wake phrases with the English model, beside PocketSphinx's keyword search.

Many phrases are listened for at once, and an hour counts once for each phrase that could have
given a false alarm in it. `tuning` is what the default threshold was chosen on. It shares no
speaker, phrase or noise with `misses`. `spoken` needs the program `piper`, from `piper-tts`.
"""

import json
import subprocess
import time
from collections import defaultdict
from dataclasses import dataclass

import noises
import numpy as np
import pocketsphinx
import soundfile
import soxr
from harness import DEV, SHARED, chosen, faster, main, row, transcripts

import wfstasr
from wfstasr.decoding import streaming
from wfstasr.decoding.wake_phrases import DEFAULT_THRESHOLD
from wfstasr.decoding.waking import Gate

RATE = 16000
COFFEE = SHARED / "data/coffee"
ORDERED = ["triple shot", "medium roast", "iced mocha", "brown sugar", "house coffee"]
INVENTED = ["hey computer", "okay jarvis", "hello marvin", "hey mycroft", "wake up zorba"]
VOICES = ["en_US-john-medium", "en_US-ljspeech-medium"]
COMMANDS = ["turn on the light in the kitchen", "turn off the light"]


@dataclass
class Talk:
    """Utterances in one stream. It says nothing about the `unjudged` phrases' false alarms."""

    files: list
    texts: list
    unjudged: tuple = ()


def reading(half):
    """A stream for each of half of libri-dev's speakers."""
    texts, talks = transcripts((DEV / "text").read_text()), defaultdict(lambda: Talk([], []))
    speakers = sorted({id.split("-")[0] for id in texts})[half::2]
    for id in chosen(id for id in texts if id.split("-")[0] in speakers):
        talk = talks[id.split("-")[0]]
        talk.files.append(DEV / f"audio/{id}.flac")
        talk.texts.append(texts[id].lower())
    return list(talks.values())


def ordering():
    """A stream for each coffee order. Only its slots are known, and they sound alike."""
    lines = map(json.loads, (COFFEE / "slots.jsonl").read_text().splitlines())
    texts = {line["id"]: " , ".join(line["slots"].values()) for line in lines}
    return [Talk([COFFEE / f"audio/{id}.flac"], [texts[id]], ORDERED) for id in chosen(texts)]


def phrases_in(talks):
    """From each utterance, two or three words of 8 to 12 phones, as usual wake phrases have."""
    lexicon, phrases = wfstasr.Pronunciations().lexicon, set()
    for words in (text.split() for talk in talks for text in talk.texts):
        sizes = [len(found[0][0].split()) if (found := lexicon.lookup(w)) else 99 for w in words]
        spans = [(n, n + count) for count in (2, 3) for n in range(len(words) - count + 1)]
        # A phrase with "a" or "of" at its edge is hardly more than its other words.
        fit = [(a, b) for a, b in spans if 8 <= sum(sizes[a:b]) <= 12 and min(sizes[a:b]) >= 3]
        phrases.update(" ".join(words[a:b]) for a, b in fit[:1])
    return sorted(phrases)


def recorded(name):
    return np.tile(soundfile.read(SHARED / f"data/noise/{name}.flac")[0], 2)


def played(talk, noise, decibels, random):
    """A talk's samples, and the time at which each utterance ends."""
    parts = [soundfile.read(file)[0] for file in talk.files]
    if noise is not None:
        parts = [noises.mixed(part, noise, decibels, random) for part in parts]
    return np.concatenate(parts), np.cumsum([len(part) for part in parts]) / RATE


class Sleeper(Gate):
    """A gate that notes every phrase that it judges, and sleeps on to hear the others."""

    def _hits(self, first, end):
        self.wakings.extend(hit for hit, _ in super()._hits(first, end))
        return []


def our_spotter(phrases):
    asr = wfstasr.Recognizer(grammar="yesno")

    def spot(samples):
        streaming.Gate = Sleeper
        stream = asr.stream(RATE, wake=phrases, wake_threshold=0)
        streaming.Gate = Gate
        hits, started = [], time.process_time()
        for start in range(0, len(samples), RATE):
            stream.feed(samples[start : start + RATE])
            hits += stream.wakings
        stream.finish()
        hits = [(w.word, w.start, w.end, w.confidence) for w in hits + stream.wakings]
        return hits, time.process_time() - started

    spot(np.zeros(RATE))
    return spot


def their_spotter(phrases, work):
    (work / "phrases").write_text("".join(f"{phrase} /1e-50/\n" for phrase in phrases))
    decoder = pocketsphinx.Decoder(lm=None, kws=str(work / "phrases"), loglevel="FATAL")

    def spot(samples):
        started = time.process_time()
        decoder.start_utt()
        for start in range(0, len(samples), RATE):
            decoder.process_raw((samples[start : start + RATE] * 32767).astype("<i2").tobytes())
        decoder.end_utt()
        segments = decoder.seg() or ()
        hits = [(s.word.strip(), s.start_frame / 100, s.end_frame / 100, s.prob) for s in segments]
        return hits, time.process_time() - started

    return spot


class Trials:
    """The best score for each phrase that was said, and the scores of the false alarms."""

    def __init__(self):
        self.said, self.false, self.hours, self.seconds = [], [], 0.0, 0.0

    def add(self, talk, ends, phrases, hits, seconds):
        self.seconds += seconds
        best = {}
        for phrase, start, end, score in hits:
            key = phrase, min(np.searchsorted(ends, (start + end) / 2), len(ends) - 1)
            best[key] = max(score, best.get(key, 0))
        for number, (text, length) in enumerate(zip(talk.texts, np.diff(ends, prepend=0))):
            for phrase in phrases:
                score = best.get((phrase, number), -1)
                if f" {phrase} " in f" {text} ":
                    self.said.append(score)
                elif phrase not in talk.unjudged:
                    self.false.append(score)
                    self.hours += length / 3600

    def at(self, threshold):
        misses = 100 * np.mean(np.array(self.said) < threshold)
        alarms = np.sum(np.array(self.false) >= threshold) / self.hours
        return f"{misses:.1f}% missed, {alarms:.2f} false alarms an hour"

    def at_one_an_hour(self):
        highest_refused = sorted(self.false, reverse=True)[int(self.hours)]
        return f"{100 * np.mean(np.array(self.said) <= highest_refused):.1f}%"


def trials(spot, talks, phrases, noise_for, decibels):
    found, random = Trials(), np.random.default_rng(0)
    for number, talk in enumerate(talks):
        samples, ends = played(talk, noise_for(number), decibels, random)
        found.add(talk, ends, phrases, *spot(samples))
    return found


def synthetic(number):
    kinds = (*noises.SYNTHETIC, noises.babble)
    return noises.noise(kinds[number % len(kinds)], number, 40)


def tuning(work):
    talks = reading(0)
    phrases = phrases_in(talks)
    spot = our_spotter(phrases)
    for name, noise_for in (("quiet", lambda _: None), ("synthetic noise at 12 dB", synthetic)):
        ours = trials(spot, talks, phrases, noise_for, 12)
        for threshold in (0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95):
            row(f"Threshold {threshold}, {name}", "", ours.at(threshold))


def misses(work):
    talks = reading(1)
    phrases = phrases_in(talks) + ORDERED
    talks += ordering()
    spotters = their_spotter(phrases, work), our_spotter(phrases)
    for name in ("quiet", "kitchen", "babble"):
        noise = None if name == "quiet" else recorded(name)
        theirs, ours = (trials(s, talks, phrases, lambda _, n=noise: n, 12) for s in spotters)
        place = name if noise is None else f"{name} at 12 dB"
        row(
            f"Missed at one false alarm an hour, {place}",
            f"{theirs.at_one_an_hour()}, {theirs.seconds:.3g} s",
            f"{ours.at_one_an_hour()}, {ours.seconds:.3g} s",
            f"{len(ours.said)} said, {ours.hours:.0f} hours of {len(phrases)} phrases; "
            + faster(theirs.seconds, ours.seconds),
        )
        row(f"At the default threshold, {place}", "", ours.at(DEFAULT_THRESHOLD))


def synthesised(work, voice, texts):
    from huggingface_hub import hf_hub_download

    folder = work / voice
    if not folder.exists():
        region, name, quality = voice.split("-")
        path = f"en/{region}/{name}/{quality}/{voice}.onnx"
        hf_hub_download("rhasspy/piper-voices", f"{path}.json")
        model = hf_hub_download("rhasspy/piper-voices", path)
        lines = "".join(f"{text}.\n" for text in texts).encode()
        command = ["piper", "-m", model, "-d", folder]
        subprocess.run(command, input=lines, check=True, capture_output=True)
    sounds = (soundfile.read(file) for file in sorted(folder.glob("*.wav")))
    return {text: soxr.resample(*sound, RATE) for text, sound in zip(texts, sounds, strict=True)}


def spoken(work):
    """Invented phrases and a command from Piper's voices, through streams at their defaults."""
    breaths = [f"{phrase} {command}" for phrase in INVENTED for command in COMMANDS]
    voices = [synthesised(work, voice, INVENTED + COMMANDS + breaths) for voice in VOICES]
    chatter = soundfile.read(reading(1)[0].files[0])[0][: 3 * RATE]
    pause, kitchen = np.zeros(RATE), recorded("kitchen")
    ways = {
        "in one breath": lambda said, phrase, command: [said[f"{phrase} {command}"]],
        "with a pause": lambda said, phrase, command: [said[phrase], pause, pause, said[command]],
        "after chatter": lambda said, phrase, command: [chatter, said[f"{phrase} {command}"]],
    }
    asr, random = wfstasr.Recognizer(grammar="lights"), np.random.default_rng(0)
    cases = [(said, p, command) for said in voices for p in INVENTED for command in COMMANDS]
    for way, parts in ways.items():
        for place, decibels in (("quiet", 50), ("kitchen at 12 dB", 12)):
            woken = right = 0
            for said, phrase, command in cases:
                samples = np.concatenate([pause, *parts(said, phrase, command), pause, pause])
                stream = asr.stream(RATE, wake=phrase)
                results = stream.feed(noises.mixed(samples, kitchen, decibels, random))
                wakings = stream.wakings
                results += stream.finish()
                woken += bool(wakings + stream.wakings)
                right += [result.text for result in results] == [command]
            row(f"A command {way}, {place}", "", f"{woken} woke, {right} right", f"of {len(cases)}")


def cost(work):
    """The CPU time of a stream that sleeps, with one phrase, in chunks as `listen` gives it."""
    speech = played(reading(1)[0], None, 0, None)[0]
    asr = wfstasr.Recognizer(grammar="lights")
    theirs = their_spotter(INVENTED[:1], work)
    asr.stream(RATE, wake=INVENTED[0]).feed(speech[: 5 * RATE])
    for name, samples in (("speech", speech), ("kitchen noise", recorded("kitchen")[: 60 * RATE])):
        stream, started = asr.stream(RATE, wake=INVENTED[0]), time.process_time()
        for start in range(0, len(samples), RATE // 4):
            stream.feed(samples[start : start + RATE // 4])
        ours = time.process_time() - started
        seconds = theirs(samples)[1], ours
        shares = (f"{100 * each * RATE / len(samples):.1f}% of a core" for each in seconds)
        row(f"Asleep in {name}", *shares)


if __name__ == "__main__":
    main(__doc__, [misses, spoken, cost, tuning], takes_part=True)

"""Real recordings, on chapters that are joined from libri-dev. It needs ctc-segmentation.

`--every 2 --first 1` takes other speakers than those on which the costs of forgiving were chosen.
"""

import json
import random
import textwrap
from itertools import cycle, islice

import av
import numpy as np
import soundfile
from harness import (
    DEV,
    SHARED,
    WFSTASR,
    chosen,
    main,
    model_name,
    row,
    run,
    timed,
    transcripts,
    wer,
)

import wfstasr
from wfstasr.acoustic.frames import utterance_of
from wfstasr.acoustic.hearing import Hearing
from wfstasr.acoustic.scores import log_softmax

RATE = 16000
PARAKEET = "nvidia/parakeet-ctc-0.6b"
SAID = transcripts((DEV / "text").read_text())


def samples(id):
    return soundfile.read(next((DEV / "audio").glob(f"{id}.*")), dtype="int16")[0]


def chapter(ids):
    return np.concatenate([part for id in ids for part in (samples(id), samples(id)[:3200])])


def prose(sentences):
    return textwrap.fill(" ".join(" ".join(words).capitalize() + "." for words in sentences), 70)


def imperfect(ids, seed=0):
    """Audio with an introduction, its faithful sentences, and those of a text with mistakes.

    Each word of the last comes with its number among the faithful ones, or why it has none.
    """
    chance = random.Random(seed)
    others = [
        id for id in SAID if id.split("-")[0] not in {each.split("-")[0] for each in ids}
    ] or ids
    vocabulary = sorted({word for id in SAID for word in SAID[id].split()})
    introduction = [id for id in others if len(samples(id)) > 7 * RATE][:2]
    faithful = [SAID[id].split() for id in [*introduction, *ids]]
    count, text = sum(map(len, faithful[:2])), []
    for words in faithful[2:]:
        if chance.random() < 0.06:
            unread = SAID[chance.choice(others)].split()
            text.append(
                [(word, "unread") for word in (unread if others is not ids else unread[::-1])]
            )
        if chance.random() > 0.06:
            text.append(
                [
                    (chance.choice(vocabulary), "changed")
                    if chance.random() < 0.03
                    else (word, count + n)
                    for n, word in enumerate(words)
                ]
            )
        count += len(words)
    return chapter([*introduction, *ids]), faithful, text


def places(result, words):
    """The number in `words` of each aligned word, as the mismatches tell."""
    numbers, number = [], 0
    missing = [each for each in result.mismatches if each.text]
    for word in result.words:
        while missing and missing[0].start < word.start + 1e-6:
            number += len(missing.pop(0).text.split())
        assert word.word.lower() == words[number], (word, words[number])
        numbers.append(number)
        number += 1
    return numbers


def judge(aligner, ids, seed=0):
    audio, faithful, text = imperfect(ids, seed)
    flat = [word for words in faithful for word in words]
    whole = aligner.align(audio, prose(faithful), sample_rate=RATE)
    truth = dict(zip(places(whole, flat), whole.words))
    written = [pair for sentence in text for pair in sentence]
    spoilt = prose([word for word, _ in sentence] for sentence in text)
    result, seconds = timed(aligner.align, audio, spoilt, sample_rate=RATE)
    found = dict(zip(places(result, [word for word, _ in written]), result.words))
    matching = [(n, truth[place]) for n, (_, place) in enumerate(written) if place in truth]
    near = sum(
        n in found and max(abs(found[n].start - own.start), abs(found[n].end - own.end)) < 0.1001
        for n, own in matching
    )

    def with_times(kind):
        numbers = [n for n, (_, place) in enumerate(written) if place == kind]
        return f"{sum(n in found for n in numbers)} of {len(numbers)} {kind} words get times"

    return (
        f"{near / len(matching):.1%} of {len(matching):,} matching words within 100 ms; "
        f"{with_times('unread')}; {with_times('changed')}; the faithful text loses "
        f"{len(flat) - len(truth)} of {len(flat):,} words and has {len(whole.mismatches)} mismatches; "
        f"{seconds:.3g} s for {len(audio) / RATE:.0f} s"
    )


def half():
    """The utterances of every second speaker."""
    speakers = chosen({id.split("-")[0] for id in SAID})
    return [id for id in SAID if id.split("-")[0] in speakers]


def forgiving(work):
    row("An imperfect transcript", "", judge(wfstasr.Aligner(model=model_name()), half()))


class CtcSegmentation:
    """The peer, on Parakeet's scores from here. Each word is one of its utterances."""

    def __init__(self):
        from huggingface_hub import hf_hub_download
        from tokenizers import Tokenizer

        self._model = wfstasr.load_model(PARAKEET)
        self._tokenizer = Tokenizer.from_file(hf_hub_download(PARAKEET, "tokenizer.json"))

    def align(self, audio, text, sample_rate):
        import ctc_segmentation as peer

        model, words = self._model, text.lower().replace(".", "").split()
        scores = Hearing(model).unadapted(utterance_of(audio, model, sample_rate)).all_scores()
        config = peer.CtcSegmentationParameters(
            char_list=list(map(str, range(model.pdf_count))),
            blank=model.pdf_count - 1,
            index_duration=model.frame_seconds,
        )
        encode = self._tokenizer.encode
        pieces = [np.array(encode(word, add_special_tokens=False).ids) for word in words]
        truth, starts = peer.prepare_token_list(config, pieces)
        times, chances, _ = peer.ctc_segmentation(config, log_softmax(scores), truth)
        spans = peer.determine_utterance_segments(config, starts, chances, times, words)
        found = [
            wfstasr.Word(w, start, end, 0, None, "") for w, (start, end, _) in zip(words, spans)
        ]
        return wfstasr.Result("", found)


def parakeet(work):
    aligners = CtcSegmentation(), wfstasr.Aligner(model=PARAKEET)
    row(
        "The same with Parakeet, beside ctc-segmentation",
        *(judge(each, half()[:35]) for each in aligners),
    )


def hour(work):
    audio, _, text = imperfect(list(islice(cycle(SAID), 440)))
    soundfile.write(work / "hour.wav", audio[: 3700 * RATE], RATE)
    (work / "hour.txt").write_text(prose([word for word, _ in sentence] for sentence in text))
    run(
        f"{WFSTASR} align {min((DEV / 'audio').iterdir())} --words 'he hoped there would be stew for all of us'"
    )
    row(
        f"Aligning {min(len(audio) / RATE, 3700):.0f} s of that",
        "",
        run(f"{WFSTASR} align {work}/hour.wav"),
    )


def errors(path, ids, channel=None, options=""):
    words = json.loads(run(f"{WFSTASR} decode {path} --format json {options}").stdout)["words"]
    heard = " ".join(word["word"] for word in words if word["channel"] == channel)
    return wer({"all": heard}, {"all": " ".join(SAID[id] for id in ids)})


def channels(work):
    readers = half()[:15], half()[-15:]
    tracks = [chapter(ids) for ids in readers]
    both = np.zeros((max(map(len, tracks)), 2), np.int16)
    for number, track in enumerate(tracks):
        both[: len(track), number] = track
        soundfile.write(work / f"{number}.wav", track, RATE)
    soundfile.write(work / "call.wav", both, RATE)
    for number, ids in enumerate(readers):
        alone = errors(work / f"{number}.wav", ids)
        row(f"Channel {number} of two", f"alone: {alone}", errors(work / "call.wav", ids, number))


def containers(work):
    ids = half()
    audio = chapter(ids)
    soundfile.write(work / "talk.wav", audio, RATE)
    for name, rate in {"talk.m4a": 44100, "talk.mp4": 48000}.items():
        with av.open(work / name, "w") as container:
            stream = container.add_stream("aac", rate, layout="mono", bit_rate=96000)
            frame = av.AudioFrame.from_ndarray(audio[None], "s16", "mono")
            frame.rate = RATE
            container.mux(stream.encode(frame) + stream.encode())
    row(
        "WAV; M4A; MP4",
        "",
        "; ".join(errors(work / f"talk.{kind}", ids) for kind in ("wav", "m4a", "mp4")),
    )


def jobs(work):
    soundfile.write(work / "long.wav", chapter(list(SAID)), RATE)
    one, two = (run(f"{WFSTASR} decode {work}/long.wav --jobs {count}") for count in (1, 2))
    assert one.stdout == two.stdout
    total = wer(transcripts(one.stdout), {"long": " ".join(SAID.values())})
    row(
        "One long file, with one job and with two",
        "",
        f"{one}; {two}; {total}",
        f"{one.seconds / two.seconds:.2f} times",
    )


def wrapped(work):
    """The text is sampled from the grammar. The reference is what the grammar itself hears."""
    coffee = SHARED / "data/coffee"
    grammar = wfstasr.Grammar.read(coffee / "coffee.gram")
    sentences = [each.split() for each in wfstasr.grammar.sample(grammar, 3000, seed=0)]
    (work / "clean.txt").write_text("\n".join(map(" ".join, sentences)))
    text = " ".join(" ".join(words).capitalize() + "." for words in sentences)
    for name, digits in {"eight": 8, "twelve": 12, "sixteen": 16, "twenty": 20}.items():
        text = text.replace(f"{name} ounce", f"{digits} oz.")
    (work / "wrapped.txt").write_text(textwrap.fill(text, 60))
    files = sorted((coffee / "audio").iterdir())[:100]
    said = {r.id: r.guess for r in wfstasr.Recognizer(grammar=grammar).decode_all(files)}
    cells = []
    for name in ("clean", "wrapped"):
        asr = wfstasr.Recognizer(lm=wfstasr.ngram.train(work / f"{name}.txt"), confidence=False)
        cells.append(f"{name}: {wer({r.id: r.text for r in asr.decode_all(files)}, said)}")
    row("An LM for `coffee`", *cells)


if __name__ == "__main__":
    main(
        __doc__,
        [forgiving, parakeet, hour, channels, containers, jobs, wrapped],
        takes_part=True,
        takes_model=True,
    )

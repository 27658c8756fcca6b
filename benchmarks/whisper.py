"""Whisper base: beside faster-whisper, and with a grammar, the full LM and hotwords.

It needs faster-whisper, and PyTorch to convert the peer's model, unless WORK/faster-whisper-base
has that already. Words are compared without case or punctuation, and numerals count as errors.
"""

import argparse
import logging
import re
import sys
from unittest import mock

import numpy as np
from harness import DEV, FULL_LM, ROOT, WFSTASR, faster, main, row, run, transcripts, wer
from neural import BIAS, SAID, change
from rapidfuzz.distance import Levenshtein
from text_confidence import COFFEE, RATE, coffee_audio, coffee_orders, samples_of

import wfstasr

MODEL = "openai/whisper-base"
OPTIONS = argparse.Namespace(every=1)
PEER = """
import sys, soundfile
from faster_whisper import WhisperModel

model = WhisperModel(sys.argv[1], compute_type="int8", cpu_threads=1)
for id, path in map(str.split, open(sys.argv[2])):
    samples = soundfile.read(path, dtype="float32")[0]
    parts, _ = model.transcribe(
        samples, language="en", beam_size=1, temperature=0, without_timestamps=True
    )
    print(id, "".join(part.text for part in parts))
"""


def files():
    paths = sorted(transcripts((DEV / "wav.scp").read_text()).items())
    return {id: DEV / path for id, path in paths[:: OPTIONS.every]}


def plain(text):
    return " ".join(re.sub(r"[^\w' ]", "", re.sub("[-—]", " ", text.lower())).split())


def errors(heard):
    return wer({id: plain(text) for id, text in heard.items()}, {id: SAID[id] for id in heard})


def speed(work):
    """The peer is told the language, and gives no word times. We detect it, and give them."""
    peer, data = work / "faster-whisper-base", work / "whisper-data"
    if not peer.exists():
        run(
            f"{sys.executable} -m ctranslate2.converters.transformers --model {MODEL} --output_dir {peer} "
            "--copy_files tokenizer.json preprocessor_config.json --quantization int8"
        )
    data.mkdir(exist_ok=True)
    (data / "wav.scp").write_text("".join(f"{id} {path}\n" for id, path in files().items()))
    (work / "whisper_peer.py").write_text(PEER)
    run(f"{WFSTASR} decode {ROOT}/examples/kitchen.wav --model {MODEL}")  # this prepares the model
    theirs = run(f"{sys.executable} {work}/whisper_peer.py {peer} {data}/wav.scp")
    ours = run(f"{WFSTASR} decode {data} --model {MODEL}")
    row(
        "Whisper base, no G",
        f"faster-whisper: {theirs}, {errors(transcripts(theirs.stdout))}",
        f"{ours}, {errors(transcripts(ours.stdout))}",
        faster(theirs.seconds, ours.seconds),
    )


def coffee(work):
    asr, orders = wfstasr.Recognizer(model=MODEL, grammar=COFFEE), coffee_orders()[:: OPTIONS.every]
    results = [(asr.decode(coffee_audio(id), sample_rate=RATE), slots) for id, slots in orders]
    right = sum(result.accepted and result.slots == slots for result, slots in results)
    rejected = sum(not result.accepted for result, _ in results)
    share = f"{right} of {len(orders)} right ({100 * right / len(orders):.1f}%)"
    row("Whisper base on coffee", "", share, f"{rejected} rejected")


def time_errors(words, aligned):
    """How far each start and end of the words that both have is from the alignment's."""
    edits = Levenshtein.opcodes([plain(w.word) for w in words], [w.word.lower() for w in aligned])
    for edit in (edit for edit in edits if edit.tag == "equal"):
        for word, other in zip(words[edit.src_start : edit.src_end], aligned[edit.dest_start :]):
            yield abs(word.start - other.start), abs(word.end - other.end)


def libri_dev(work):
    """Each utterance is encoded once for its three searches."""
    model, aligner = wfstasr.load_model(MODEL), wfstasr.Aligner()
    free, with_lm = wfstasr.Recognizer(model=model), wfstasr.Recognizer(model=model, lm=FULL_LM)
    kind, encoded = type(model.predictor), {}
    encode = kind.encode

    def encode_once(predictor, samples):
        if samples.tobytes() not in encoded:
            encoded[samples.tobytes()] = encode(predictor, samples)
        return encoded[samples.tobytes()]

    own, by_lm, biased, gaps = {}, {}, {}, []
    with mock.patch.object(kind, "encode", encode_once):
        for id, path in files().items():
            encoded.clear()
            samples = samples_of(path)
            result = free.decode(samples, sample_rate=RATE)
            own[id] = plain(result.text)
            by_lm[id] = with_lm.decode(samples, sample_rate=RATE).text
            biased[id] = plain(free.decode(samples, sample_rate=RATE, hotwords=BIAS[id]).text)
            gaps += time_errors(result.words, aligner.align(path, SAID[id]).words)
    starts, ends = 100 * np.mean(np.array(gaps) < 0.1005, axis=0)
    row("Whisper base with the full LM", f"no LM: {errors(own)}", errors(by_lm))
    row("Whisper base, errors with each utterance's hotwords", "", change(own, biased))
    row("Whisper base, times within 100 ms", "", f"{starts:.0f}% of starts, {ends:.0f}% of ends")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("--every", type=int, default=1)
    sys.argv[1:] = parser.parse_known_args(namespace=OPTIONS)[1]
    logging.disable(logging.WARNING)
    main(f"{__doc__}\n--every N takes every Nth utterance.", [speed, coffee, libri_dev])

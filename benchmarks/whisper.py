"""Whisper base: beside faster-whisper, and with a grammar, the full LM and hotwords.

It needs faster-whisper, and PyTorch to convert the peer's model, unless WORK/faster-whisper-base
has that already. Words are compared without case or punctuation, and numerals count as errors.
"""

import logging
import sys
from unittest import mock

from harness import (
    DEV,
    FULL_LM,
    ROOT,
    WFSTASR,
    chosen,
    data_folder,
    faster,
    files_of,
    main,
    row,
    run,
    transcripts,
)
from neural import BIAS, SAID, change
from neural_trials import COFFEE, RATE, coffee_audio, coffee_orders, samples_of
from written import errors, plain, time_errors, within_100_ms

import wfstasr

MODEL = "openai/whisper-base"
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


def speed(work):
    """The peer is told the language, and gives no word times. We detect it, and give them."""
    peer, data = work / "faster-whisper-base", data_folder(work / "whisper-data", files_of(DEV))
    if not peer.exists():
        run(
            f"{sys.executable} -m ctranslate2.converters.transformers --model {MODEL} --output_dir {peer} "
            "--copy_files tokenizer.json preprocessor_config.json --quantization int8"
        )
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
    asr, orders = wfstasr.Recognizer(model=MODEL, grammar=COFFEE), chosen(coffee_orders())
    results = [(asr.decode(coffee_audio(id), sample_rate=RATE), slots) for id, slots in orders]
    right = sum(result.accepted and result.slots == slots for result, slots in results)
    rejected = sum(not result.accepted for result, _ in results)
    share = f"{right} of {len(orders)} right ({100 * right / len(orders):.1f}%)"
    row("Whisper base on coffee", "", share, f"{rejected} rejected")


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
        for id, path in files_of(DEV).items():
            encoded.clear()
            samples = samples_of(path)
            result = free.decode(samples, sample_rate=RATE)
            own[id] = plain(result.text)
            by_lm[id] = with_lm.decode(samples, sample_rate=RATE).text
            biased[id] = plain(free.decode(samples, sample_rate=RATE, hotwords=BIAS[id]).text)
            gaps += time_errors(result.words, aligner.align(path, SAID[id]).words)
    row("Whisper base with the full LM", f"no LM: {errors(own)}", errors(by_lm))
    row("Whisper base, errors with each utterance's hotwords", "", change(own, biased))
    row("Whisper base, times within 100 ms", "", within_100_ms(gaps))


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    main(__doc__, [speed, coffee, libri_dev], takes_part=True)

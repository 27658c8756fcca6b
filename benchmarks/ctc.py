"""CTC models with an LM, hotwords, grammars and streams, and the times of their words."""

import json
import logging
import random
import time

import neural
import numpy as np
import soundfile
from harness import DEV, FULL_LM, LOGPROBS, SHARED, TOKENS, WAV2VEC2, chosen, main, row
from neural import BIAS, SAID
from written import time_errors, within_100_ms

import wfstasr
from wfstasr.acoustic.frames import utterance_of
from wfstasr.acoustic.hearing import Hearing
from wfstasr.evaluation.edits import align_sentences

PARAKEET = "nvidia/parakeet-ctc-0.6b"
COFFEE = SHARED / "data/coffee"
RATE, CHUNK = 16000, 800


def audio(folder, id):
    return soundfile.read(next((folder / "audio").glob(f"{id}.*")), dtype="float32")[0]


def parakeet_scores(work, model, folder, ids):
    """They are slow to compute, and so are kept in the work folder."""
    path = work / f"parakeet-ctc-{folder.name}.npz"
    kept = dict(np.load(path)) if path.exists() else {}
    if missing := [id for id in ids if id not in kept]:
        for id in missing:
            recording = Hearing(model).unadapted(utterance_of(audio(folder, id), model, RATE))
            kept[id] = recording.all_scores().astype(np.float16)
        np.savez(path, **kept)
    return {id: kept[id].astype(np.float32) for id in ids}


def models(work):
    """Each model's name, the model, and its scores for libri-dev."""
    ids, parakeet, saved = chosen(SAID), wfstasr.load_model(PARAKEET), np.load(LOGPROBS)
    yield "Parakeet", parakeet, parakeet_scores(work, parakeet, DEV, ids)
    yield "wav2vec2", wfstasr.ctc_model(TOKENS), {id: saved[id].astype(np.float32) for id in ids}


def decoded(asr, scores, hotwords=lambda id: None):
    return {id: asr.decode(s, scores=True, hotwords=hotwords(id)) for id, s in scores.items()}


def texts(results):
    return {id: result.text for id, result in results.items()}


def wer(heard):
    return f"{wfstasr.score({id: SAID[id] for id in heard}, heard).wer:.2f}"


def language_model(work):
    for name, model, scores in models(work):
        plain, helped = (
            texts(decoded(wfstasr.Recognizer(model=model, lm=lm, confidence=False), scores))
            for lm in (None, FULL_LM)
        )
        row(f"{name}, the full LM at the defaults", "", f"WER {wer(plain)} to {wer(helped)}")


def hotwords(work):
    spoken = {word for text in SAID.values() for word in text.split()}
    others = sorted({word for listed in BIAS.values() for word in listed} - spoken)
    unrelated = random.Random(0).sample(others, 10_000)
    for name, model, scores in models(work):
        for lm in (None, FULL_LM):
            asr = wfstasr.Recognizer(model=model, lm=lm, confidence=False)
            plain, listed = (texts(decoded(asr, scores, of)) for of in (lambda id: None, BIAS.get))
            misled = texts(decoded(asr, scores, lambda id: unrelated))
            row(
                f"{name}, hotwords, {'full' if lm else 'no'} LM",
                "",
                neural.change(plain, listed),
                f"10,000 unrelated: WER {wer(plain)} to {wer(misled)}",
            )


def word_times(work):
    truth = {r.id: r.words for r in wfstasr.Aligner().align_all(DEV)}
    for name, model, scores in models(work):
        aligner = wfstasr.Aligner(model=model)
        found = {
            "decode": decoded(wfstasr.Recognizer(model=model, confidence=False), scores),
            "align": {id: aligner.align(s, SAID[id], scores=True) for id, s in scores.items()},
        }
        for task, results in found.items():
            gaps = [gap for id in results for gap in time_errors(results[id].words, truth[id])]
            what = f"{name}, {task}: times within 100 ms of the GMM's"
            row(what, "", within_100_ms(gaps))


def confidence(work):
    for name, model, scores in models(work):
        for lm in (None, FULL_LM):
            results = decoded(wfstasr.Recognizer(model=model, lm=lm), scores)
            pairs = [(SAID[id].split(), r.text.lower().split()) for id, r in results.items()]
            edits = "".join(align_sentences(pairs)).replace("D", "")
            is_right = np.array([edit == "C" for edit in edits])
            chances = np.array([word.confidence for r in results.values() for word in r.words])
            area = (chances[is_right][:, None] > chances[~is_right]).mean()
            error = np.abs(np.bincount((10 * chances).astype(int), chances - is_right)).sum()
            row(
                f"{name}, word confidence, {'full' if lm else 'no'} LM",
                "",
                f"AUC {area:.3f}, calibration error {error / len(chances):.3f}",
            )


def orders(work):
    model = wfstasr.load_model(PARAKEET)
    lines = map(json.loads, (COFFEE / "slots.jsonl").read_text("utf-8").splitlines())
    slots = {line["id"]: line["slots"] for line in lines}
    asr = wfstasr.Recognizer(model=model, grammar=COFFEE / "coffee.gram")
    results = decoded(asr, parakeet_scores(work, model, COFFEE, chosen(slots)))
    others = decoded(asr, parakeet_scores(work, model, DEV, chosen(SAID)))
    right = sum(result.accepted and result.slots == slots[id] for id, result in results.items())
    accepted = sum(result.accepted for result in others.values())
    row(
        "Parakeet, clean coffee orders",
        "",
        f"{right} of {len(results)} right",
        f"accepts {accepted} of {len(others)} other utterances",
    )


def streamed(asr, samples, asks):
    """The results, when each came, and when each partial result's last word ended."""
    stream, results, arrivals, shown = asr.stream(RATE), [], [], []
    for start in range(0, len(samples), CHUNK):
        now = (start + CHUNK) / RATE
        results += stream.feed(samples[start : start + CHUNK])
        arrivals += [now] * (len(results) - len(arrivals))
        if asks:
            words = stream.partial or (results[-1].words if results else [])
            shown.append((now, words[-1].end if words else 0))
    return results + stream.finish(), arrivals, np.array(shown)


def cpu(function, *arguments, **options):
    started = time.process_time()
    return function(*arguments, **options), time.process_time() - started


def streams(work, names=(PARAKEET, WAV2VEC2)):
    """A tenth of libri-dev is one stream, with a second of silence after each utterance."""
    ids = chosen(SAID)[::10]
    parts = [audio(DEV, id) for id in ids]
    samples = np.concatenate([np.pad(part, (0, RATE)) for part in parts])
    speech = sum(map(len, parts)) / RATE
    said = {"all": " ".join(SAID[id] for id in ids)}

    def errors(results):
        return f"WER {wfstasr.score(said, {'all': ' '.join(r.text for r in results)}).wer:.2f}"

    for name in names:
        asr = wfstasr.Recognizer(model=name)
        streamed(asr, parts[0][: 2 * RATE], asks=True)
        whole, once = cpu(list, (asr.decode(part, sample_rate=RATE) for part in parts))
        row(f"{name}, each file", "", f"{once / speech:.3f} s of CPU a second", errors(whole))
        for asks in (False, True):
            (results, arrivals, shown), seconds = cpu(streamed, asr, samples, asks)
            waits = [now - result.words[-1].end for now, result in zip(arrivals, results)]
            remark = f"{errors(results)}; results {np.median(waits):.2f} s after the last word"
            if asks:  # a word counts as shown once the partial result reaches its middle
                words = [word for result in results for word in result.words]
                reached = np.maximum.accumulate(shown[:, 1])
                when = np.searchsorted(reached, [(word.start + word.end) / 2 for word in words])
                lags = shown[when.clip(max=len(shown) - 1), 0] - [word.end for word in words]
                remark = f"words show after {np.median(lags):.2f} s, 95% within "
                remark += f"{np.percentile(lags, 95):.2f} s"
            row(
                f"{name}, a stream {'with' if asks else 'without'} partial results",
                "",
                f"{seconds / speech:.3f} s of CPU a second, {seconds / once:.1f} times that",
                remark,
            )


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    parts = [language_model, hotwords, word_times, confidence, orders, streams]
    main(__doc__, parts, takes_part=True)

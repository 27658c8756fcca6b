"""Errors and time with and without neural rescoring, as whole commands on libri-dev."""

from harness import DEV, WAV2VEC2, WFSTASR, chosen, main, row, run, transcripts, wer


def compare(work, what, options, rescorer):
    files, said = (transcripts((DEV / name).read_text()) for name in ("wav.scp", "text"))
    ids = chosen(files)
    (work / "rescoring.scp").write_text("".join(f"{id} {DEV / files[id]}\n" for id in ids))
    run(f"{WFSTASR} decode {DEV / files[ids[0]]} {options} --rescore {rescorer}")  # fills the cache
    cells = []
    for more in ("", f"--rescore {rescorer}"):
        timing = run(f"{WFSTASR} decode scp:{work}/rescoring.scp {options} {more}")
        cells.append(f"{wer(transcripts(timing.stdout), {id: said[id] for id in ids})}, {timing}")
    row(f"{what}, rescored by {rescorer}", f"not rescored: {cells[0]}", cells[1])


def causal_lm(work):
    compare(work, "The English GMM", "", "distilbert/distilgpt2")


def whisper(work):
    compare(work, "wav2vec2", f"--model {WAV2VEC2}", "openai/whisper-base")


if __name__ == "__main__":
    main(__doc__, [causal_lm, whisper], takes_part=True)

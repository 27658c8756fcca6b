"""Errors and time with and without neural rescoring, as whole commands on libri-dev."""

from harness import DEV, WAV2VEC2, WFSTASR, data_folder, files_of, main, row, run, transcripts, wer


def compare(work, what, options, rescorer):
    files, said = files_of(DEV), transcripts((DEV / "text").read_text())
    ids, data = list(files), data_folder(work / "rescoring", files)
    run(f"{WFSTASR} decode {files[ids[0]]} {options} --rescore {rescorer}")  # fills the cache
    cells = []
    for more in ("", f"--rescore {rescorer}"):
        timing = run(f"{WFSTASR} decode scp:{data}/wav.scp {options} {more}")
        cells.append(f"{wer(transcripts(timing.stdout), {id: said[id] for id in ids})}, {timing}")
    row(f"{what}, rescored by {rescorer}", f"not rescored: {cells[0]}", cells[1])


def causal_lm(work):
    compare(work, "The English GMM", "", "distilbert/distilgpt2")


def whisper(work):
    compare(work, "wav2vec2", f"--model {WAV2VEC2}", "openai/whisper-base")


if __name__ == "__main__":
    main(__doc__, [causal_lm, whisper], takes_part=True)

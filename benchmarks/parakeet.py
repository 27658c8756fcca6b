"""Parakeet CTC beside onnx-asr, as whole commands: all of libri-dev, and one short file.

It needs onnx-asr, and PyTorch to export the peer's file, unless WORK/peer-ctc has that already.
"""

import sys

from harness import (
    DEV,
    ROOT,
    SHARED,
    WFSTASR,
    data_folder,
    faster,
    files_of,
    main,
    row,
    run,
    transcripts,
    wer,
)

PEER = SHARED / "peers/parakeet-onnx"
SHORT_FILE = ROOT / "examples/kitchen.wav"
# On x86 without VNNI the peer's int8 products saturate, unless ONNX Runtime is told to avoid that.
WITHOUT_SATURATION = """
import runpy, sys, onnxruntime

class Options(onnxruntime.SessionOptions):
    def __init__(self):
        super().__init__()
        self.add_session_config_entry("session.x64quantprecision", "1")

onnxruntime.SessionOptions = Options
runpy.run_path(sys.argv.pop(1))
"""


def peers(work):
    """The peer's commands by name, each lacking only its data folder."""
    folder = work / "peer-ctc"
    if not (folder / "config.json").exists():
        run(f"{sys.executable} {PEER} export {folder}")
    wrapper = work / "without_saturation.py"
    wrapper.write_text(WITHOUT_SATURATION)
    return {
        "onnx-asr": f"{sys.executable} {PEER} decode {folder}",
        "onnx-asr without saturation": f"{sys.executable} {wrapper} {PEER} decode {folder}",
    }


def decode(source):
    return run(f"{WFSTASR} decode {source} --model parakeet")


def preparation(work):
    timing = run(
        f"{sys.executable} -c 'import wfstasr; wfstasr.load_model(\"parakeet\")'",
        WFSTASR_CACHE=work / "first-cache",
    )
    run(f"{WFSTASR} cache clear", WFSTASR_CACHE=work / "first-cache")
    row("Preparing Parakeet CTC", "", timing)


def short_file(work):
    decode(SHORT_FILE)  # this prepares the model and compiles the kernels
    data = data_folder(work / "short", {"short": SHORT_FILE})
    theirs, ours = run(f"{peers(work)['onnx-asr']} {data}"), decode(SHORT_FILE)
    row("One short file", f"onnx-asr: {theirs}", ours, faster(theirs.seconds, ours.seconds))


def libri_dev(work):
    decode(SHORT_FILE)
    files = files_of(DEV)
    data = data_folder(work / "libri-dev", files)
    said = transcripts((DEV / "text").read_text().lower())
    reference = {id: said[id] for id in files}

    def figures(timing):
        return f"{timing}, {wer(transcripts(timing.stdout.lower()), reference)}"

    ours = decode(data)
    for name, command in peers(work).items():
        theirs = run(f"{command} {data}")
        row(
            f"Parakeet CTC, {len(files)} utterances of libri-dev",
            f"{name}: {figures(theirs)}",
            figures(ours),
            faster(theirs.seconds, ours.seconds),
        )


if __name__ == "__main__":
    main(__doc__, [preparation, short_file, libri_dev], takes_part=True)

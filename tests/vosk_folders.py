"""Makes tests/data/vosk with Kaldi's and OpenFst's programs: python tests/vosk_folders.py FOLDER.

It has every part of a small Vosk model, for the made-up language of the stored samples. Its network
computes one Gaussian for each pdf, and takes an i-vector that hardly counts.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import wfstasr
from wfstasr.acoustic.gmm import linear_form
from wfstasr.formats.kaldi_model import read_model
from wfstasr.formats.kaldi_writer import encode_matrix
from wfstasr.formats.openfst import read_symbols

SAMPLES = Path(__file__).parent / "data/stored"
KINDS = {"_B": "begin", "_I": "internal", "_E": "end", "_S": "singleton"}


def run(command, folder):
    """OpenFst loads its other kinds of FST from lib/fst."""
    plugins = Path(shutil.which("fstconvert")).resolve().parents[1] / "lib/fst"
    done = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", command],
        cwd=folder,
        env=os.environ | {"LD_LIBRARY_PATH": str(plugins)},
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr.decode()[-3000:]
    return done.stdout.decode()


def placed(phones):
    ends = ["_S"] if len(phones) == 1 else ["_B", *["_I"] * (len(phones) - 2), "_E"]
    return [phone + end for phone, end in zip(phones, ends)]


def write_hcl(work, model, entries, pause=0.5, loop_scale=0.1):
    """Write HCLr.fst, relabel and words.txt from (word, probability, phones), as Kaldi's recipe does."""
    phones = read_symbols(model / "phones.txt")
    phones = [name for name in phones if not name.startswith("#")]
    silence = next(name for name in phones[1:] if name[-2:] not in KINDS)
    marks = [f"#{n}" for n in range(len(entries) + 2)]
    words = ["<eps>", *dict.fromkeys(word for word, _, _ in entries), "#0"]
    going_on, pausing = -np.log1p(-pause), -np.log(pause)
    lines = [f"0 1 <eps> <eps> {going_on}", f"0 2 <eps> <eps> {pausing}", "1 1 #0 #0", "1"]
    lines += [f"2 3 {silence} <eps>", f"3 1 {marks[-1]} <eps>"]
    state, seen = 4, []
    for word, chance, own in entries:
        symbols = placed(own)
        seen.append(own)
        if sum(other == own for _, _, other in entries) > 1:
            symbols.append(marks[seen.count(own)])
        lines.append(f"1 {state} {symbols[0]} {word} {-np.log(chance)}")
        for symbol in symbols[1:]:
            lines.append(f"{state} {state + 1} {symbol} <eps>")
            state += 1
        lines += [f"{state} 1 <eps> <eps> {going_on}", f"{state} 2 <eps> <eps> {pausing}"]
        state += 1
    for name, symbols in {"all.txt": phones + marks, "words.txt": words}.items():
        (work / name).write_text("".join(f"{each} {n}\n" for n, each in enumerate(symbols)))
    (work / "L.txt").write_text("\n".join(lines))
    (work / "marks.int").write_text("".join(f"{len(phones) + n}\n" for n in range(len(marks))))
    (work / "word_boundary.int").write_text(
        "".join(f"{n} {KINDS.get(name[-2:], 'nonword')}\n" for n, name in enumerate(phones) if n)
    )
    info = dict(line.split() for line in run(f"tree-info {model}/tree", work).splitlines())
    run(
        "fstcompile --isymbols=all.txt --osymbols=words.txt L.txt | fstdeterminizestar | "
        f"fstarcsort | fstcomposecontext --context-size={info['context-width']} "
        f"--central-position={info['central-position']} --read-disambig-syms=marks.int ilabels | "
        "fstarcsort > CL.fst; "
        f"make-h-transducer --disambig-syms-out=disambig_tid.int ilabels {model}/tree "
        f"{model}/final.mdl | fstarcsort --sort_type=olabel > H.fst; fstcompose H.fst CL.fst | "
        "fstdeterminizestar | add-self-loops --disambig-syms=disambig_tid.int "
        f"--self-loop-scale={loop_scale} --reorder=true {model}/final.mdl | "
        "fstarcsort --sort_type=olabel | "
        "fstconvert --fst_type=olabel_lookahead --save_relabel_opairs=relabel > HCLr.fst",
        work,
    )
    return words


def write_ngram_g(work, words, arpa):
    """Write Gr.fst as a compact n-gram FST, whose own table has the words renumbered."""
    numbers = dict(map(str.split, (work / "relabel").read_text().splitlines()))
    table = {word: int(numbers.get(str(n), 0)) for n, word in enumerate(words)}
    (work / "renumbered.txt").write_text("".join(f"{word} {n}\n" for word, n in table.items()))
    run(
        f"ngramread --symbols=renumbered.txt --epsilon_symbol='<eps>' --OOV_symbol='#0' --ARPA {arpa} | fstarcsort | "
        "fstconvert --fst_type=ngram > Gr.fst",
        work,
    )


def write_extractor(work, folder):
    """Write a tiny i-vector extractor for the features in feats.ark."""
    folder.mkdir(parents=True)
    lda = np.random.default_rng(0).standard_normal((6, 13 * 3 + 1)) / 40
    (folder / "final.mat").write_bytes(encode_matrix(lda))
    (folder / "splice.conf").write_text("--left-context=1\n--right-context=1\n")
    (folder / "online_cmvn.conf").write_text("# the defaults\n")
    run(
        f"compute-cmvn-stats ark:feats.ark {folder}/global_cmvn.stats; "
        f"apply-cmvn-online {folder}/global_cmvn.stats ark:feats.ark ark:- | "
        f"splice-feats --config={folder}/splice.conf ark:- ark:- | "
        f"transform-feats {folder}/final.mat ark:- ark:lda.ark; "
        f"gmm-global-init-from-feats --num-gauss=8 --num-iters=8 ark:lda.ark {folder}/final.dubm; "
        f"gmm-global-to-fgmm {folder}/final.dubm full.ubm; "
        "ivector-extractor-init --ivector-dim=4 --use-weights=false full.ubm 0.ie; "
        f"gmm-global-get-post --n=3 {folder}/final.dubm ark:lda.ark ark:- | "
        "ivector-extractor-acc-stats 0.ie ark:lda.ark ark:- acc; "
        f"ivector-extractor-est --gaussian-min-count=1 0.ie acc {folder}/final.ie",
        work,
    )


def write_network(work, gmm, output):
    window = wfstasr.load_model(gmm).features.window
    width, dimension, count = window.weights.shape
    rows = []
    for weights, linear, precisions in read_model(gmm / "final.alimdl").mixtures:
        means = linear / precisions
        mean = weights @ means
        variance = weights @ (1 / precisions + means**2) - mean**2
        rows.append(linear_form(mean / variance, 1 / variance, np.ones(())))
    lda = np.column_stack([window.weights.reshape(-1, count).T, np.full((count, 4), 1e-3)])
    (work / "lda.mat").write_bytes(encode_matrix(np.column_stack([lda, window.bias])))
    (work / "gaussians.mat").write_bytes(encode_matrix(np.array(rows)))
    spliced = ", ".join(f"Offset(input, {n - window.past})" for n in range(width))
    (work / "net.config").write_text(
        f"""input-node name=input dim={dimension}
input-node name=ivector dim=4
component name=lda type=FixedAffineComponent matrix=lda.mat
component name=square type=ElementwiseProductComponent input-dim={2 * count} output-dim={count}
component name=gaussians type=FixedAffineComponent matrix=gaussians.mat
component-node name=lda component=lda input=Append({spliced}, ReplaceIndex(ivector, t, 0))
component-node name=square component=square input=Append(lda, lda)
component-node name=gaussians component=gaussians input=Append(lda, square)
output-node name=output input=gaussians
"""
    )
    run(f"nnet3-init net.config - | nnet3-am-init {gmm}/final.mdl - {output}", work)


def write_folder(folder):
    gmm = (SAMPLES / "model").resolve()
    lines = map(str.split, (gmm / "lexicon.txt").read_text().splitlines())
    entries = [(word, 1.0, [p for p in rest if p.isalpha()]) for word, *rest in lines]
    for name in ("am", "conf", "graph/phones"):
        (folder / name).mkdir(parents=True)
    shutil.copy(gmm / "mfcc.conf", folder / "conf")
    (folder / "conf/model.conf").write_text(
        "--min-active=200\n--max-active=3000\n--beam=12.0\n--lattice-beam=4.0\n"
        "--acoustic-scale=0.1\n--frame-subsampling-factor=1\n--endpoint.silence-phones=29\n"
    )
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        words = write_hcl(work, gmm, entries)
        spoken = [word for word in words if word.isalpha()]
        (work / "text").write_text("".join(f"{a} {b}\n" for a, b in zip(spoken, spoken[::-1])))
        wfstasr.ngram.train(work / "text", order=2).write(work / "lm.arpa")
        write_ngram_g(work, words, "lm.arpa")
        said = (SAMPLES / "said.wav").resolve()
        run(f"compute-mfcc-feats --config={gmm}/mfcc.conf 'scp:echo a {said}|' ark:feats.ark", work)
        write_extractor(work, folder / "ivector")
        write_network(work, gmm, folder / "am/final.mdl")
        shutil.copy(folder / "ivector/global_cmvn.stats", folder / "am")
        shutil.copy(work / "word_boundary.int", folder / "graph/phones")
        for name in ("HCLr.fst", "Gr.fst", "disambig_tid.int"):
            shutil.copy(work / name, folder / "graph")


if __name__ == "__main__":
    write_folder(Path(sys.argv[1]).resolve())

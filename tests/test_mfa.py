"""The Montreal Forced Aligner's zips, made here from a trained model's files."""

import json
import runpy
import shutil

import numpy as np
import pytest
import yaml
from conftest import ROOT
from test_online_features import matrix
from test_vosk import AUDIO, SAID, SAMPLES, zipped

import wfstasr
from wfstasr.formats.audio import read_audio
from wfstasr.formats.kaldi_writer import encode_matrix

META = {
    "version": "3.0.0",
    "optional_silence_phone": "SIL",
    "silence_probability": 0.2,
    "phones": [*"aeimsux"],
    "features": {
        "type": "mfcc",
        "use_energy": 0,
        "dither": 1,
        "energy_floor": 0,
        "high_frequency": 0,
        "snip_edges": True,
        "splice_left_context": 4,
        "splice_right_context": 4,
        "use_pitch": False,
        "uses_speaker_adaptation": True,
    },
}
DICTIONARY = "<unk>\t0.99\t0.5\t1.0\t1.0\tSIL\nsume\t0.99\t0.3\t1.1\t0.9\ts u m e\name\ta m e\n"


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "tiny_mfa"
    folder.mkdir()
    for name in ("final.mdl", "final.alimdl", "tree", "phones.txt", "final.mat"):
        shutil.copy(SAMPLES / "model" / name, folder / name.replace("final.mat", "lda.mat"))
    (folder / "meta.json").write_text(json.dumps(META))
    return folder


@pytest.mark.parametrize("form", ["json", "yaml"])
def test_a_zip_aligns_with_the_dictionary_that_mfa_keeps_for_it(cli, folder, tmp_path, form):
    if form == "yaml":
        (folder / "meta.json").unlink()
        (folder / "meta.yaml").write_text(yaml.dump(META))
    for name in ("acoustic", "dictionary"):
        (tmp_path / name).mkdir()
    model = zipped(folder, tmp_path / "acoustic/tiny_mfa.zip", "tiny_mfa/")
    (tmp_path / "dictionary/tiny_mfa.dict").write_text(DICTIONARY)
    status, out, _ = cli("align", AUDIO, "--words", SAID, "--model", model)
    truth = wfstasr.Aligner(model=SAMPLES / "model").align(AUDIO, SAID).words
    starts = [float(line.split()[2]) for line in out.splitlines()]
    assert status == 0 and starts == pytest.approx([word.start for word in truth], abs=0.03)
    assert np.exp(-wfstasr.load_model(model).units.pauses.costs) == pytest.approx([0.2])


@pytest.mark.parametrize(
    ("meta", "names"),
    [
        ({"version": "1.0.0"}, [p + end for p in ("sil", "sp", "spn") for end in ("", "_B", "_E", "_I", "_S")] + [p + end for p in "ab" for end in ("_B", "_E", "_I", "_S")]),
        ({"version": "2.0.0"}, ["sil", "spn", "a", "b"]),
        ({"phone_mapping": {"<eps>": 0, "sil": 1, "b": 2, "a": 3}}, ["sil", "b", "a"]),
    ],
)  # fmt: skip
def test_a_model_without_phones_txt_has_its_phones_in_mfas_order(peer, tmp_path, meta, names):
    """The topology is MFA's, in which a phone may last one frame."""
    (tmp_path / "topo").write_text(
        f"<Topology> <TopologyEntry> <ForPhones> {' '.join(str(n + 1) for n in range(len(names)))} "
        "</ForPhones> <State> 0 <PdfClass> 0 <Transition> 1 0.33 <Transition> 2 0.33 <Transition> 3 "
        "0.34 </State> <State> 1 <PdfClass> 1 <Transition> 1 0.5 <Transition> 2 0.5 </State> <State> "
        "2 <PdfClass> 2 <Transition> 3 1.0 </State> <State> 3 </State> </TopologyEntry> </Topology>"
    )
    peer(f"cd {tmp_path}; gmm-init-mono topo 39 final.mdl tree")
    (tmp_path / "meta.yaml").write_text(
        yaml.dump({"phones": ["b", "a"], "features": "mfcc+deltas"} | meta)
    )
    (tmp_path / "words.dict").write_text("ab\ta b\n")
    model = wfstasr.load_model(tmp_path)
    scores = np.full((3, model.pdf_count), -99.0)
    first = [
        names.index(next(n for n in (p + end, p) if n in names))
        for p, end in (("a", "_B"), ("b", "_E"))
    ]
    scores[[0, 1, 2], [3 * first[0], 3 * first[1], 3 * first[1] + 2]] = 0
    result = wfstasr.Aligner(model=model).align(scores, "ab", scores=True)
    assert [(p.name, p.end) for p in result.phones] == [("a", 0.01), ("b", 0.03)]
    assert result.acoustic_cost == pytest.approx(0, abs=1e-3)


def test_pitch_comes_after_the_mean_is_taken_as_in_mfa(peer, folder):
    features = {"use_pitch": True, "use_delta_pitch": True, "snip_edges": False, "dither": 0}
    (folder / "meta.json").write_text(json.dumps(META | {"features": features}))
    rows = wfstasr.load_model(SAMPLES / "model").scorer.dimension
    lda = np.random.default_rng(0).standard_normal((rows, 7 * 16)) / 30
    (folder / "lda.mat").write_bytes(encode_matrix(lda))
    wav = f"'scp:echo u {AUDIO}|'"
    peer(
        f"cd {folder}; compute-mfcc-feats --dither=0 --use-energy=false --high-freq=7800 "
        f"--snip-edges=false {wav} ark:mfcc.ark; compute-cmvn-stats ark:mfcc.ark ark:cmvn.ark; "
        f"compute-and-process-kaldi-pitch-feats --snip-edges=false --max-f0=800 {wav} ark:pitch.ark; "
        "apply-cmvn ark:cmvn.ark ark:mfcc.ark ark:- | paste-feats ark:- ark:pitch.ark ark:- | "
        "splice-feats --left-context=3 --right-context=3 ark:- ark:- | "
        "transform-feats lda.mat ark:- ark:out.ark"
    )
    pipeline = wfstasr.load_model(folder, denoise=False).features
    base = pipeline.frontend(read_audio(AUDIO))
    moments = np.array([np.full(16, len(base)), base.sum(axis=0), (base**2).sum(axis=0)])
    np.testing.assert_allclose(pipeline(base, moments), matrix(folder / "out.ark"), atol=0.05)


@pytest.mark.parametrize(
    ("name", "content", "problem"),
    [
        ("meta.json", "{", "meta.json: it is damaged"),
        ("meta.json", '{"features": {"frame_shift": "x"}}', "not a valid value for 'frame_shift'"),
        ("meta.json", '{"features": {"use_pitch": true}}', "lda.mat: it does not fit"),
        ("lda.mat", None, "is lda.mat missing?"),
        ("phones.txt", None, "its phones are not those of final.mdl"),
    ],
)
def test_a_damaged_model_gets_one_message(cli, folder, name, content, problem):
    (folder / name).write_text(content) if content else (folder / name).unlink()
    status, _, (message,) = cli("align", AUDIO, "--words", SAID, "--model", folder)
    assert status == 2 and problem in message


def test_a_model_trained_on_plp_loads_with_it(tmp_path):
    tiny = runpy.run_path(ROOT / "examples/train_tiny.py")
    tiny["write_corpus"](tmp_path / "train", speakers=4, sentences=8, seed=0)
    (tmp_path / "plp.conf").write_text("--cepstral-scale=10")
    model = wfstasr.train(
        tmp_path / "train",
        SAMPLES / "model/lexicon.txt",
        tmp_path / "model",
        feature_config=tmp_path / "plp.conf",
        until="monophones",
    ).model
    asr = wfstasr.Recognizer(model=model, grammar=[SAID, "ame sume", "isa"], threshold=0)
    assert model.features.frontend.plp and asr.decode(AUDIO).text == SAID

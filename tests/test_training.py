"""Training on synthesised speech, and its estimators against known answers."""

import dataclasses
import itertools
import runpy
import shutil

import numpy as np
import pytest
import soundfile
from conftest import HOME_LM, KITCHEN, KITCHEN_TEXT, ROOT, extra

import wfstasr
from wfstasr._core.arrays import records
from wfstasr._core.flat_fst import FIRST_LABEL
from wfstasr.acoustic.gmm import Fmllr, gaussian_sums, mapped, streams_of
from wfstasr.acoustic.phones import Place, placed
from wfstasr.decoding.forcing import Vocabulary
from wfstasr.features.kaldi import KaldiFrontend
from wfstasr.features.warping import base_warp
from wfstasr.formats.audio import Audio
from wfstasr.graph.build import Builder
from wfstasr.training.alignments import RUN
from wfstasr.training.baum_welch import expected
from wfstasr.training.inventory import WIDTH, Inventory
from wfstasr.training.mixtures import Mixtures
from wfstasr.training.trainer import Trainer
from wfstasr.training.tree import StateTree, grow_tree
from wfstasr.training.vocabulary import with_probabilities

EXAMPLE = runpy.run_path(ROOT / "examples/train_tiny.py")


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    EXAMPLE["write_data"](folder)
    wfstasr.ngram.train(folder / "sentences.txt", order=1).write(folder / "lm.arpa")
    return folder


def train(tiny, output, **options):
    return wfstasr.train(tiny / "train", tiny / "lexicon.txt", output, **options)


@pytest.fixture(scope="module")
def trained(tiny):
    return train(tiny, tiny / "model", jobs=2)


def errors(tiny, model, inputs="test", jobs=1):
    results = wfstasr.Recognizer(model=model, lm=tiny / "lm.arpa").decode_all(
        tiny / inputs, jobs=jobs
    )
    return wfstasr.score(tiny / "test.txt", results).errors


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_trained_model_hears_new_voices_and_has_learnt_its_pauses(tiny, trained):
    assert errors(tiny, tiny / "model") == 0 and not trained.errors + trained.unaligned
    pauses = [
        float(line.split()[2]) for line in (tiny / "model/lexicon.txt").read_text().splitlines()
    ]
    assert np.mean(pauses) == pytest.approx(0.4, abs=0.1)


def test_a_stopped_run_on_one_thread_resumes_to_the_same_model(
    tiny, trained, tmp_path, monkeypatch
):
    def stop(self):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("wfstasr.training.gmm._CHECKPOINT_SECONDS", -1e9)
        patch.setattr(Trainer, "decorrelate", stop)
        train(tiny, tmp_path / "model", jobs=1)
    assert not (tmp_path / "model").exists()
    resumed = train(tiny, tmp_path / "model", jobs=1)
    assert resumed.likelihoods == trained.likelihoods[-len(resumed.likelihoods) :]
    assert len(resumed.likelihoods) < len(trained.likelihoods) / 2
    assert contents(tmp_path / "model") == contents(tiny / "model")
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


@pytest.mark.parametrize(
    "options",
    [
        {"baum_welch": True, "until": "monophones"},
        {"adapt": True, "vtln": True},
        {"vtln": True, "until": "triphones"},
    ],
    ids=str,
)
def test_other_recipes(tiny, tmp_path, options):
    model = train(tiny, tmp_path / "model", **options).model
    wfstasr.build_graph(model=model, lm=tiny / "lm.arpa").save(tmp_path / "graph")
    asr = wfstasr.Recognizer(graph=tmp_path / "graph")
    one, two = (list(asr.decode_all(tiny / "test", jobs=jobs)) for jobs in (1, 3))
    assert one == two and wfstasr.score(tiny / "test.txt", one).errors <= 1
    assert (asr.graph.model.adaptation is None) == ("vtln" not in options)


def test_long_recordings_streams_and_tools_get_the_second_pass(tiny, tmp_path):
    model, random = train(tiny, tmp_path / "model", adapt=True).model, np.random.default_rng(0)
    adapted, plain = (
        wfstasr.Recognizer(model=each, lm=tiny / "lm.arpa")
        for each in (model, dataclasses.replace(model, adaptation=None))
    )
    said = [random.choice(EXAMPLE["WORDS"], 4) for _ in range(22)]
    parts = [EXAMPLE["synthesise"](words, (240, 1.12), random) for words in said]
    samples = np.concatenate([np.append(p, random.normal(0, 0.002, 16000)) for p in parts])
    whole, before = (asr.decode(samples, sample_rate=16000) for asr in (adapted, plain))
    assert whole.text.split() == np.ravel(said).tolist() and len(whole.segments) == len(said)
    assert all(a.acoustic_cost < b.acoustic_cost for a, b in zip(whole.segments, before.segments))
    stream = adapted.stream(16000)
    live = [result for chunk in np.array_split(samples, 333) for result in stream.feed(chunk)]
    assert [r.cost for r in live + stream.finish()] == pytest.approx(
        [r.cost for r in whole.segments], rel=1e-3
    )

    soundfile.write(path := tmp_path / "one.wav", np.concatenate(parts[:3]), 16000)
    costs = wfstasr.explain(adapted, path, " ".join(np.ravel(said[:3])[:-1])).costs
    heard, weight = adapted.decode(path), adapted.options.lm_weight
    assert costs["best"].acoustic == pytest.approx(heard.acoustic_cost / weight, rel=1e-3)


def test_kaldi_decodes_with_the_model_and_reads_its_tree(tiny, trained, peer, tmp_path):
    model, graph = tiny / "model", wfstasr.build_graph(model=tiny / "model", lm=tiny / "lm.arpa")
    graph.export(tmp_path)
    (tmp_path / "wav.scp").write_text(
        "".join(f"{p.stem} {p}\n" for p in sorted(tiny.glob("test/*.wav")))
    )
    output = peer(
        f"cd {tmp_path}; compute-mfcc-feats --config={model}/mfcc.conf scp:wav.scp ark:raw.ark; "
        "compute-cmvn-stats ark:raw.ark ark:cmvn.ark; apply-cmvn ark:cmvn.ark ark:raw.ark ark:- | "
        f"splice-feats $(cat {model}/splice_opts) ark:- ark:- | transform-feats {model}/final.mat ark:- ark:- | "
        f"gmm-decode-faster --acoustic-scale=0.08 {model}/final.mdl HCLG.fst ark:- ark,t:-"
    )
    heard = {
        id: " ".join(graph.labels.words[int(n)] for n in numbers)
        for id, *numbers in map(str.split, output.splitlines())
    }
    assert wfstasr.score(tiny / "test.txt", heard).errors <= 2
    assert f"num-pdfs {trained.model.pdf_count}" in peer(f"tree-info {model}/tree")
    # Kaldi's own transition model for this tree must be ours, or its graphs would not fit.
    peer(
        f"cd {tmp_path}; gmm-copy --binary=false {model}/final.mdl ours; "
        "sed -n '/<Topology>/,/<\\/Topology>/p' ours > topo; "
        f"gmm-init-model-flat --binary=false {model}/tree topo theirs; "
        "diff <(sed -n '/<Triples>/,/<\\/Triples>/p' ours) <(sed -n '/<Triples>/,/<\\/Triples>/p' theirs)"
    )


def test_baum_welch_never_lowers_the_likelihood_and_recovers_a_known_hmm():
    random, means, staying = np.random.default_rng(0), np.array([-2.0, 1, 3]), [0.5, 0.8, 0.7]
    samples = [
        np.concatenate(
            [
                m + 0.7 * random.standard_normal(random.geometric(1 - p))
                for m, p in zip(means, staying)
            ]
        )
        for _ in range(600)
    ]
    inventory = Inventory(["a", "SIL"], np.array([False, True]), 1)
    lexicon = wfstasr.Lexicon.from_pronunciations([("a", [0], 1.0)], inventory.phones)
    tree, transitions, totals = (
        StateTree.of_monophones(inventory.lengths),
        np.zeros((8, WIDTH + 1)),
        [],
    )
    start = np.array([-0.5, 0, 0.5, *[50] * 5])[:, None]
    mixtures = Mixtures(np.ones(8), start, np.full((8, 1), 4.0), np.arange(9))
    for _ in range(15):
        model = inventory.model(tree, 1e6 * transitions, loop_scale=1)
        sentence = Vocabulary(Builder(model, lexicon), [["a"]]).sentence(["a"])
        sums, transitions, total = 0, 0 * transitions, 0
        for sample in samples:
            frames = sample[:, None].astype(np.float32)
            found = expected(sentence, mixtures.scorer(frames)[:, sentence.pdfs], WIDTH)
            sums += gaussian_sums(*streams_of(mixtures.scorer), frames, found.occupied)[0]
            transitions[sentence.pdfs] += found.transitions
            total += found.log_likelihood
        mixtures = mixtures.reestimated(sums, is_exact=True)
        totals.append(total)
    assert np.diff(totals).min() > -1e-2
    assert mixtures.means[:3, 0] == pytest.approx(means, abs=0.06)
    assert np.sqrt(mixtures.variances[:3, 0]) == pytest.approx([0.7] * 3, abs=0.05)
    assert np.diag(transitions)[:3] / transitions[:3].sum(axis=1) == pytest.approx(
        staying, abs=0.03
    )


def test_the_tree_finds_what_matters_and_gives_every_unseen_triphone_a_state():
    random, lengths = np.random.default_rng(0), np.array([3] * 6 + [5])
    every = np.array(list(itertools.product(range(6), range(3), range(8), range(8), range(4))))
    seen = every[random.random(len(every)) < 0.3]
    seen = np.vstack([seen[seen[:, 2] != 5], [(6, position, 0, 0, 4) for position in range(5)]])
    means = 20 * (seen[:, :1] > 2) + seen[:, :1] / 10 + 4 * (seen[:, 2:3] < 3)
    sums = 20 * np.hstack([means, means**2 + 1, np.ones((len(seen), 1))])
    tree = grow_tree(lengths, lengths == 5, 6, seen, sums, leaves=2 * 18 + 5)
    pdfs = tree.pdfs(every).reshape(18, 8, -1)
    assert (pdfs[:, :3] == pdfs[:, :1, :1]).all() and (pdfs[:, 3:] == pdfs[:, 3:4, :1]).all()
    assert len(np.unique(pdfs)) == 36
    inventory = Inventory([*"abcdef", "SIL"], lengths == 5, 6)
    model = inventory.model(tree, np.zeros((tree.pdf_count, WIDTH + 1)), 0.1)
    left, centre, right = (n.ravel() for n in np.mgrid[:36, 1:5, :36])
    assert (
        model.units.tying.lookup(model.units.tying.left_class[centre, left], centre, right).min()
        >= 0
    )


def test_fmllr_undoes_a_known_affine_distortion():
    random = np.random.default_rng(0)
    means, deviations = 3 * random.standard_normal((60, 6)), random.uniform(0.5, 1.5, (60, 6))
    scorer = Mixtures(np.full(60, 0.5), means, deviations**2, np.arange(0, 61, 2)).scorer
    rows = random.integers(60, size=30_000)
    clean = (means[rows] + deviations[rows] * random.standard_normal((len(rows), 6))).astype("f4")
    heard = mapped(clean, np.eye(6, 7) + 0.13 * random.standard_normal((6, 7)))
    found = Fmllr(scorer, uses_fmllr=True).estimate(heard, rows // 2, rounds=4)
    assert np.abs(heard - clean).mean() > 0.8 and np.abs(mapped(heard, found) - clean).mean() < 0.05


def test_the_right_warp_brings_a_shorter_vocal_tract_back():
    frontend, factors = KaldiFrontend(use_energy=False), np.arange(0.86, 1.15, 0.02)

    def cepstra(scale):
        samples = EXAMPLE["synthesise"](["ame", "muxe"], (100, scale), np.random.default_rng(0))
        return frontend(Audio.from_array(samples, 16000))[:, 1:]

    usual, short = cepstra(1), np.pad(cepstra(1.1), ((0, 0), (1, 0)))
    distances = [np.abs((short @ base_warp(frontend, f))[:, 1:] - usual).mean() for f in factors]
    assert factors[np.argmin(distances)] == pytest.approx(1.1, abs=0.021)


def test_bad_utterances_are_named_and_the_rest_make_a_model(tiny, cli, tmp_path):
    data = shutil.copytree(tiny / "train", tmp_path / "data")
    (data / "s0-0.txt").write_text("\n")
    (data / "s0-1.txt").unlink()
    (data / "s0-2.wav").write_text("not audio")
    (data / "s0-3.txt").write_text("masi " * 200)
    (data / "s0-4.txt").write_text("usim usim usim usim")
    (data / "s1-0.txt").write_text(f"[noise] {(data / 's1-0.txt').read_text().upper()}.")
    (tmp_path / "lexicon").write_text((tiny / "lexicon.txt").read_text() + "zoo z u\n")
    options = "--lexicon", tmp_path / "lexicon", "--until", "triphones", "-o", tmp_path / "model"
    status, _, messages = cli("train", "-q", data, *options)
    wanted = [
        "s0-0: its transcript is empty",
        "s0-1: it has no transcript",
        "s0-2.wav: cannot read",
    ]
    wanted += ["s0-3: it would not align", "s0-4: it would not align", "has the phones z,"]
    assert status == 2 and len(messages) == len(wanted)
    assert all(part in message for part, message in zip(wanted, messages))
    assert errors(tiny, tmp_path / "model") <= 1

    soundfile.write(data / "s0-2.wav", np.zeros(8000), 8000)
    status, _, (message,) = cli("train", data, *options)
    assert status == 2 and "s0-2 (8000 Hz)" in message and "--sample-rate 8000" in message


def test_only_a_model_is_overwritten_and_other_files_in_it_stay(
    tiny, trained, tmp_path, monkeypatch
):
    with pytest.raises(wfstasr.InputError, match="give a new folder"):
        train(tiny, tiny / "test")
    monkeypatch.chdir(tiny)
    with pytest.raises(wfstasr.InputError):
        train(tiny, ".")
    assert (tiny / "lexicon.txt").exists() and not (tiny / "final.mdl").exists()
    folder = shutil.copytree(tiny / "model", tmp_path / "model")
    (folder / "notes").write_text("mine")
    with pytest.raises(wfstasr.InputError, match="an input too"):
        wfstasr.enrol(tiny / "test", folder, model=folder)
    train(tiny, folder, until="monophones")
    assert (folder / "notes").read_text() == "mine" and not (folder / "final.mat").exists()


def test_enrolment_fits_a_model_to_a_strange_voice(tiny, trained, tmp_path):
    random, said = np.random.default_rng(0), {}
    for n in range(24):
        said[str(n)] = " ".join(random.choice(EXAMPLE["WORDS"], 3))
        samples = EXAMPLE["synthesise"](said[str(n)].split(), (260, 1.15), random)
        soundfile.write(tmp_path / f"{n}.wav", samples, 16000)
    paths = [tmp_path / f"{n}.wav" for n in range(24)]
    enrolled = wfstasr.enrol(paths[:14], tmp_path / "model", model=trained.model, texts=said).model
    graph = wfstasr.build_graph(model=trained.model, lm=tiny / "lm.arpa")
    before, after = (
        list(wfstasr.Recognizer(graph=graph, model=model).decode_all(paths[14:]))
        for model in (trained.model, enrolled)
    )
    assert [result.text for result in after] == list(said.values())[14:]
    assert all(new.acoustic_cost < old.acoustic_cost for old, new in zip(before, after))


def test_the_english_model_is_kept_for_too_little_speech_and_adapted_for_more(
    english, cli, tmp_path
):
    for n in range(4):
        shutil.copy(KITCHEN, tmp_path / f"{n}.wav")
        (tmp_path / f"{n}.lab").write_text(KITCHEN_TEXT)
    status, _, (message,) = cli("adapt", "-q", tmp_path / "0.wav", "-o", tmp_path / ".kept")
    assert status == 0 and "kept unadapted" in message
    assert cli("adapt", "-q", tmp_path, "-o", tmp_path / ".new") == (0, "", [])
    plain, kept, new = (
        wfstasr.Recognizer(model=model, lm=HOME_LM).decode(KITCHEN)
        for model in (english, tmp_path / ".kept", tmp_path / ".new")
    )
    assert kept == plain and new.text == plain.text and new.acoustic_cost < plain.acoustic_cost
    assert wfstasr.load_model(tmp_path / ".new").lm_path == english.lm_path


def test_an_abbreviation_that_was_said_in_full_counts_for_no_pronunciation():
    """Alignment lets "oz" sound like "ounce", which is no pronunciation of the lexicon's."""
    lexicon = wfstasr.Lexicon.from_pronunciations([("oz", [0], 1.0), ("oz", [1], 1.0)], [*"abc"])
    own = lexicon + wfstasr.Lexicon.from_pronunciations([("oz", [2], 1.0)], [*"abc"])
    said = np.array([0, 2, 2, 2, 0, 0])
    states = placed(said, Place.SINGLE) * WIDTH
    runs = records(RUN, len(said), phone_state=states, frames=3, label=FIRST_LABEL + said)
    counted, _ = with_probabilities(lexicon, own, [runs])
    assert np.exp(-counted.cost) == pytest.approx([1, 1 / 4])


@pytest.mark.parametrize("criterion", ["ce", "smbr"])
def test_a_tdnn_resumes_to_the_same_network_and_decodes(
    criterion, tiny, trained, tmp_path, monkeypatch
):
    extra("torch"), extra("onnx"), extra("onnxruntime")
    options = {"epochs": 15, "width": 48, "jobs": 1, "criterion": criterion}
    whole = wfstasr.train_tdnn(tiny / "train", trained.model, tmp_path / "whole", **options)
    assert errors(tiny, tmp_path / "whole") <= 2
    if criterion == "ce":
        assert errors(tiny, wfstasr.combined_model([whole.model, trained.model])) == 0

    def stop(message):
        if "epoch 5" in message:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("wfstasr.training.course.log.info", stop)
        wfstasr.train_tdnn(tiny / "train", trained.model, tmp_path / "parts", **options)
    resumed = wfstasr.train_tdnn(tiny / "train", trained.model, tmp_path / "parts", **options)
    assert resumed.likelihoods == whole.likelihoods[5:]
    assert contents(tmp_path / "parts") == contents(tmp_path / "whole")

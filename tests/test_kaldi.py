"""Agreement with Kaldi's own programs."""

import dataclasses
import shutil

import numpy as np
import pytest
from conftest import HOME_LM, KITCHEN, KITCHEN_TEXT

import wfstasr
from wfstasr.features.kaldi import KaldiFrontend
from wfstasr.features.settings import with_options
from wfstasr.formats.audio import read_audio
from wfstasr.formats.kaldi_model import read_options
from wfstasr.formats.openfst import read_symbols
from wfstasr.formats.utterances import Inputs

WAV = f"'scp:echo kitchen {KITCHEN}|'"


def load(source):
    return {u.id: np.array(u.load()) for u in Inputs().utterances([source])}


def kaldi_words(output, graph):
    words = read_symbols(graph / "words.txt")
    return {
        id: " ".join(words[int(n)] for n in rest)
        for id, *rest in map(str.split, output.splitlines())
    }


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("mfcc", ""),
        ("mfcc", "--use-energy=false"),
        (
            "mfcc",
            "--num-mel-bins=40 --num-ceps=40 --low-freq=40 --high-freq=-400 --use-energy=false",
        ),
        ("mfcc", "--snip-edges=false --window-type=hamming --raw-energy=false --htk-compat"),
        ("mfcc", "--htk-compat --use-energy=false --cepstral-lifter=0 --window-type=blackman"),
        ("fbank", "--num-mel-bins=40"),
        ("fbank", "--use-energy --use-power=false --frame-length=20 --remove-dc-offset=false"),
    ],
)
def test_features_match_within_0_02(peer, tmp_path, kind, options):
    (tmp_path / "conf").write_text("\n".join(["--dither=0", *options.split()]))
    peer(f"compute-{kind}-feats --config={tmp_path}/conf {WAV} ark:{tmp_path}/f.ark")
    defaults = KaldiFrontend(filterbank=kind == "fbank", use_energy=kind == "mfcc")
    ours = with_options(defaults, read_options(tmp_path / "conf"))(read_audio(KITCHEN))
    np.testing.assert_allclose(ours, load(tmp_path / "f.ark")["kitchen"], atol=0.02)


@pytest.mark.parametrize("method", [1, 2, 3, 5])
def test_compressed_text_and_htk_matrices_read_as_kaldi_reads_them(peer, tmp_path, method):
    peer(
        f"cd {tmp_path}; compute-mfcc-feats {WAV} ark:- | "
        f"copy-feats --compress --compression-method={method} ark:- ark,scp:packed.ark,packed.scp; "
        "copy-feats ark:packed.ark ark,t,scp:text.ark,text.scp; copy-feats ark:packed.ark ark:plain.ark; "
        "copy-feats-to-htk --output-dir=. --output-ext=htk ark:packed.ark; "
        "sed 's/$/[3:9,0:4]/' packed.scp > part.scp"
    )
    expected = load(tmp_path / "plain.ark")["kitchen"]
    for name in ("packed.ark", "packed.scp", "text.ark", "text.scp", "kitchen.htk"):
        np.testing.assert_allclose(load(tmp_path / name)["kitchen"], expected, atol=1e-3)
    np.testing.assert_allclose(
        load(tmp_path / "part.scp")["kitchen"], expected[3:10, :5], atol=1e-3
    )


@pytest.fixture(scope="module")
def few(peer, shared, tmp_path_factory):
    """Three utterances' raw and final features, and Kaldi's scores for them."""
    work, model = tmp_path_factory.mktemp("few"), shared / "models/kaldi-tri"
    peer(
        f"cd {work}; subset-feats --n=3 ark:{shared}/data/libri-dev/mfcc.ark ark,scp:raw.ark,feats.scp; "
        "compute-cmvn-stats ark:raw.ark ark:cmvn.ark; apply-cmvn ark:cmvn.ark ark:raw.ark ark:- | "
        f"splice-feats --left-context=3 --right-context=3 ark:- ark:- | transform-feats {model}/final.mat ark:- ark:final.ark; "
        f"gmm-compute-likes {model}/final.mdl ark:final.ark ark:likes.ark"
    )
    return work


def test_final_features_and_likelihoods_match(few, kaldi_tri):
    final, likes = load(few / "final.ark"), load(few / "likes.ark")
    for id, raw in load(few / "raw.ark").items():
        np.testing.assert_allclose(kaldi_tri.features(raw), final[id], atol=1e-4)
        np.testing.assert_allclose(kaldi_tri.scorer(final[id]), likes[id], atol=0.01)


def test_a_speakers_mean_is_taken_over_all_their_utterances(peer, few, kaldi_tri, shared, tmp_path):
    ids = list(load(few / "raw.ark"))
    (few / "utt2spk").write_text("".join(f"{id} one\n" for id in ids))
    peer(
        f"cd {few}; compute-cmvn-stats '--spk2utt=ark:echo one {' '.join(ids)}|' ark:raw.ark ark:speaker.ark; "
        "apply-cmvn --utt2spk=ark:utt2spk ark:speaker.ark ark:raw.ark ark:- | splice-feats --left-context=3 "
        f"--right-context=3 ark:- ark:- | transform-feats {shared}/models/kaldi-tri/final.mat ark:- ark:{tmp_path}/f.ark"
    )
    recognizer = wfstasr.Recognizer(model=kaldi_tri, lm=HOME_LM)

    def costs(source, **options):
        return [result.acoustic_cost for result in recognizer.decode_all(source, **options)]

    assert costs(few) == pytest.approx(costs(tmp_path / "f.ark"), rel=1e-5)
    assert costs(few, per_speaker=False) == pytest.approx(costs(few / "final.ark"), rel=1e-5)
    assert costs(few) != pytest.approx(costs(few / "final.ark"), rel=1e-4)


def test_we_and_kaldi_agree_on_each_others_graphs(peer, few, shared, kaldi_tri, tmp_path):
    lm, model = tmp_path / "an4.arpa", shared / "models/kaldi-tri"
    text = (shared / "data/an4/an4.lm").read_text()
    lm.write_text(text[text.rindex("\\data\\") :].lower().replace("-99.0000\n", "0\n"))
    peer(f"{shared}/peers/kaldi-graph {lm} {tmp_path}/theirs")
    graph = wfstasr.build_graph(model=kaldi_tri, lm=lm, missing="skip")
    graph.export(tmp_path / "ours")
    search = f"gmm-decode-faster --beam=30 --acoustic-scale={1 / 13} {model}/final.mdl"
    heard = [
        kaldi_words(peer(f"{search} {folder}/HCLG.fst ark:{few}/final.ark ark,t:-"), folder)
        for folder in (tmp_path / "theirs", tmp_path / "ours")
    ]
    times = []
    for source in (graph, tmp_path / "theirs"):
        recognizer = wfstasr.Recognizer(graph=source, model=kaldi_tri, beam=30, max_active=10**6)
        results = list(recognizer.decode_all(few / "raw.ark"))
        heard.append({result.id: result.text for result in results})
        times.append([(word.start, word.end) for result in results for word in result.words])
    assert all(heard[0].values()) and all(other == heard[0] for other in heard)
    assert times[0] == times[1]


def test_a_text_model_in_a_recipes_folders_equals_the_binary_one(peer, shared, kaldi_tri, tmp_path):
    source, folder = shared / "models/kaldi-tri", tmp_path / "exp/tri2"
    for name, place in {
        "splice_opts": "exp/tri2",
        "mfcc.conf": "conf",
        "phones.txt": "data/lang",
        "lexicon.txt": "data/local/dict",
    }.items():
        (tmp_path / place).mkdir(parents=True)
        shutil.copy(source / name, tmp_path / place)
    peer(
        f"gmm-copy --binary=false {source}/final.mdl {folder}/final.mdl; "
        f"copy-tree --binary=false {source}/tree {folder}/tree; "
        f"copy-matrix --binary=false {source}/final.mat {folder}/final.mat"
    )
    model = wfstasr.load_model(folder)
    assert model.units.structure == kaldi_tri.units.structure
    text, binary = (
        wfstasr.Recognizer(model=m, lm=HOME_LM).decode(KITCHEN) for m in (model, kaldi_tri)
    )
    assert text.text == binary.text == KITCHEN_TEXT
    assert text.cost == pytest.approx(binary.cost, rel=1e-4)


def test_a_monophone_model_with_deltas_and_no_word_positions(peer, tmp_path):
    """Kaldi trains it on our one recording, which it then has to recognise."""
    entries = {
        "turn": "T ER N",
        "on": "AA N",
        "the": "DH AH",
        "light": "L AY T",
        "in": "IH N",
        "kitchen": "K IH CH AH N",
    }
    phones = [
        "sil",
        *sorted({phone for spelling in entries.values() for phone in spelling.split()}),
    ]
    states = "".join(
        f"<State> {n} <PdfClass> {n} <Transition> {n} 0.75 <Transition> {n + 1} 0.25 </State>\n"
        for n in range(3)
    )
    said = ["sil", *(p for word in KITCHEN_TEXT.split() for p in entries[word].split()), "sil"]
    files = {
        "lexicon.txt": "".join(f"{word} {spelling}\n" for word, spelling in entries.items()),
        "phones.txt": "".join(f"{name} {n}\n" for n, name in enumerate(["<eps>", *phones])),
        "topo": f"<Topology> <TopologyEntry> <ForPhones> {' '.join(map(str, range(1, len(phones) + 1)))} "
        f"</ForPhones> {states} <State> 3 </State> </TopologyEntry> </Topology>",
        "mfcc.conf": "--use-energy=false # a comment\n--dither=0\n",
        "cmvn_opts": "--norm-vars=true\n",
        "said.txt": "".join(
            f"{n} {n + 1} {phones.index(p) + 1} {int(n == 0)}\n" for n, p in enumerate(said)
        )
        + f"{len(said)}\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    peer(
        f"cd {tmp_path}; compute-mfcc-feats --config=mfcc.conf {WAV} ark:raw.ark; "
        "compute-cmvn-stats ark:raw.ark ark:cmvn.ark; "
        "apply-cmvn --norm-vars=true ark:cmvn.ark ark:raw.ark ark:- | add-deltas ark:- ark:final.ark; "
        "gmm-init-mono --train-feats=ark:final.ark topo 39 0.mdl tree; fstcompile said.txt said.fst; "
        "compile-train-graphs tree 0.mdl said.fst 'ark:echo kitchen 1|' ark:graphs.ark; "
        "align-equal-compiled ark:graphs.ark ark:final.ark ark:- | gmm-acc-stats-ali 0.mdl ark:final.ark ark:- - | "
        "gmm-est --min-gaussian-occupancy=1 --min-variance=0.3 0.mdl - final.mdl; "
        "gmm-compute-likes final.mdl ark:final.ark ark:likes.ark"
    )
    model = wfstasr.load_model(tmp_path)
    base = model.features.frontend(read_audio(KITCHEN)).astype(float)
    every_frame = np.array([(base**power).sum(axis=0) for power in range(3)])  # gated silence too
    features = model.features(base.astype(np.float32), every_frame)
    np.testing.assert_allclose(features, load(tmp_path / "final.ark")["kitchen"], atol=2e-3)
    np.testing.assert_allclose(
        model.scorer(features), load(tmp_path / "likes.ark")["kitchen"], rtol=1e-3
    )
    graph = wfstasr.build_graph(model=model, lm=HOME_LM, missing="skip")
    graph.export(tmp_path / "graph")
    output = peer(
        f"cd {tmp_path}; gmm-decode-faster final.mdl graph/HCLG.fst ark:final.ark ark,t:-"
    )
    assert kaldi_words(output, tmp_path / "graph")["kitchen"] == KITCHEN_TEXT
    for source in (graph, tmp_path / "graph"):
        result = wfstasr.Recognizer(graph=source, model=model).decode(KITCHEN)
        assert result.text == KITCHEN_TEXT
        assert all(word.start <= word.end for word in result.words)


def test_a_graph_for_another_model_is_refused(
    cli, shared, kaldi_tri, english, home_graph, tmp_path
):
    status, _, messages = cli(
        "decode", KITCHEN, "--graph", home_graph, "--model", shared / "models/kaldi-tri"
    )
    assert status == 2 and len(messages) == 1 and "another model" in messages[0]
    wfstasr.build_graph(model=kaldi_tri, lm=HOME_LM).export(tmp_path / "kaldi")
    wfstasr.Graph.load(home_graph).export(tmp_path / "english")
    for name, model in (("kaldi", english), ("english", kaldi_tri)):
        with pytest.raises(wfstasr.InputError, match="another model"):
            wfstasr.Graph.load(tmp_path / name, model)


def test_audio_is_refused_when_the_feature_settings_are_unknown(kaldi_tri):
    features = dataclasses.replace(kaldi_tri.features, frontend=None)
    recognizer = wfstasr.Recognizer(
        model=dataclasses.replace(kaldi_tri, features=features), lm=HOME_LM
    )
    with pytest.raises(wfstasr.InputError, match=r"mfcc\.conf"):
        recognizer.decode(KITCHEN)


@pytest.mark.parametrize("name", ["final.mdl", "tree", "final.mat"])
def test_a_truncated_model_file_is_named(shared, tmp_path, name):
    for path in (shared / "models/kaldi-tri").glob("*"):
        if path.is_file():
            (tmp_path / path.name).write_bytes(
                path.read_bytes()[: 9000 if path.name == name else None]
            )
    with pytest.raises(wfstasr.InputError, match=f"{name}.*cut short"):
        wfstasr.load_model(tmp_path)

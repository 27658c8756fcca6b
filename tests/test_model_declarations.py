"""What a model's files declare is read, and what they leave out is named."""

import json
import shutil
import string

import numpy as np
import pytest
from conftest import KITCHEN, extra

import wfstasr
from wfstasr.acoustic.english import english_folder
from wfstasr.formats.audio import read_audio

MALTESE = [*"abċdefġgħhiĠĊĦŻż"]
IPA = [*"ɑæʌəɔɛɪʊʃʒθðŋ"]


def greedy(model, tokens, said):
    scores = 20 * np.eye(model.pdf_count)[[n for token in said for n in (tokens.index(token), 0)]]
    return wfstasr.Recognizer(model=model).decode(scores, scores=True).text


@pytest.mark.parametrize(
    "tokens, said, text",
    [
        (["|", *MALTESE], "Ġid|ħaġa", "Ġid ħaġa"),
        (["|", *"Ġġida"], "Ġid|aġa", "Ġid aġa"),
        (["▁", "▁Ġi", "Ġa", *MALTESE], ["▁Ġi", "d", "▁", "Ġa"], "Ġid Ġa"),
        (["Ġ", *"abÃ©"], "aÃ©Ġb", "aé b"),
        (["|", *IPA, *string.ascii_lowercase, *"абвгд"], "ab|ɛŋ", "ab ɛŋ"),
        (["|", *IPA, *"ab", *map(chr, range(0x100, 0x120))], "ab|ɛŋ", "ab ɛŋ"),
        ([*IPA, *"ab"], "abɛŋ", "a b ɛ ŋ"),
    ],
)
def test_the_kind_of_a_list_of_tokens(tokens, said, text):
    tokens = ["<pad>", *tokens]
    assert greedy(wfstasr.ctc_model(tokens), tokens, said) == text


def columns(tokens):
    return {token: column for column, token in enumerate(tokens)}


def write_json(path, content):
    path.write_text(json.dumps(content))
    return path


def test_a_vocab_json_is_read_with_its_tokenizers_settings(tmp_path):
    tokens = ["Ø", "_", "|", "Ġ", *IPA]
    path = write_json(tmp_path / "vocab.json", {"xyz": columns(tokens), "eng": columns("Ø_a")})
    with pytest.raises(wfstasr.InputError, match=r"several languages.*xyz, eng"):
        wfstasr.ctc_model(path)
    config = {
        "tokenizer_class": "Wav2Vec2CTCTokenizer",
        "word_delimiter_token": {"content": "_"},
        "pad_token": "Ø",
        "target_lang": "xyz",
    }
    write_json(tmp_path / "tokenizer_config.json", config)
    assert greedy(wfstasr.ctc_model(path), tokens, "Ġɛ_|ŋ") == "Ġɛ |ŋ"
    assert wfstasr.ctc_model(path, language="eng").pdf_count == 3


def tiny_network(folder, vocabulary, width, tokenizer, **settings):
    transformers = extra("transformers")
    config = transformers.Wav2Vec2Config(
        vocab_size=width, hidden_size=8, num_hidden_layers=1, num_attention_heads=1,
        intermediate_size=8, conv_dim=[4] * 7, num_conv_pos_embeddings=4,
        num_conv_pos_embedding_groups=1, do_stable_layer_norm=True, adapter_attn_dim=2,
    )  # fmt: skip
    network = transformers.Wav2Vec2ForCTC(config)
    network.save_pretrained(folder)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(folder)
    write_json(folder / "vocab.json", vocabulary)
    write_json(folder / "tokenizer_config.json", {"tokenizer_class": tokenizer, **settings})
    return network


@pytest.mark.parametrize(
    "tokenizer, text", [("Wav2Vec2CTCTokenizer", "Ġɛ ŋ"), ("Wav2Vec2PhonemeCTCTokenizer", "Ġ ɛ ŋ")]
)
def test_a_hugging_face_tokenizers_class_and_delimiter(tmp_path, tokenizer, text):
    tokens = ["<pad>", "_", "Ġ", *(IPA if text == "Ġɛ ŋ" else "ɛŋ")]
    tiny_network(tmp_path, columns(tokens), len(tokens), tokenizer, word_delimiter_token="_")
    assert greedy(wfstasr.load_model(tmp_path), tokens, "Ġɛ_ŋ") == text


def test_an_mms_model_uses_the_adapter_of_its_language(tmp_path):
    torch, safetensors = extra("torch"), extra("safetensors.torch")
    letters = {"eng": "ab", "tur": "cdğ", "fra": "éèêë", "deu": "ß"}
    tables = {name: columns(["<pad>", "|", *own]) for name, own in letters.items()}
    network = tiny_network(tmp_path, tables, 4, "Wav2Vec2CTCTokenizer", target_lang="tur")
    for name in ("tur", "fra"):  # each adapter always says its last letter
        weights = {key: value for key, value in network.state_dict().items() if "adapter" in key}
        weights["lm_head.weight"] = torch.zeros(len(tables[name]), 8)
        weights["lm_head.bias"] = 20 * torch.eye(len(tables[name]))[-1]
        safetensors.save_file(weights, tmp_path / f"adapter.{name}.safetensors")
    assert wfstasr.Recognizer(model=tmp_path).decode(KITCHEN).text == "ğ"
    french = wfstasr.load_model(tmp_path, language="fra")
    wfstasr.build_graph(model=french, grammar=["é", "ë"]).save(tmp_path / "graph")
    assert wfstasr.Recognizer(graph=tmp_path / "graph").decode(KITCHEN).guess == "ë"
    for language, complaint in [("fr", "no language 'fr'.*fra"), ("deu", "adapter.deu")]:
        with pytest.raises(wfstasr.InputError, match=complaint):
            wfstasr.load_model(tmp_path, language=language)
    with pytest.raises(wfstasr.InputError, match="language"):
        wfstasr.load_model(language="fra")


@pytest.fixture
def sphinx(tmp_path):
    for path in (english_folder() / "en-us").iterdir():
        if path.name != "feat.params":
            (tmp_path / path.name).symlink_to(path)
    return tmp_path


@pytest.mark.parametrize("yes, no", [("true", "false"), ("1", "0"), ("Y", "N"), ("YES", "Nope")])
def test_sphinx_booleans_and_harmless_options(sphinx, yes, no):
    (sphinx / "feat.params").write_text(
        f"-varnorm {yes}\n-remove_dc {yes} # a comment\n-unit_area {no}\n-doublebw {no}\n"
        "-input_endian little\n-warp_type inverse_linear\n-agcthresh 2.0\n-beam 1e-80\n"
    )
    features = wfstasr.load_model(sphinx).features
    assert features.divide_by_deviation and features.frontend.remove_dc
    assert not features.frontend.unit_area


@pytest.mark.parametrize("line", [None, "-varnorm maybe", "-cmn no", "-doublebw 1", "-nfilts 9"])
def test_a_missing_or_unusable_feat_params_is_named(sphinx, line):
    if line:
        (sphinx / "feat.params").write_text(line)
    with pytest.raises(wfstasr.InputError, match=r"feat\.params"):
        wfstasr.load_model(sphinx)


@pytest.fixture
def recipe(shared, tmp_path):
    """The folder of a model that was copied into a recipe, whose conf/ has its mfcc.conf."""
    folder = tmp_path / "exp/tri"
    shutil.copytree(shared / "models/kaldi-tri", folder, copy_function=shutil.copyfile)
    folder.chmod(0o755)
    (tmp_path / "conf").mkdir()
    (folder / "mfcc.conf").rename(tmp_path / "conf/mfcc.conf")
    return folder


def test_harmless_kaldi_options_change_nothing(recipe, kaldi_tri):
    (recipe / "mfcc.conf").write_text(
        "--use-energy=false\n--dither = 0\n--vtln-low=60\n--vtln-warp=1.0\n--debug-mel=false\n"
        "--subtract-mean=false\n--max-feature-vectors=-1\n--channel=0\n--output-format=kaldi\n"
    )
    (recipe / "cmvn_opts").write_text("--skip-dims= --reverse=false --print-args=false")
    ours, usual = wfstasr.load_model(recipe).features, kaldi_tri.features
    audio = read_audio(KITCHEN)
    np.testing.assert_array_equal(ours(ours.frontend(audio)), usual(usual.frontend(audio)))
    (recipe / "mfcc.conf").write_text("--vtln-warp=0.9")
    with pytest.raises(wfstasr.InputError, match=r"mfcc\.conf:1.*vtln_warp"):
        wfstasr.load_model(recipe)


def test_a_missing_splice_opts_is_named(recipe):
    (recipe / "splice_opts").unlink()
    with pytest.raises(wfstasr.InputError, match=r"no splice_opts.*--left-context=3"):
        wfstasr.load_model(recipe)


def test_a_recipes_mfcc_conf_is_named_if_it_may_be_another_models(recipe, tmp_path, cli):
    arguments = "decode", KITCHEN, "--model", recipe, "--grammar", "yesno"
    assert "conf/mfcc.conf is used" in cli(*arguments)[2][0]
    (recipe / "log").mkdir()
    assert "mfcc.conf" not in "".join(cli(*arguments)[2])
    (tmp_path / "conf/mfcc.conf").write_text("--num-ceps=20")
    status, _, messages = cli(*arguments)
    assert status and "conf/mfcc.conf makes 20 features, but the model takes 13" in messages[0]


def test_lexiconp_is_preferred(recipe, tmp_path):
    dictionary = tmp_path / "data/local/dict"
    dictionary.mkdir(parents=True)
    for folder in (recipe, dictionary):
        for name in ("lexicon.txt", "lexiconp.txt"):
            (folder / name).write_text("")
        assert wfstasr.load_model(recipe).lexicon_path == str(folder / "lexiconp.txt")
        for path in list(folder.glob("lexicon*")):
            path.unlink()


@pytest.fixture
def chain(peer, tmp_path):
    """A chain recipe's tree folder."""
    folder = tmp_path / "exp/chain/tree"
    folder.mkdir(parents=True)
    (folder / "phones.txt").write_text("<eps> 0\nsil 1\na 2\n")
    (folder / "topo").write_text(
        "<Topology> <TopologyEntry> <ForPhones> 1 2 </ForPhones> <State> 0 <ForwardPdfClass> 0 "
        "<SelfLoopPdfClass> 1 <Transition> 0 0.5 <Transition> 1 0.5 </State> <State> 1 </State> "
        "</TopologyEntry> </Topology>"
    )
    peer(f"cd {folder}; gmm-init-mono topo 39 final.mdl tree")
    return folder


def silent_network(batch):
    return np.zeros((batch.shape[1], 4))


@pytest.mark.parametrize("factor", [1, 2, 3, 4])
def test_a_chain_models_frame_subsampling_factor(chain, factor):
    (chain / "frame_subsampling_factor").write_text(f"{factor}\r\n")
    model = wfstasr.load_model(chain)
    assert model.frame_seconds == pytest.approx(0.01 * factor) and model.defaults.lm_weight == 1
    hybrid = wfstasr.hybrid_model(model, silent_network, features=5)
    assert hybrid.scorer.stride == factor and hybrid.frame_seconds == model.frame_seconds
    (chain / "frame_subsampling_factor").write_text("three")
    with pytest.raises(wfstasr.InputError, match="frame_subsampling_factor"):
        wfstasr.load_model(chain)


def test_a_network_is_not_given_the_mfcc_conf_of_its_recipes_gmms(chain, tmp_path):
    (chain / "frame_subsampling_factor").write_text("3")
    (tmp_path / "conf").mkdir()
    (tmp_path / "conf/mfcc.conf").write_text("--use-energy=false")
    (tmp_path / "conf/mfcc_hires.conf").write_text("--num-mel-bins=40 --num-ceps=40")
    with pytest.raises(wfstasr.InputError, match=r"conf/mfcc\.conf, or of mfcc_hires\.conf"):
        wfstasr.hybrid_model(chain, silent_network)

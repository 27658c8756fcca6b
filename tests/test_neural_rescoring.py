"""Reranking by a causal language model, and by a model that listens to the audio again."""

import json
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import soundfile
import soxr
import spelling
from conftest import HOME_LM, KITCHEN, extra
from scripted import Scripted, heard, scripted_model
from tiny_whisper import scripted_whisper

import wfstasr
from wfstasr.acoustic.preparation import ModelFiles
from wfstasr.language.neural import CausalLm, as_written

LETTERS = "abcdefghijklmnopqrstuvwxyz"
TEXTS = ["TURN ON THE LIGHT", "turn on the night", "turn on", "i'm in", "", "a " * 20 + "b"]
SIZES = {"vocab_size": 60, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
OPEN = {"lm": HOME_LM, "beam": 30, "lattice_beam": 25}


def saved_lm(folder, kind):
    """A random model of single letters, whose context is 48 of them."""
    transformers, tokenizers = extra("transformers"), extra("tokenizers")
    extra("torch").manual_seed(0)
    pieces = {piece: n for n, piece in enumerate(["<s>", *" .'", *LETTERS, *LETTERS.upper()])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(pieces, []))
    fast = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token="<s>")
    fast.save_pretrained(folder)
    config = transformers.AutoConfig.for_model(
        kind, **SIZES, intermediate_size=16, max_position_embeddings=48, initializer_range=0.3
    )
    network = transformers.AutoModelForCausalLM.from_config(config).eval()
    network.save_pretrained(folder)

    def cost(text):
        ids = extra("torch").tensor([[0, *(pieces[letter] for letter in as_written(text))]])
        return network(ids, labels=ids).loss.item() * (ids.shape[1] - 1) if text else 0

    return cost


@pytest.fixture(scope="module")
def gpt(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpt")
    return folder, saved_lm(folder, "gpt2")


@pytest.mark.parametrize(
    ("kind", "takes_trees"), [("gpt2", True), ("llama", True), ("bloom", False)]
)
def test_costs_are_those_of_one_sentence_at_a_time(tmp_path, kind, takes_trees):
    cost = saved_lm(tmp_path, kind)
    lm = CausalLm(ModelFiles(str(tmp_path)))
    assert lm._takes_trees == takes_trees
    assert lm.costs(TEXTS) == pytest.approx(list(map(cost, TEXTS)), abs=1e-2)
    assert 100 < lm.costs(["longer than the context " * 9])[0] < np.inf


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("I THINK I'M <UNK> IN", "I think I'm in."),
        ("to Paris [noise]", "To Paris."),
        ("Is it, Bob?", "Is it, Bob?"),
    ],
)
def test_sentences_are_written_as_the_model_knows_them(text, written):
    assert as_written(text) == written


def test_the_lm_takes_its_share_from_the_graph(gpt):
    folder, cost = gpt
    first = wfstasr.Recognizer(nbest=50, **OPEN).decode(KITCHEN).nbest
    changes = [0.9 * (cost(each.text) - each.graph_cost) for each in first]
    wanted = sorted((h.cost + change - changes[0], h.text) for h, change in zip(first, changes))
    result = wfstasr.Recognizer(nbest=3, rescore=folder, rescore_weight=0.9, **OPEN).decode(KITCHEN)
    assert result.text == wanted[0][1] != first[0].text
    assert [each.cost for each in result.nbest] == pytest.approx(
        [total for total, _ in wanted[:3]], abs=1e-2
    )


class Workers(ThreadPoolExecutor):
    def submit(self, function, *arguments):
        return super().submit(function, *pickle.loads(pickle.dumps(arguments)))


def test_commands_and_workers_rescore_alike(gpt, cli):
    asr = wfstasr.Recognizer(rescore=str(gpt[0]), rescore_weight=0.9, **OPEN)
    text = asr.decode(KITCHEN).text
    with Workers(1) as workers:
        assert [result.text for result in asr.decode_all(KITCHEN, executor=workers)] == [text]
    options = f"--lm {HOME_LM} --beam 30 --lattice-beam 25 --rescore {gpt[0]} --rescore-weight 0.9"
    assert f"kitchen {text}\n" in cli("decode", KITCHEN, *options.split())


def test_tuning_finds_that_a_random_model_deserves_little_weight(gpt):
    model = scripted_model([{" cappuccino": 0.7, " tea": 0.3}])
    asr = wfstasr.Recognizer(model=model, rescore=gpt[0], rescore_weight=1)
    tuning = wfstasr.tune(asr, KITCHEN, {"kitchen": "cappuccino"})
    assert tuning.start.score.errors > tuning.best.score.errors == 0
    assert tuning.best.options.rescore_weight < 1


@pytest.mark.parametrize("name", ["gone/big.arpa.gz", "gone/big.BIN", "tests/gone", "gone"])
def test_a_missing_file_is_not_looked_for_on_the_hub(name, monkeypatch):
    monkeypatch.setattr(ModelFiles, "__init__", lambda *_: pytest.fail("it went to the hub"))
    with pytest.raises((OSError, wfstasr.InputError), match="gone"):
        wfstasr.Recognizer(lm=HOME_LM, rescore=name)


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"architectures": ["BertForMaskedLM"]}, "not supported for rescoring"),
        ({"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}, "not supported"),
        ({"n_layer": 3}, "its weights lack"),
        ("model.safetensors", "pickles are never loaded"),
        ("tokenizer.json", "not supported"),
        ("config.json", "no config.json"),
    ],
)
def test_models_that_cannot_rescore_are_refused(gpt, tmp_path, change, problem):
    folder = shutil.copytree(gpt[0], tmp_path / "model")
    (folder / "own.py").write_text("raise SystemExit('its code ran')")
    if isinstance(change, str):
        (folder / change).unlink()
    else:
        config = folder / "config.json"
        config.write_text(json.dumps(json.loads(config.read_text()) | change))
    with pytest.raises(wfstasr.InputError, match=problem):
        wfstasr.Recognizer(lm=HOME_LM, rescore=folder)


class Listener(Scripted):
    """Hears one word in everything, and notes the audio that it is given."""

    def __init__(self, word, nats):
        super().__init__([" a"])
        self.word, self.nats, self.audio = word, nats, []

    def text_costs(self, samples, texts):
        self.audio.append(samples)
        return np.array([self.nats * (self.word not in text) for text in texts], float)


def listening(word="off", nats=1000):
    return replace(scripted_model([" a"]), scorer=Listener(word, nats))


@pytest.mark.parametrize(("nats", "text"), [(0.8, "lot"), (0.9, "latte")])
def test_two_neural_models_count_alike(nats, text):
    """The first model prefers "lot" by log(7 / 3) nats, which is 0.85."""
    assert heard([{" lot": 0.7, " latte": 0.3}], rescore=listening("latte", nats)).text == text


def test_a_speech_model_hears_the_audio_at_its_own_rate():
    model, (samples, rate) = listening(), soundfile.read(KITCHEN)
    asr = wfstasr.Recognizer(rescore=model, **OPEN)
    assert "off" in asr.decode(soxr.resample(samples, rate, 48000), sample_rate=48000).text
    (given,) = model.scorer.audio
    assert len(given) > len(samples) - 500
    assert np.abs(given - samples[: len(given)]).mean() < 1e-3


@pytest.mark.parametrize("is_live", [False, True])
def test_each_utterance_of_a_long_recording_has_its_own_audio(is_live):
    model, (samples, rate) = listening(), soundfile.read(KITCHEN, dtype="float32")
    pause = np.random.default_rng(0).normal(0, 1e-4, (2, 30 * rate)).astype(np.float32)
    audio = np.concatenate([pause[0], samples, pause[1], samples / 2])
    asr = wfstasr.Recognizer(rescore=model, lm=HOME_LM, lattice_beam=25)
    if is_live:
        stream = asr.stream(rate)
        results = [each for chunk in np.array_split(audio, 77) for each in stream.feed(chunk)]
        results += stream.finish()
    else:
        results = asr.decode(audio, sample_rate=rate).segments
    assert len(results) == len(model.scorer.audio) == 2
    for result, given in zip(results, model.scorer.audio):
        first = round(result.start * rate)
        assert np.array_equal(given, audio[first : first + round(result.duration * rate)])


def test_tuning_hears_the_audio_too():
    model = scripted_model([{" on": 0.7, " off": 0.3}])
    asr = wfstasr.Recognizer(model=model, rescore=listening())
    tuning = wfstasr.tune(asr, KITCHEN, {"kitchen": "off"})
    assert tuning.start.score.errors == 0


def test_listening_again_leaves_a_ctc_words_times_alone():
    pause = spelling.said("", gap=20)
    scores = np.concatenate([pause, spelling.said("on"), pause])
    model = wfstasr.ctc_model(
        spelling.LETTERS, lambda x: np.resize(scores, (1, x.shape[1] // 320, scores.shape[1]))
    )
    samples = np.random.default_rng(0).normal(0, 0.1, 320 * len(scores))
    plain, rescored = (
        wfstasr.Recognizer(model=model, lm=HOME_LM, rescore=rescore).decode(
            samples, sample_rate=16000
        )
        for rescore in (None, listening("on"))
    )
    assert plain.text == rescored.text == "on"
    assert [(w.start, w.end) for w in plain.words] == [(w.start, w.end) for w in rescored.words]


def test_a_speech_model_needs_audio():
    asr = wfstasr.Recognizer(lm=HOME_LM, rescore=listening())
    with pytest.raises(wfstasr.InputError, match="needs audio"):
        asr.decode(np.zeros((50, 13)))
    with pytest.raises(wfstasr.InputError, match="needs audio"):
        asr.stream()
    with pytest.raises(wfstasr.InputError, match="not supported for rescoring"):
        wfstasr.Recognizer(lm=HOME_LM, rescore=scripted_model([" a"]))


def test_whisper_rescores_here_and_on_workers(tmp_path):
    extra("tokenizers")
    folder = scripted_whisper(tmp_path, [" Open", " my", " door", "."])
    grammar = ["open the door", "open my door"]
    options = {"grammar": grammar, "threshold": 0, "beam": 200, "lattice_beam": 200}
    asr = wfstasr.Recognizer(rescore=folder, rescore_weight=1, nbest=2, **options)
    here = asr.decode(KITCHEN)
    assert here.text == "open my door"
    assert here.nbest[1].cost - here.nbest[0].cost > 15
    with Workers(1) as workers:
        assert [result.nbest for result in asr.decode_all(KITCHEN, executor=workers)] == [
            here.nbest
        ]

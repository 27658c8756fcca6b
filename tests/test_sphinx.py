"""Agreement with PocketSphinx, and Sphinx models of each kind."""

import struct
from pathlib import Path

import numpy as np
import pocketsphinx
import pytest
import soundfile
from conftest import HOME_LM, KITCHEN, need

import wfstasr
from wfstasr.acoustic.english import english_folder
from wfstasr.features.sphinx import SphinxFrontend
from wfstasr.formats import sphinx_model
from wfstasr.formats.audio import read_audio
from wfstasr.formats.matrices import read_htk

ENGLISH = english_folder() / "en-us"


def pocketsphinx_decoder(changes, **options):
    decoder = pocketsphinx.Decoder(lm=str(HOME_LM), loglevel="FATAL", **options)
    for name, value in changes.items():
        decoder.config[name] = value
    decoder.reinit_feat()
    decoder.start_utt()
    decoder.process_raw(soundfile.read(KITCHEN, dtype="int16")[0].tobytes(), full_utt=True)
    decoder.end_utt()
    return decoder


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"lifter": 23},
        {"transform": "legacy", "lifter": 0, "nfilt": 40, "remove_noise": False},
        {"transform": "htk", "round_filters": False, "unit_area": False, "remove_dc": True},
    ],
)
def test_cepstra_match_within_0_01(english, tmp_path, changes):
    pocketsphinx_decoder(changes, mfclogdir=str(tmp_path))
    ours = SphinxFrontend(**vars(wfstasr.load_model().features.frontend) | changes)(
        read_audio(KITCHEN)
    )
    np.testing.assert_allclose(ours, read_htk(next(tmp_path.glob("*.mfc"))), atol=0.01)


def test_words_and_times_agree_with_pocketsphinx(home_graph):
    decoder = pocketsphinx_decoder({})
    segments = [s for s in decoder.seg() if s.word[0] not in "<["]
    words = wfstasr.Recognizer(graph=home_graph).decode(KITCHEN).words
    assert [word.word for word in words] == [s.word.partition("(")[0] for s in segments]
    np.testing.assert_allclose(
        [w.start for w in words], [s.start_frame / 100 for s in segments], atol=0.05
    )
    np.testing.assert_allclose(
        [w.end for w in words], [(s.end_frame + 1) / 100 for s in segments], atol=0.05
    )


def test_tied_mixture_scores_equal_the_textbook_sum(english):
    frames = english.features(english.features.frontend(read_audio(KITCHEN)))[40:110]
    means, variances = (
        sphinx_model.read_gaussians(ENGLISH / name) for name in ("means", "variances")
    )
    weights = sphinx_model.read_sendump(ENGLISH / "sendump", 3, 128, 5126)
    definition = sphinx_model.read_definition(ENGLISH / "mdef")
    scores = english.scorer(frames)
    for row in range(0, len(definition.triphones), 9001):
        book, senone = definition.triphones[row, 1], definition.senones[42 + row, 1]
        total = 0
        for stream, x in enumerate(np.split(frames, 3, axis=1)):
            variance = np.maximum(variances[stream][book], 1e-4)
            logs = -0.5 * (
                (x[:, None] - means[stream][book]) ** 2 / variance + np.log(2 * np.pi * variance)
            ).sum(2)
            total += np.logaddexp.reduce(logs + np.log(weights[senone, stream]), axis=1)
        np.testing.assert_allclose(scores[:, senone], total, atol=0.01)


def write_array(path, shape, values):
    header = struct.pack(f"<I{len(shape) + 1}i", 0x11223344, *shape, values.size)
    path.write_bytes(b"s3\nversion 1.0\nendhdr\n" + header + values.astype("<f4").tobytes())


def test_a_continuous_model_with_a_text_definition(english, tmp_path):
    """One Gaussian a senone, with the mean and variance of the English model's mixture."""
    definition = sphinx_model.read_definition(ENGLISH / "mdef")
    weights = sphinx_model.read_sendump(ENGLISH / "sendump", 3, 128, 5126)[:126]
    weights /= weights.sum(axis=2, keepdims=True)
    means, variances = (
        np.stack(sphinx_model.read_gaussians(ENGLISH / name), axis=1).repeat(3, axis=0)
        for name in ("means", "variances")
    )
    mean = np.einsum("psg,psgd->psd", weights, means)
    variance = np.einsum("psg,psgd->psd", weights, variances + means**2) - mean**2
    write_array(tmp_path / "means", (126, 1, 1, 39), mean)
    write_array(tmp_path / "variances", (126, 1, 1, 39), variance)
    write_array(tmp_path / "mixture_weights", (126, 1, 1), np.full(126, 7.0))
    rows = [
        f"{name} - - - {'filler' if definition.is_filler[n] else 'n/a'} {n} {3 * n} {3 * n + 1} {3 * n + 2} N"
        for n, name in enumerate(definition.phones)
    ]
    (tmp_path / "mdef").write_text(
        "\n".join(["0.3", "42 n_base", "0 n_tri", "# base lft rt p", *rows])
    )
    for name in ("feat.params", "transition_matrices"):
        (tmp_path / name).write_bytes((ENGLISH / name).read_bytes())
    recognizer = wfstasr.Recognizer(model=tmp_path, lexicon=english.lexicon_path, lm=HOME_LM)
    assert recognizer.decode(KITCHEN).text.endswith("light in the kitchen")
    x, mean, variance = (
        np.ones((1, 39), np.float32),
        mean.reshape(126, 39),
        variance.reshape(126, 39),
    )
    expected = -0.5 * ((x - mean) ** 2 / variance + np.log(2 * np.pi * variance)).sum(axis=1)
    np.testing.assert_allclose(recognizer.graph.model.scorer(x)[0], expected, rtol=1e-4)


def test_the_models_of_pocketsphinxs_own_tests(tmp_path):
    """Continuous, and semi-continuous with five states, four streams and 4-bit weights."""
    data = Path("/usr/share/pocketsphinx/test/data")
    need(data.is_dir(), "Debian's pocketsphinx-testdata is not installed")

    def word_loop(words):
        rows = "".join(f"-1 {word}\n" for word in ["</s>", "<s>", *words])
        (tmp_path / "loop.arpa").write_text(
            f"\\data\\\nngram 1={len(words) + 2}\n\\1-grams:\n{rows}\\end\\\n"
        )
        return tmp_path / "loop.arpa"

    digits = data / "tidigits"
    words = ["oh", "zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
    recognizer = wfstasr.Recognizer(
        model=digits / "hmm", lexicon=digits / "lm/tidigits.dic", lm=word_loop(words)
    )
    assert (
        wfstasr.score(
            digits / "tidigits.lsn", recognizer.decode_all(sorted(digits.glob("*.mfc")))
        ).wer
        < 3
    )

    (tmp_path / "turtle.dic").write_text(
        "go G OW\nforward F AO R W ER D\nback B AE K\nten T EH N\ntwo T UW\nmeters M IY T ER Z\n"
    )
    lm = word_loop(["go", "forward", "back", "ten", "two", "meters"])
    recognizer = wfstasr.Recognizer(
        model=data / "an4_ci_cont", lexicon=tmp_path / "turtle.dic", lm=lm
    )
    samples = np.fromfile(data / "goforward.raw", "<i2")
    theirs = pocketsphinx.Decoder(
        hmm=str(data / "an4_ci_cont"),
        dict=str(tmp_path / "turtle.dic"),
        lm=str(lm),
        loglevel="FATAL",
    )
    theirs.start_utt()
    theirs.process_raw(samples.tobytes(), full_utt=True)
    theirs.end_utt()
    heard = recognizer.decode(samples, sample_rate=16000).text
    assert heard == theirs.hyp().hypstr and heard.endswith("go forward ten meters")

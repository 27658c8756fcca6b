"""Networks of every kind of layer give what Kaldi's nnet3-compute gives."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wfstasr
from wfstasr.acoustic.nnet3.compiling import compiled
from wfstasr.acoustic.nnet3.operations import Affine
from wfstasr.acoustic.nnet3.scorer import Nnet3Scorer
from wfstasr.formats.kaldi_stream import KaldiStream
from wfstasr.formats.kaldi_writer import encode_matrix
from wfstasr.formats.nnet3 import read_nnet
from wfstasr.formats.utterances import Inputs

# Each row is a name, the component's type and settings, and its input.
TDNN = """
a | NaturalGradientAffine input-dim=28 output-dim=12 | Append(Offset(input, -2), input, Offset(input, 1), ReplaceIndex(ivector, t, 0))
b | RectifiedLinear dim=12 | a
c | Normalize dim=12 target-rms=0.5 add-log-stddev=true | b
d | Affine input-dim=26 output-dim=12 | Append(Offset(c, -1), Offset(c, 3))
e | Pnorm input-dim=12 output-dim=6 | d
f | Normalize dim=6 block-dim=3 | e
g | Dropout dim=6 dropout-proportion=0.3 | f
h | FixedAffine input-dim=6 output-dim=7 | g
out | LogSoftmax dim=7 | h
"""
TDNN_F = """
a | NaturalGradientAffine input-dim=28 output-dim=12 | Append(Offset(input, -1), input, Offset(input, 1), ReplaceIndex(ivector, t, 0))
b | RectifiedLinear dim=12 | a
c | BatchNorm dim=12 | b
d | GeneralDropout dim=12 dropout-proportion=0.2 continuous=true | c
e | Tdnn input-dim=12 output-dim=4 use-bias=false time-offsets=-1,0 | d
f | Tdnn input-dim=4 output-dim=12 time-offsets=0,1 | e
g | RectifiedLinear dim=12 | f
h | BatchNorm dim=12 target-rms=0.5 | g
i | NoOp dim=12 | Sum(Scale(0.66, d), h)
j | Tdnn input-dim=12 output-dim=4 use-bias=false time-offsets=-3,0 | i
k | Tdnn input-dim=4 output-dim=12 time-offsets=0,3 | j
l | BatchNorm dim=12 | k
m | NoOp dim=12 | Sum(Scale(0.66, i), l)
n | Linear input-dim=12 output-dim=5 | Sum(m, Const(0.5, 12))
o | ScaleAndOffset dim=5 | n
out | NaturalGradientAffine input-dim=5 output-dim=7 | o
"""
CNN = """
a | Linear input-dim=4 output-dim=16 | ReplaceIndex(ivector, t, 0)
b | BatchNorm dim=16 target-rms=0.025 | a
s | SpecAugmentTimeMask dim=8 zeroed-proportion=0.2 | input
c | Permute column-map=0,8,9,1,10,11,2,12,13,3,14,15,4,16,17,5,18,19,6,20,21,7,22,23 | Append(s, b)
d | TimeHeightConvolution height-in=8 height-out=8 num-filters-in=3 num-filters-out=4 time-offsets=-1,0,1 height-offsets=-1,0,1 | c
e | RectifiedLinear dim=32 block-dim=4 | d
f | BatchNorm dim=32 block-dim=4 | e
g | TimeHeightConvolution height-in=8 height-out=4 height-subsample-out=2 num-filters-in=4 num-filters-out=5 time-offsets=-3,0,3 height-offsets=-1,0,1 | f
h | SumBlock input-dim=20 output-dim=5 scale=0.25 | g
out | Affine input-dim=5 output-dim=7 | h
"""
FAST_LSTM = """
a | Affine input-dim=20 output-dim=9 | Append(Offset(input, -1), Offset(input, 1), ReplaceIndex(ivector, t, 0))
w | NaturalGradientAffine input-dim=12 output-dim=24 | Append(a, IfDefined(Offset(r_trunc, -3)))
mask | DropoutMask output-dim=3 dropout-proportion=0.2 | mask
cell | LstmNonlinearity cell-dim=6 use-dropout=true | Append(w, IfDefined(Offset(c_trunc, -3)), mask)
c | 0 6 | cell
m | 6 6 | cell
rp | NaturalGradientAffine input-dim=6 output-dim=5 | m
r | 0 3 | rp
cr | BackpropTruncation dim=9 scale=0.85 | Append(c, r)
c_trunc | 0 6 | cr
r_trunc | 6 3 | cr
out | Affine input-dim=10 output-dim=7 | Append(Offset(rp, -1), Offset(rp, 5))
"""
OLD_LSTM = """
x | Affine input-dim=12 output-dim=5 | Append(input, ReplaceIndex(ivector, t, 0))
i1 | NaturalGradientAffine input-dim=10 output-dim=5 | Append(x, IfDefined(Offset(r, -1)))
i2 | NaturalGradientPerElementScale dim=5 param-stddev=0.5 | IfDefined(Offset(c, -1))
i | Sigmoid dim=5 | Sum(i1, i2)
g1 | NaturalGradientAffine input-dim=10 output-dim=5 | Append(x, IfDefined(Offset(r, -1)))
g | Tanh dim=5 | g1
c1 | ElementwiseProduct input-dim=10 output-dim=5 | Append(i, IfDefined(Offset(c, -1)))
c2 | ElementwiseProduct input-dim=10 output-dim=5 | Append(i, g)
c | ClipGradient dim=5 | Sum(c1, c2)
h | PerElementOffset dim=5 param-stddev=0.5 | c
r | BackpropTruncation dim=5 | h
o | Affine input-dim=5 output-dim=7 | Offset(r, 2)
out | Softmax dim=7 | o
"""
KINDS = {"tdnn": TDNN, "tdnn-f": TDNN_F, "cnn": CNN, "fast lstm": FAST_LSTM, "old lstm": OLD_LSTM}
RANDOM = np.random.default_rng(0)
FRAMES = RANDOM.standard_normal((101, 8), np.float32)
IVECTOR = RANDOM.standard_normal(4, np.float32)
INPUT = np.hstack([FRAMES, np.tile(IVECTOR, (len(FRAMES), 1))])


def config(rows):
    lines = ["input-node name=input dim=8", "input-node name=ivector dim=4"]
    for row in rows.strip().splitlines():
        name, settings, source = row.split(" | ")
        kind, rest = settings.split(" ", 1)
        if kind.isdecimal():
            lines.append(
                f"dim-range-node name={name} input-node={source} dim-offset={kind} dim={rest}"
            )
        else:
            lines.append(f"component name={name} type={kind}Component {rest}")
            lines.append(f"component-node name={name} component={name} input={source}")
    return "\n".join([*lines, "output-node name=output input=out\n"])


def with_statistics(text):
    """Give the batch norms and scales of a new network what training would."""

    def numbers(low, high, count):
        return f"[ {' '.join(map(str, RANDOM.uniform(low, high, count)))} ]"

    def batch_norm(match):
        count = len(match[1].split())
        return f"<Count> 90 <StatsMean> {numbers(-1, 1, count)} <StatsVar> {numbers(0.1, 3, count)}"

    text = re.sub(r"<Count> 0 <StatsMean>\s*\[(.*?)\]\s*<StatsVar>\s*\[.*?\]", batch_norm, text)
    return re.sub(r"<Scales>\s*\[(.*?)\]", lambda m: f"<Scales> {numbers(-2, 2, 5)}", text)


def initialised(peer, folder, rows):
    (folder / "config").write_text(config(rows))
    peer(f"cd {folder}; nnet3-init --binary=false config text")
    (folder / "text").write_text(with_statistics((folder / "text").read_text()))
    peer(f"cd {folder}; nnet3-copy text binary")


def scorer_of(path, stride):
    with KaldiStream.of_file(path).reading(path) as stream:
        return Nnet3Scorer(compiled(read_nnet(stream), stride))


def pushed(scorer, pieces, is_live):
    scoring = scorer.scoring(is_live)
    blocks = [block for piece in pieces for block in scoring.push(piece)]
    return np.concatenate([*blocks, *scoring.push(INPUT[:0], is_last=True)])


@pytest.fixture(scope="module")
def networks(peer, tmp_path_factory):
    folders = {kind: tmp_path_factory.mktemp("network") for kind in KINDS}
    for kind, folder in folders.items():
        initialised(peer, folder, KINDS[kind])
    return folders


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("stride", [1, 3])
def test_the_output_is_kaldis_within_a_ten_thousandth(peer, networks, kind, stride):
    folder = networks[kind]
    (folder / "frames.ark").write_bytes(b"u " + encode_matrix(FRAMES))
    (folder / "ivector.ark").write_bytes(b"u " + encode_matrix(IVECTOR))
    peer(
        f"cd {folder}; nnet3-compute --use-gpu=no --frames-per-chunk=300 --ivectors=ark:ivector.ark "
        f"--frame-subsampling-factor={stride} binary ark:frames.ark ark:out.ark"
    )
    (expected,) = (np.array(each.load()) for each in Inputs().utterances([folder / "out.ark"]))
    for form in ("binary", "text"):
        scorer = scorer_of(folder / form, stride)
        np.testing.assert_allclose(pushed(scorer, [INPUT], False), expected, atol=1e-4, rtol=1e-4)
    np.testing.assert_allclose(scorer.within(INPUT, 0, 101), expected, atol=1e-4, rtol=1e-4)
    if "lstm" not in kind:
        part = expected[30 // stride : 60 // stride]
        np.testing.assert_allclose(scorer.within(INPUT, 30, 60), part, atol=1e-4, rtol=1e-4)


@given(st.sampled_from(list(KINDS)), st.lists(st.integers(0, 101), max_size=8), st.integers(1, 101))
def test_any_chunking_gives_the_same_scores(networks, kind, cuts, length):
    scorer = scorer_of(networks[kind] / "binary", 3)
    whole = pushed(scorer, [INPUT[:length]], True)
    assert len(whole) == -(-length // 3)
    pieces = pushed(scorer, np.split(INPUT[:length], sorted(cuts)), True)
    np.testing.assert_allclose(pieces, whole, atol=1e-4)  # BLAS rounds by the size of a product


@pytest.mark.parametrize("kind", ["tdnn-f", "fast lstm"])
def test_a_stream_computes_no_more_than_the_whole(networks, monkeypatch, kind):
    scorer, rows, multiply = scorer_of(networks[kind] / "binary", 3), [], Affine.__call__
    monkeypatch.setattr(Affine, "__call__", lambda s, x: rows.append(len(x)) or multiply(s, x))
    pushed(scorer, [INPUT], False)
    whole = sum(rows)
    pushed(scorer, np.array_split(INPUT, 50), True)
    assert sum(rows) == 2 * whole


def test_batch_norms_take_no_layer_and_later_layers_skip_frames(networks):
    network = scorer_of(networks["tdnn-f"] / "binary", 3).network
    assert len(network.layers) == len(TDNN_F.strip().splitlines()) - 5 + 1
    assert [timing.step for timing in network.timings[1:]] == [1] * 3 + [3] * 9


@pytest.mark.parametrize(
    ("rows", "problem"),
    [
        (
            "g | OutputGruNonlinearity cell-dim=4 | Append(input, ivector)\nout | Tanh dim=8 | g",
            "'g': a OutputGruNonlinearityComponent is not supported",
        ),
        (
            "out | Tanh dim=8 | Failover(Offset(input, 1), input)",
            r"Failover\(...\) is not supported",
        ),
        ("out | Tanh dim=8 | Sum(input, IfDefined(Offset(out, 1)))", "BLSTM"),
        ("out | Tanh dim=8 | Round(input, 3)", "only for the i-vector"),
    ],
)
def test_what_cannot_run_is_named(peer, tmp_path, rows, problem):
    initialised(peer, tmp_path, rows)
    with pytest.raises(wfstasr.InputError, match=problem):
        scorer_of(tmp_path / "binary", 1)


def test_a_component_that_the_output_does_not_need_may_be_of_any_kind(peer, tmp_path):
    rows = "g | OutputGruNonlinearity cell-dim=4 | Append(input, ivector)\nout | Tanh dim=8 | input"
    initialised(peer, tmp_path, rows)
    scores = scorer_of(tmp_path / "binary", 1).within(INPUT, 0, len(INPUT))
    np.testing.assert_allclose(scores, np.tanh(FRAMES), atol=1e-6)

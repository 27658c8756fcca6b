"""An exported network that takes features and their length, with the features that it declares."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wfstasr._core.arrays import Array, require
from wfstasr._core.storable import storable
from wfstasr.acoustic.conformer import LogMel
from wfstasr.acoustic.exported.network import ExportedNetwork, unsupported
from wfstasr.features.extractor import Extractor
from wfstasr.features.kaldi import KaldiFrontend

RATE = 16000
_USUAL_BANDS = 80
_SHORTEST = 5120  # samples; subsampling convolutions fail on less than their own width
_PROBE = 15_360  # samples; a multiple of every usual stride
_NEMO_TYPES = ("EncDec",)
_ICEFALL_TYPES = ("zipformer", "conformer")


def _is_nemo(network: ExportedNetwork) -> bool:
    """Tell NeMo's export from icefall's, and refuse any other, whose features would be wrong."""
    names = list(network.inputs)
    kind = network.metadata.get("model_type", "")
    if "decode_chunk_len" in network.metadata or any("cache" in name for name in names):
        raise unsupported(network.path, "it is a streaming, cache-aware export")
    if network.metadata.get("is_giga_am", "0") != "0":
        raise unsupported(network.path, "it is GigaAM, which has features of its own")
    if kind and not kind.startswith(_NEMO_TYPES + _ICEFALL_TYPES):
        raise unsupported(network.path, f"its type is '{kind[:40]}'")
    is_nemo = kind.startswith(_NEMO_TYPES) or names[:1] == ["audio_signal"]
    ranks = [len(shape) for shape in network.inputs.values()]
    if ranks not in ([3], [3, 1]) or not (is_nemo or kind or names == ["x", "x_lens"]):
        raise unsupported(network.path, f"it takes {', '.join(names)}, not features and lengths")
    return is_nemo


def _bands(network: ExportedNetwork, is_nemo: bool) -> int:
    fixed = next(iter(network.inputs.values()))[1 if is_nemo else 2]
    declared = network.metadata.get("feat_dim", "")
    if fixed or declared.isdecimal():
        return fixed or int(declared[:9])
    return _USUAL_BANDS


@storable("ExportedEncoder", "network is_nemo bands normalises gives_scores")
@dataclass(frozen=True, eq=False)
class ExportedEncoder:
    """A CTC network or a transducer's encoder, from samples at RATE with full scale 1.

    Attributes:
        is_nemo: Whether it takes NeMo's log-mel features, or else icefall's Kaldi filterbanks.
        bands: The number of mel filters.
        normalises: Whether each of NeMo's bands gets mean 0 and variance 1.
        gives_scores: Whether it is a CTC network.
    """

    network: ExportedNetwork
    is_nemo: bool
    bands: int
    normalises: bool
    gives_scores: bool

    def __post_init__(self) -> None:
        require(0 < self.bands <= 1024, f"{self.network.path}: it must take 1 to 1,024 bands")

    @classmethod
    def of(cls, network: ExportedNetwork, gives_scores: bool) -> "ExportedEncoder":
        """Read the features from a network's inputs and metadata."""
        is_nemo = _is_nemo(network)
        # NeMo's own export has no metadata, and nearly all its models normalise each band.
        normalisation = network.metadata.get("normalize_type", "per_feature")
        if normalisation not in ("per_feature", "NA", "None", ""):
            raise unsupported(network.path, f"its normalize_type is '{normalisation[:40]}'")
        normalises = is_nemo and normalisation == "per_feature"
        return cls(network, is_nemo, _bands(network, is_nemo), normalises, gives_scores)

    @cached_property
    def _log_mel(self) -> LogMel:
        return LogMel(self.bands)

    @cached_property
    def _filterbank(self) -> KaldiFrontend:
        """These are lhotse's settings, with which icefall trains."""
        return KaldiFrontend(
            filterbank=True,
            num_mel_bins=self.bands,
            high_freq=-400,
            snip_edges=False,
            dither=0,
            use_energy=False,
        )

    def features(self, samples: Array) -> Array:
        """Make the features [hop, band]."""
        if self.is_nemo:
            return self._log_mel(samples) if self.normalises else self._log_mel.energies(samples)
        # The extractor scales samples up to the range of int16, which icefall does not.
        return Extractor(self._filterbank, RATE).push(samples / np.float32(32768), is_last=True)

    def frames(self, samples: Array) -> Array:
        """Run the network, for [frame, column]."""
        features = self.features(np.pad(samples, (0, max(0, _SHORTEST - len(samples)))))
        batch = (features.T if self.is_nemo else features)[None]
        output, *others = self.network(batch, [len(features)])
        if output.ndim != 3:
            raise unsupported(self.network.path, f"its output has the shape {output.shape}")
        frames = output[0].T if self.is_nemo and not self.gives_scores else output[0]
        if others and others[0].shape == (1,):
            frames = frames[: int(others[0][0])]
        return np.ascontiguousarray(frames, np.float32)

    def probe(self) -> tuple[int, Array]:
        """Run it on noise, for the samples from one frame to the next, and for one frame."""
        noise = 0.1 * np.random.default_rng(0).standard_normal(2 * _PROBE, np.float32)
        short = self.frames(noise[:_PROBE])
        more = len(self.frames(noise)) - len(short)
        if more <= 0 or not len(short):
            raise unsupported(self.network.path, "it does not give more frames for more audio")
        return round(_PROBE / more), short[0]

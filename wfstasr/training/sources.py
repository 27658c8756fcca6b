"""From what users name as training data to a corpus, with a front end that suits it."""

import contextlib
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from wfstasr._core.arrays import require
from wfstasr._core.progress import log
from wfstasr.errors import InputError, describe, option, some_of
from wfstasr.features.kaldi import KaldiFrontend, read_kaldi_frontend
from wfstasr.features.pipeline import FeaturePipeline
from wfstasr.features.window_map import WindowMap
from wfstasr.formats.audio import Audio
from wfstasr.formats.files import FilePath
from wfstasr.formats.utterances import Inputs, Utterance

_HIGHEST_RATE = 16000  # speech has little above half of it
_CONFIGS = ("mfcc.conf", "conf/mfcc.conf", "fbank.conf", "conf/fbank.conf")


def _common_rate(utterances: Iterable[Utterance], wanted: int | None) -> int:
    """Choose the rate that all audio is resampled to.

    Resampling upwards would train on empty bands, so the user has to ask for that.
    """
    rates: dict[str, int] = {}
    for utterance in utterances:
        with contextlib.suppress(InputError, OSError):  # reported when it is read
            if isinstance(value := utterance.load(), Audio):
                rates[utterance.id] = value.rate
    usual = Counter(rates.values()).most_common(1)[0][0]
    rate = wanted or min(usual, _HIGHEST_RATE)
    low = [f"{id} ({own} Hz)" for id, own in rates.items() if own < rate]
    require(
        wanted or not low,
        f"the sample rates are mixed: most are {usual} Hz, but not {some_of(low)}; remove those, "
        f"or train for all with {option('sample_rate', min(rates.values()))}",
    )
    if other := [f"{id} ({own} Hz)" for id, own in rates.items() if own != usual or own < rate]:
        log.warning(f"all audio is resampled to {rate} Hz, also {some_of(other)}")
    return rate


def base_pipeline(
    sources: list[FilePath], inputs: Inputs, config: FilePath | None, sample_rate: int | None
) -> FeaturePipeline:
    """Choose how features are made, going by the first utterance that can be read.

    Audio gets MFCC unless a config says otherwise. Feature files get a front end only by a config.
    """
    beside = (Path(source, name) for source in sources for name in _CONFIGS)
    config = config or next((path for path in beside if path.is_file()), None)
    frontend = read_kaldi_frontend(Path(config)) if config else None
    problem = "there is no training data"
    require(not frontend or sample_rate in (None, frontend.rate), f"{config}: set the rate in it")
    for utterance in inputs.utterances(sources):
        try:
            value = utterance.load()
        except (InputError, OSError) as error:
            problem = describe(error)
            continue
        if isinstance(value, Audio):
            wanted = frontend.rate if frontend else sample_rate
            rate = _common_rate(inputs.utterances(sources), wanted)
            frontend = frontend or KaldiFrontend(sample_frequency=rate, use_energy=False)
        elif not frontend and (value.ndim != 2 or not 0 < value.shape[1] <= 200):
            problem = f"{utterance.id}: features must be [frame, up to 200 values]"
            continue
        width = frontend.dimension if frontend else value.shape[1]  # type: ignore[union-attr]
        return FeaturePipeline(frontend, WindowMap.splice(0, 0, width))
    raise InputError(problem)

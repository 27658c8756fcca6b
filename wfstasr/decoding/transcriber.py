"""Decoding whole utterances: in one pass, in two for the speaker, or if long, as a stream."""

from collections.abc import Callable
from itertools import chain

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr._core.options import SearchOptions
from wfstasr.acoustic.frames import Observations
from wfstasr.decoding.searcher import Search, Searcher, too_short
from wfstasr.decoding.speakers import Speakers
from wfstasr.decoding.streaming import Stream
from wfstasr.features.running import LONG_SECONDS
from wfstasr.formats.utterances import Utterance
from wfstasr.results.result import Result


class Transcriber:
    """For one batch. `setting` is asked before each utterance. Threads may share it."""

    def __init__(
        self, setting: Callable[[], tuple[Searcher, SearchOptions]], observations: Observations
    ) -> None:
        setting()  # asking now makes bad hotwords one error, not one for each utterance
        self._setting, self._observations = setting, observations
        self._speakers = Speakers(observations)

    def __call__(self, utterance: Utterance) -> Result:
        (searcher, options), observations = self._setting(), self._observations
        pieces, read = observations.pieces(utterance), list[Array]()
        for piece in pieces:
            if len(piece):
                read.append(piece)
            is_long = observations.seconds(sum(map(len, read))) > LONG_SECONDS
            if is_long and not observations.are_scores:
                stream = Stream(
                    lambda: (searcher, options), observations, id=utterance.id, is_live=False
                )
                return stream.all_of(chain(read, pieces))
        if not read:
            return too_short(utterance.id, accepted=not searcher.graph.follows_grammar)
        frames = observations.normalised(utterance, np.concatenate(read) if read[1:] else read[0])
        blocks = self._speakers.blocks(utterance, frames, searcher, options)
        return Search(searcher, options, utterance.id).advance(blocks).finish()

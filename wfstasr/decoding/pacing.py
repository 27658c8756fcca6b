"""How much audio a stream gathers before it works on any.

A pass through features, scores and search costs much the same for 20 ms as for half a second. So a
stream waits for as long as no utterance can end in the meantime, which delays no result.
"""

from wfstasr._core.options import EndpointRules
from wfstasr.acoustic.stream import ScoreStream
from wfstasr.decoding.search import Search

# All are in seconds.
LONGEST = 0.64  # this fills the vectors in which Gaussians are scored
ASLEEP = 0.25  # a wake phrase is heard this much later at most
BETWEEN_PARTIALS = 0.1
_SHORTEST = 0.03
_UNFORESEEN = 0.08  # where the search cannot tell how soon an utterance may end
_SHARE = 0.9  # of the pause that is lacking, since a later path may have begun it sooner


def patience(
    rules: EndpointRules, scores: ScoreStream, search: Search | None, frame_seconds: float
) -> float:
    """How much more audio it takes before the open utterance, if there is one, can end."""
    if rules.pause is None:
        return LONGEST
    if scores.holds_speech_back:
        return _UNFORESEEN
    pause_frames, has_spoken = search.trailing_pause() if search else (0, False)
    needed = rules.pause
    length = search.frame_count * frame_seconds if search else 0
    if length + LONGEST >= min(rules.long_seconds, rules.longest_seconds):
        needed = min(needed, rules.pause_when_long)
    if not has_spoken and not scores.waits_for_mean:
        return min(max(needed, _SHORTEST), LONGEST)
    lacking = needed - max(pause_frames * frame_seconds if has_spoken else 0, scores.quiet_seconds)
    if lacking <= 0:  # the sentence is unfinished, or its last frames are in doubt
        return _UNFORESEEN
    return min(max(_SHARE * lacking, _SHORTEST), LONGEST)

"""The words of a recording whose channels were heard apart."""

import dataclasses

from wfstasr.results.result import Result, Word

_TURN_PAUSE = 0.6  # in seconds; a speaker who pauses for this long can be interrupted


def on_channel(result: Result, channel: int | None) -> Result:
    if channel is None:
        return result
    words = [dataclasses.replace(word, channel=channel) for word in result.words]
    return dataclasses.replace(result, words=words, channel=channel)


def in_turns(words: list[Word]) -> list[Word]:
    """Put words in the order of time, except that each speaker's phrases stay whole."""
    turns: list[list[Word]] = []
    for word in sorted(words, key=lambda word: (word.channel or 0, word.start)):
        last = turns[-1][-1] if turns else None
        if last and last.channel == word.channel and word.start - last.end < _TURN_PAUSE:
            turns[-1].append(word)
        else:
            turns.append([word])
    return [word for turn in sorted(turns, key=lambda turn: turn[0].start) for word in turn]

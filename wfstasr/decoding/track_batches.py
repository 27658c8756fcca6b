"""Decoding a batch a track at a time, so that one long recording keeps all the threads busy."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from wfstasr._core.parallel import map_in_order, threads
from wfstasr.decoding.batches import Item, failure, with_speakers
from wfstasr.decoding.recognition import Decoding
from wfstasr.decoding.tracks import Heard, Track, Tracks
from wfstasr.errors import InputError
from wfstasr.formats.utterances import Utterance
from wfstasr.results.result import Result

Outcome = Heard | InputError | OSError


class _Task(NamedTuple):
    """A track of an utterance. A task without one marks the utterance's end."""

    tracks: Tracks
    track: Track | None


def _raise(error: Exception) -> Iterable[Heard]:
    raise error


def _tasks(
    work: Decoding, items: Iterable[Item], done: Sequence[Result], loads_slowly: bool
) -> Iterator[_Task]:
    for utterance, speaker in items:
        tracks = work.tracks(utterance, speaker, [each for each in done if each.id == utterance.id])
        done = ()
        try:
            if loads_slowly:
                yield _Task(tracks, tracks.in_order)
            else:
                yield from (_Task(tracks, track) for track in tracks)
        except (InputError, OSError) as error:
            yield _Task(tracks, partial(_raise, error))
        yield _Task(tracks, None)


def _outcomes(task: _Task) -> Iterator[Outcome]:
    try:
        yield from task.track() if task.track else ()
    except (InputError, OSError) as error:
        yield error


def _finished(task: _Task) -> tuple[_Task, Iterable[Outcome]]:
    return task, list(_outcomes(task))


def decode_tracks(
    work: Decoding,
    utterances: Iterable[Utterance],
    jobs: int,
    on_segment: Callable[[Result], object] | None,
    done: Sequence[Result],
    loads_slowly: bool,
) -> Iterator[Result]:
    """The result for each utterance, in order. A bad one gives a result with an error.

    Args:
        on_segment: Is given each segment of a long recording as soon as it is its turn.
        done: The segments of the first utterance that a stopped run has finished.
        loads_slowly: Whether utterances may come from commands, which must then run side by side.
    """
    with threads(jobs) as executor:
        items = with_speakers(utterances, work, work.speaker, executor, jobs)
        tasks = _tasks(work, items, done, loads_slowly)
        results: Iterable[tuple[_Task, Iterable[Outcome]]]
        if jobs == 1:  # then a segment need not wait for the rest of its track
            results = ((task, _outcomes(task)) for task in tasks)
        else:
            results = map_in_order(_finished, tasks, jobs, executor, 8 * jobs)
        heard: list[Heard] = []
        error = None
        for (tracks, track), outcomes in results:
            for outcome in outcomes:
                if not isinstance(outcome, Heard):
                    error = error or outcome
                elif not error:
                    heard.append(outcome)
                    if on_segment and outcome.is_segment:
                        on_segment(outcome.result)
            if not track:
                yield failure(tracks.utterance, error) if error else tracks.result(heard)
                heard, error = [], None

"""`wfstasr decode`, `wfstasr tune` and `wfstasr score`."""

import argparse
import json
import logging
import sys
from collections.abc import Iterable, Iterator
from functools import partial

import wfstasr
from wfstasr.cli.common import (
    BAD_INPUT,
    Commands,
    add_channel_option,
    add_command,
    add_endpoint_options,
    add_fallback_options,
    add_hotword_option,
    add_input_options,
    add_rescore_option,
    add_search_options,
    add_sources,
    add_voice_options,
    fallback_of,
    input_options,
    recognizer,
    voice_options,
)
from wfstasr.cli.output import Batch, add_output_options
from wfstasr.errors import InputError
from wfstasr.formats.kinds import Kind
from wfstasr.formats.outputs import reserve, reserve_word_table, word_table_text, write_atomically
from wfstasr.results.writers import as_json

_LATTICE_SUFFIXES = {"kaldi": ".lat", "slf": ".slf", "openfst": ".fst"}


def _saving_lattices(
    results: "Iterable[wfstasr.Result]", folder: str, kind: str, graph: "wfstasr.Graph"
) -> "Iterator[wfstasr.Result]":
    """Pass the results on, and write a lattice for each of them or for each of its segments."""
    from wfstasr.cli.destinations import file_for

    table = {word: number for number, word in enumerate(graph.labels.words) if word}
    names: set[str] = set()
    has_saved = False
    try:
        for result in results:
            for n, part in enumerate(result.segments or [result], 1):
                id = f"{result.id}-{n:04}" if result.segments else result.id
                while id in names:  # a segment may have the name of another utterance
                    id += "+"
                names.add(id)
                if lattice := part.lattice:
                    if graph.spelled_label:
                        lattice = lattice.renumbered(table)
                    lattice.save(file_for(folder, id, _LATTICE_SUFFIXES[kind]), id)
                    has_saved = True
            yield result
    finally:
        if kind == "kaldi" and has_saved:
            with write_atomically(file_for(folder, "words", ".txt")) as stream:
                stream.write(word_table_text((number, word) for word, number in table.items()))


def _with_oracle(results: "Iterable[wfstasr.Result]", reference: str) -> "Iterator[wfstasr.Result]":
    """Pass the results on, and at the end print the lowest WER that their lattices allow."""
    from wfstasr.evaluation.scoring import words_by_id

    said = words_by_id(reference)
    errors = words = 0
    for result in results:
        if result.lattice and result.id in said:
            errors += result.lattice.oracle_errors(said[result.id])
            words += len(said[result.id])
        elif not result.error:
            lack = "single lattice" if result.id in said else "reference"
            logging.getLogger("wfstasr").warning(f"{result.id}: the oracle skips it: no {lack}")
        yield result
    if not words:
        raise InputError(f"{reference}: it has no words for any of the lattices; check the ids")
    print(f"oracle WER {100 * errors / words:.2f}% in {words} words", file=sys.stderr)


def decode(options: argparse.Namespace) -> int:
    """transcribe audio, features or scores"""
    needs_json = options.nbest or options.posteriors
    if needs_json and options.format not in (None, "json"):
        raise InputError("only --format json has room for --nbest and --posteriors")
    options.format = options.format or ("json" if needs_json or options.voices else "text")
    batch = Batch(options)
    if options.lattices:
        from wfstasr.cli.destinations import reserve_lattices

        suffix = _LATTICE_SUFFIXES[options.lattice_format]
        reserve_lattices(options.inputs, options.lattices, suffix)
    needs_lattices = bool(options.lattices or options.posteriors or options.oracle)

    def written(result: "wfstasr.Result") -> "wfstasr.Result":
        return wfstasr.as_written(result) if options.written else result

    asr = recognizer(
        options,
        confidence=options.format in ("json", "ctm"),
        lattices=needs_lattices,
        nbest=options.nbest,
        minimum_risk=options.minimum_risk,
        rescore=options.rescore,
        fallback=fallback_of(options),
        **voice_options(options),
    )
    has_word_table = options.lattices and options.lattice_format == "kaldi"
    if has_word_table:
        words = word_table_text(enumerate(asr.graph.labels.words))
        reserve_word_table(options.lattices, "*.lat", words)
    batch.begin()
    is_numbered = has_word_table and asr.graph.spelled_label
    if batch.done and (options.oracle or is_numbered):
        raise InputError("--oracle, and Kaldi lattices with spelled words, cannot be resumed")
    with batch.arguments() as arguments:
        results = asr.decode_all(
            options.inputs,
            hotwords=options.hotwords,
            channel=options.channel,
            on_segment=lambda segment: batch.add_segment(written(segment)),
            done_segments=() if needs_lattices else batch.done_segments,
            **arguments,
        )
        if options.lattices:
            results = _saving_lattices(results, options.lattices, options.lattice_format, asr.graph)
        if options.oracle:
            results = _with_oracle(results, options.oracle)
        writer = partial(as_json, with_posteriors=True) if options.posteriors else None
        return batch.write(map(written, results), "decoding", writer)


def tune(options: argparse.Namespace) -> int:
    """find the best LM weight and word penalty, and what each beam costs"""
    from wfstasr.plots.figures import require_plotting

    if options.plot:
        require_plotting(options.plot)
    tuning = wfstasr.tune(
        recognizer(options, confidence=False, rescore=options.rescore),
        options.inputs,
        options.text,
        **input_options(options),
    )
    print(tuning)
    if options.plot:
        tuning.plot(options.plot)
    return BAD_INPUT if tuning.errors else 0


def score(options: argparse.Namespace) -> None:
    """compare transcripts with references: the word error rate"""
    total: wfstasr.Score | wfstasr.ErrorReport
    if options.html:
        reserve(options.html, Kind.PAGE)
    if options.details or options.html:
        report = wfstasr.error_report(options.reference, options.hypothesis, options.speakers)
        if options.html:
            report.save(options.html)
        total = report if options.details else report.total
    else:
        total = wfstasr.score(options.reference, options.hypothesis)
    print(json.dumps(total.as_dict(), ensure_ascii=False) if options.format == "json" else total)


def _add_decode(commands: Commands) -> argparse.ArgumentParser:
    parser = add_command(commands, "decode", decode)
    parser.add_argument(
        "inputs", metavar="INPUT", nargs="+",
        help="an audio, video or feature file, a folder of them, a Kaldi data folder, ark:F, "
        "scp:F, or - for a recording on stdin",
    )  # fmt: skip
    add_channel_option(
        parser, "a channel, counted from 0; mix; or each (default: apart if their speech differs)"
    )
    parser.add_argument(
        "--written", action="store_true", help="write English numbers, sums and dates in digits"
    )
    add_output_options(parser, "text")
    add_hotword_option(parser)
    add_fallback_options(parser)
    add_voice_options(parser)
    parser.set_defaults(format=None)  # some options make it JSON
    group = parser.add_argument_group("lattices")
    group.add_argument(
        "--nbest", type=int, default=0, metavar="N", help="list the best sentences, in JSON"
    )
    group.add_argument(
        "--minimum-risk", action="store_true", help="pick the words with the fewest expected errors"
    )
    group.add_argument(
        "--posteriors",
        action="store_true",
        help="add the confusion network and total cost, in JSON",
    )
    group.add_argument("--oracle", metavar="REF", help="report the lattices' oracle WER on stderr")
    group.add_argument("--lattices", metavar="FOLDER", help="write a lattice for each utterance")
    group.add_argument(
        "--lattice-format", choices=_LATTICE_SUFFIXES, default="kaldi", help="(default: kaldi)"
    )
    return parser


def _add_tune(commands: Commands) -> argparse.ArgumentParser:
    parser = add_command(commands, "tune", tune)
    parser.add_argument("inputs", metavar="INPUT", nargs="+", help="as for decode")
    parser.add_argument("--text", metavar="REF", help="what was said (default: the data folder's)")
    parser.add_argument(
        "--plot", metavar="F", help="draw WER against beam and time: .png, .svg or .pdf"
    )
    return parser


def _add_score(commands: Commands) -> None:
    parser = add_command(commands, "score", score)
    parser.add_argument("reference", metavar="REF", help="lines of 'id words', or a data folder")
    parser.add_argument("hypothesis", metavar="HYP", help="what decode printed, as text or JSON")
    parser.add_argument(
        "--format", choices=("text", "json"), default="text", help="(default: text)"
    )
    parser.add_argument(
        "--details",
        action="store_true",
        help="add aligned errors, speakers, confusions, CER and an interval",
    )
    parser.add_argument("--html", metavar="F", help="write those as one page")
    parser.add_argument("--speakers", metavar="F", help="lines of 'id speaker' (default: utt2spk)")


def add_commands(commands: Commands) -> None:
    for parser in (_add_decode(commands), _add_tune(commands)):
        add_input_options(parser)
        add_sources(parser)
        add_rescore_option(parser)
        add_search_options(parser)
        add_endpoint_options(parser)
    _add_score(commands)

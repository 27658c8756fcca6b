"""`wfstasr voice`."""

import argparse
import json
import logging
from collections.abc import Iterable
from pathlib import Path

import wfstasr
from wfstasr.cli.common import (
    BAD_INPUT,
    Commands,
    add_allow_commands_option,
    add_command,
    add_group,
)
from wfstasr.cli.models import given_options
from wfstasr.formats.ids import as_field
from wfstasr.formats.kinds import Kind
from wfstasr.formats.outputs import reserve
from wfstasr.formats.record import recording

_REFUSED = 1  # the exit status for a claim that is not accepted


def _to_change(path: str) -> "wfstasr.Voices":
    """Open a file that will be written again, and so does not count as an input."""
    with recording(apart=True):
        return wfstasr.Voices.load(path)


def enrol(options: argparse.Namespace) -> int:
    """learn people's voices from their recordings, and add them to a file"""
    reserve(options.output, Kind.VOICES)
    path = Path(options.output)
    old = _to_change(options.output) if path.is_file() and path.stat().st_size else None
    given = given_options(options, ("speaker", "embedding", "strangers", "allow_commands"))
    voices, errors = wfstasr.enrol_voices(options.data, voices=old, **given)
    voices.save(options.output)
    logging.getLogger("wfstasr").info(f"wrote {options.output}: {voices!r}")
    return BAD_INPUT if errors else 0


def forget(options: argparse.Namespace) -> None:
    """take people's voices out of a file"""
    _to_change(options.voices).without(*options.names).save(options.voices)


def _identified(options: argparse.Namespace, closed: bool = False) -> "Iterable[wfstasr.Identity]":
    return wfstasr.identify_voices(
        options.inputs,
        options.voices,
        threshold=options.threshold,
        closed=closed,
        jobs=options.jobs,
        allow_commands=options.allow_commands,
    )


def _is_reported(identity: "wfstasr.Identity") -> bool:
    if identity.error:
        logging.getLogger("wfstasr").error(f"{identity.id}: {identity.error}")
    return bool(identity.error)


def identify(options: argparse.Namespace) -> int:
    """tell who speaks in each recording"""
    status = 0
    for identity in _identified(options, options.closed):
        if _is_reported(identity):
            status = BAD_INPUT
        elif options.format == "json":
            fields = {"id": identity.id, "speaker": identity.speaker, "scores": identity.scores}
            print(json.dumps(fields, ensure_ascii=False))
        else:
            print(f"{as_field(identity.id)} {identity.speaker or ''}".rstrip())
    return status


def evaluate(options: argparse.Namespace) -> int:
    """measure false accepts and false rejects, on recordings whose speakers are known"""
    from wfstasr.formats.utterances import Inputs
    from wfstasr.plots.figures import require_plotting
    from wfstasr.tasks.voices import speaker_of

    if options.plot:
        require_plotting(options.plot)
    speakers = list(map(speaker_of, Inputs(options.allow_commands).utterances(options.inputs)))
    identities = list(_identified(options))
    failures = sum(map(_is_reported, identities))
    errors = wfstasr.voice_errors(identities, speakers, threshold=options.threshold)
    pairs = list(zip(identities, speakers))
    enrolled = [each.speaker == name for each, name in pairs if name in each.scores]
    print(f"{errors}\nhalf total error {errors.half_total_error:.1f}%")
    print(f"{sum(enrolled)} of {len(enrolled)} recordings of enrolled voices are named rightly")
    if options.plot:
        errors.plot(options.plot)
    return BAD_INPUT if failures else 0


def prompt(options: argparse.Namespace) -> None:
    """print random digits, for somebody to say to verify"""
    print(wfstasr.voice_prompt(options.digits))


def verify(options: argparse.Namespace) -> int:
    """check that a recording is of one person, and says a phrase; the exit status is 1 if not"""
    given = given_options(options, ("phrase", "model", "threshold"))
    verdict = wfstasr.verify_voice(options.input, options.voices, options.speaker, **given)
    if options.format == "json":
        print(json.dumps(verdict._asdict(), ensure_ascii=False))
    else:
        print("accepted" if verdict.accepted else "refused")
        words = "" if verdict.heard is None else f", and the words seem to be '{verdict.heard}'"
        logging.getLogger("wfstasr").info(f"the voice's score is {verdict.score:.1f}{words}")
    return 0 if verdict.accepted else _REFUSED


def _add_enrol(commands: Commands) -> argparse.ArgumentParser:
    parser = add_command(commands, "enrol", enrol)
    add = parser.add_argument
    add(
        "data",
        metavar="DATA",
        nargs="+",
        help="a data folder with utt2spk, a folder for each person, or audio with --speaker",
    )
    add("-o", "--output", metavar="VOICES", required=True, help="the file to write or add to")
    add("--speaker", metavar="NAME", help="who speaks in all of it")
    add("--strangers", metavar="F", nargs="+", help="recordings of others, to compare with")
    add("--embedding", metavar="F", help="an ONNX network that makes the voiceprints")
    return parser


def add_commands(commands: Commands) -> None:
    group = add_group(commands, "voice", "enrol voices, and tell who speaks")
    enrolling = _add_enrol(group)
    identifying, verifying, prompting, evaluating, forgetting = (
        add_command(group, run.__name__, run)
        for run in (identify, verify, prompt, evaluate, forget)
    )
    identifying.add_argument("inputs", metavar="INPUT", nargs="+", help="as for decode")
    identifying.add_argument("--closed", action="store_true", help="always name the best voice")
    verifying.add_argument("input", metavar="INPUT", help="a recording, or - for one on stdin")
    verifying.add_argument("--speaker", metavar="NAME", required=True, help="who it should be")
    verifying.add_argument("--phrase", metavar="TEXT", help="what they were asked to say")
    verifying.add_argument("--model", metavar="M", help="what hears that (default: english)")
    prompting.add_argument("--digits", type=int, default=6, metavar="N", help="(default: 6)")
    evaluating.add_argument("inputs", metavar="DATA", nargs="+", help="as for enrol")
    evaluating.add_argument("--plot", metavar="F", help="draw the DET curve: .png, .svg or .pdf")
    forgetting.add_argument("names", metavar="NAME", nargs="+", help="whose voice to take out")
    for parser in (identifying, verifying, evaluating, forgetting):
        parser.add_argument("--voices", metavar="VOICES", required=True, help="what enrol wrote")
    for parser in (identifying, verifying, evaluating):
        parser.add_argument(
            "--threshold", type=float, default=0.0, metavar="N", help="in log odds (default: 0)"
        )
    for parser in (identifying, verifying):
        parser.add_argument(
            "--format", choices=("text", "json"), default="text", help="(default: text)"
        )
    for parser in (identifying, evaluating):
        parser.add_argument("--jobs", type=int, default=1, metavar="N", help="threads (default: 1)")
    for parser in (enrolling, identifying, evaluating):
        add_allow_commands_option(parser)

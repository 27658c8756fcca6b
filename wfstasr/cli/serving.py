"""`wfstasr serve`."""

import argparse
import dataclasses
import os

from wfstasr._core.extras import import_extra
from wfstasr.cli.common import (
    Commands,
    add_command,
    add_endpoint_options,
    add_fallback_options,
    add_hotword_option,
    add_rescore_option,
    add_search_options,
    add_sources,
    add_voice_options,
    recognizer,
    voice_options,
)
from wfstasr.errors import InputError
from wfstasr.server.settings import LOOPBACK, Limits, Settings

_PACKAGES = ("aiohttp", "prometheus_client", "wyoming")


def _token(options: argparse.Namespace) -> str | None:
    from wfstasr.formats.files import read_text

    token = os.environ.get("WFSTASR_TOKEN", "").strip()
    if options.token_file:
        token = read_text(options.token_file).strip()
        if len(token.split()) != 1:
            raise InputError(f"{options.token_file}: it must hold the token, and nothing else")
    if token and options.no_token:
        raise InputError("there is a token, so leave out --no-token, or unset WFSTASR_TOKEN")
    return token or None


def _settings(options: argparse.Namespace) -> Settings:
    limits = {field.name: getattr(options, field.name) for field in dataclasses.fields(Limits)}
    return Settings(
        host=options.host,
        port=options.port,
        wyoming_host=options.wyoming_host,
        wyoming_port=options.wyoming_port,
        shares_port=options.share_port,
        token=_token(options),
        waives_token=options.no_token,
        hosts=tuple(options.allow_host),
        origins=tuple(options.allow_origin),
        rate=options.rate,
        languages=tuple(options.wyoming_language or filter(None, [options.language])),
        limits=Limits(**limits),
    )


def _named_files(options: argparse.Namespace) -> list[tuple[str, str, str]]:
    """Each name, with "grammar" or "lm" and its file."""
    found = []
    names = {"default"}
    for kind in ("grammar", "lm"):
        for pair in getattr(options, f"named_{kind}"):
            name, _, file = pair.partition("=")
            if not name or not file:
                raise InputError(f"--named-{kind} takes NAME=FILE, not '{pair}'")
            if name in names:
                raise InputError(f"the name '{name}' is taken; choose another")
            names.add(name)
            found.append((name, kind, file))
    return found


def serve(options: argparse.Namespace) -> None:
    """serve Vosk's, Wyoming's and OpenAI's protocols, and a page for writing grammars"""
    settings, files = _settings(options), _named_files(options)
    for package in _PACKAGES:
        import_extra(package, "server", "wfstasr serve", " ".join(_PACKAGES))
    from wfstasr.formats.samples import require_rate
    from wfstasr.language.hotwords.lists import hotwords_of
    from wfstasr.language.sources import LanguageSource
    from wfstasr.server import running
    from wfstasr.tasks.recognizer import library_of

    require_rate(settings.rate)
    settings = dataclasses.replace(settings, hotwords=hotwords_of(options.hotwords))
    asr = recognizer(
        options,
        rescore=options.rescore,
        fallback=options.fallback_lm or options.fallback,
        **voice_options(options),
    )
    named = {
        name: LanguageSource(lm=file) if kind == "lm" else LanguageSource(grammar=file)
        for name, kind, file in files
    }
    running.serve(library_of(asr), named, settings)


def _add_repeatable(group: Commands, flag: str, metavar: str, help: str) -> None:
    group.add_argument(flag, metavar=metavar, action="append", default=[], help=help)


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "serve", serve)
    group = parser.add_argument_group("listening")
    group.add_argument("--host", default=LOOPBACK, help="(default: this machine only)")
    group.add_argument(
        "--port", type=int, default=Settings.port, metavar="N", help="(default: %(default)s)"
    )
    group.add_argument("--wyoming-port", type=int, metavar="N", help="serve Home Assistant here")
    group.add_argument(
        "--wyoming-host",
        default=LOOPBACK,
        metavar="HOST",
        help="Wyoming has no token (default: this machine only)",
    )
    group.add_argument(
        "--share-port", action="store_true", help="let several servers listen on the same ports"
    )
    group.add_argument(
        "--rate",
        type=int,
        default=Settings.rate,
        metavar="HZ",
        help="of Vosk clients that name none (default: %(default)s, as in Vosk)",
    )
    _add_repeatable(
        group, "--wyoming-language", "CODE", "(default: --language, the grammar's, or en)"
    )
    _add_repeatable(group, "--named-grammar", "NAME=F", "a grammar that callers can name")
    _add_repeatable(group, "--named-lm", "NAME=F", "a language model that callers can name")
    group = parser.add_argument_group("who may call")
    group.add_argument("--token-file", metavar="F", help="holds the token (default: WFSTASR_TOKEN)")
    group.add_argument("--no-token", action="store_true", help="let anybody who can reach it call")
    _add_repeatable(group, "--allow-host", "NAME", "another name that the server goes by")
    _add_repeatable(group, "--allow-origin", "URL", "a site whose pages may call")
    group = parser.add_argument_group("limits")
    for field in dataclasses.fields(Limits):
        group.add_argument(
            "--" + field.name.replace("_", "-"),
            type=float,
            default=field.default,
            metavar="N",
            help=f"{field.metadata['help']} (default: %(default)s)",
        )
    add_hotword_option(parser)
    add_fallback_options(parser)
    add_voice_options(parser)
    add_sources(parser)
    add_rescore_option(parser)
    add_search_options(parser)
    add_endpoint_options(parser)

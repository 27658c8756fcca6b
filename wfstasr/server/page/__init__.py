"""The page for writing grammars, and the requests that it makes besides its WebSocket."""

import base64
import hashlib
import re
from functools import cache
from pathlib import Path
from typing import Any

from aiohttp import web

from wfstasr._core.arrays import require
from wfstasr.errors import InputError
from wfstasr.server import jobs
from wfstasr.server.service import Caller, Service
from wfstasr.server.wishes import Wish, is_text, json_object

_PLACE = re.compile(r"the grammar:(\d+):(?:(\d+):)? *")


def _source(name: str) -> str:
    return Path(__file__).with_name(name).read_text("utf-8")


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


@cache
def _whole_page() -> tuple[str, str]:
    """The page as one document, which one token opens, and the policy that lets it load no more."""
    style, script = _source("page.css"), _source("page.js")
    page = _source("page.html").replace("<style></style>", f"<style>{style}</style>")
    page = page.replace("<script></script>", f"<script>{script}</script>")
    policy = (
        f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)} blob:; "
        "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    )
    return page, policy


def show() -> web.Response:
    page, policy = _whole_page()
    headers = {"Content-Security-Policy": policy, "Referrer-Policy": "no-referrer"}
    return web.Response(text=page, content_type="text/html", headers=headers)


def _problem(error: InputError) -> dict[str, Any]:
    place = _PLACE.match(str(error))
    if not place:
        return {"message": str(error).removeprefix("the grammar: ")}
    return {
        "message": str(error)[place.end() :],
        "line": int(place[1]),
        "column": int(place[2] or 1),
    }


async def _answer(caller: Caller, question: str, fields: dict[str, Any]) -> dict[str, Any]:
    require(fields.get("grammar") is not None, "send the text as grammar")
    wish = Wish.of({"grammar": fields["grammar"]})
    sandbox = caller.service.catalogue.sandbox
    if question == "check":
        await caller.find(wish)
        return {"warnings": [each.removeprefix("the grammar: ") for each in caller.remarks]}
    if question == "draw":
        return {"svg": await caller.wait_for(sandbox.run(jobs.draw, wish))}
    require(is_text(fields.get("sentence")), "send the text to try as sentence")
    return await caller.wait_for(sandbox.run(jobs.try_sentence, wish, fields["sentence"]))


async def answer(service: Service, request: web.Request) -> web.Response:
    """Check, draw or try a grammar. A mistake in it is an answer like any other."""
    async with service.caller("page") as caller:
        fields = json_object(await request.read(), "the request")
        try:
            return web.json_response(await _answer(caller, request.match_info["question"], fields))
        except InputError as error:
            return web.json_response({"problem": _problem(error)})

"""Write api.md from the docstrings. Run it after changing a public name or its docstring."""

import inspect
import re
from pathlib import Path

import griffe

import wfstasr

PAGE = Path(__file__).with_name("api.md")
CACHE_NAMES = ["clear", "entries", "folder"]  # the rest of that module is for wfstasr's own use
INTRODUCTION = """# API reference

`python docs/make_api.py` writes this page from the docstrings, so change those and not the page.
The [glossary](glossary.md) explains the terms, and the tests run the examples.
"""


def public_names(package, module=wfstasr, prefix="wfstasr"):
    """Each public class and function, as the name that users write and its definition."""
    names = CACHE_NAMES if module is wfstasr.cache else module.__all__
    for name in sorted(names, key=lambda name: (name.lower(), name)):
        value = inspect.unwrap(getattr(module, name))
        if inspect.ismodule(value):
            yield from public_names(package, value, f"{prefix}.{name}")
        elif inspect.isclass(value) or inspect.isfunction(value):
            yield f"{prefix}.{name}", package[value.__module__.removeprefix("wfstasr.")][name]


def public_members(definition):
    """A class's methods and properties, with those that it inherits."""
    members = definition.all_members.values() if definition.is_class else ()
    for member in members:
        if not member.name.startswith("_") and (member.is_function or "property" in member.labels):
            yield member


def is_among_attributes(member, owner):
    """A property may be described under its class's Attributes instead."""
    text = owner.docstring.value if owner.docstring else ""
    return not member.is_function and re.search(rf"^ +(\w+, )*{member.name}[:,]", text, re.M)


def entries():
    """The heading level, name and definition of everything on the page."""
    root = Path(wfstasr.__file__).parents[1]
    package = griffe.load("wfstasr", search_paths=[root], try_relative_path=False)
    for name, definition in public_names(package):
        yield 2, name, definition
        for member in public_members(definition):
            if member.docstring or not is_among_attributes(member, definition):
                yield 3, f"{definition.name}.{member.name}", member


def default_of(parameter):
    """A private function that declares a field takes the default as its first argument."""
    default = parameter.default
    is_declared = isinstance(default, griffe.ExprCall) and str(default).startswith("_")
    return default.arguments[0] if is_declared else default


def signature(definition):
    if not definition.is_class and not definition.is_function:
        return f"{definition.name}: {definition.annotation}"
    if definition.is_class and not definition.parameters:
        return f"class {definition.name}"
    parts, is_after_star = [], False
    for parameter in definition.parameters:
        kind = parameter.kind.value
        stars = {"variadic positional": "*", "variadic keyword": "**"}.get(kind, "")
        if kind == "keyword-only" and not is_after_star:
            parts.append("*")
        is_after_star = is_after_star or kind in ("keyword-only", "variadic positional")
        text = stars + parameter.name
        if parameter.annotation:
            text += f": {parameter.annotation}"
        if parameter.default and not stars:
            text += f" = {default_of(parameter)}"
        if parameter.name not in ("self", "cls"):
            parts.append(text)
    returns = f" -> {definition.returns}" if definition.is_function and definition.returns else ""
    line = f"{definition.name}({', '.join(parts)}){returns}"
    if len(line) <= 100:
        return line
    return f"{definition.name}(\n" + "".join(f"    {part},\n" for part in parts) + f"){returns}"


def section(match):
    """One section of a Google-style docstring, as Markdown."""
    title, body = match[1], inspect.cleandoc("\n" + match[2])
    if title.startswith("Example"):
        return f"**{title}**\n\n```py\n{body}\n```\n"
    if title in ("Args", "Attributes", "Raises"):
        body = re.sub(r"\n +", " ", body)
        body = re.sub(r"^([^:\n]+):", r"- `\1`:", body, flags=re.M)
    return f"**{title}**\n\n{body}\n"


def markdown(definition):
    text = definition.docstring.value if definition.docstring else ""
    text = re.sub(r"^([A-Z]\w+):\n((?:\n*    .*\n)+)", section, f"{text}\n", flags=re.M)
    # Outside code, Markdown would hide a name such as <DICTATION> as an HTML tag.
    return re.sub(r"(`+).*?\1|<", lambda found: found[0] if found[1] else r"\<", text, flags=re.S)


def page():
    links, parts = [], []
    for level, name, definition in entries():
        if level == 2:
            links.append(f"[{name.removeprefix('wfstasr.')}](#{name.lower().replace('.', '')})")
        code = f"```text\n{signature(definition)}\n```"
        parts.append(f"{'#' * level} {name}\n\n{code}\n\n{markdown(definition)}".rstrip() + "\n")
    return "\n".join([INTRODUCTION, " ·\n".join(links) + "\n", *parts])


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")

"""Writes the reference pages from the code, without importing torch.

A page under docs/reference holds a line such as `<!-- generate: commands -->`. The site replaces that line and all that
follows it, which is a note for those who read the page in the repository. In
`<!-- generate: api MODULE NAME... -->`, the names are those that the page shows first, before the rest of
the module's `__all__`.
"""

import ast
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args, get_type_hints

import typer

import artemis_hf
from artemis_hf.cli import app

RECIPES = Path(artemis_hf.__file__).parent / "training" / "recipes"

_MARKER = re.compile(r"^<!-- generate: (.+) -->$", re.MULTILINE)
_PLACEHOLDERS = {Path: "PATH", int: "INTEGER", float: "NUMBER"}
_EXTENSION = Path(__file__).with_name("config_fields.py")
# What a help text holds that is typed as it stands: marked code, flags, and the names of folders and files.
_CODE = re.compile(r"`[^`]*`|--[a-z0-9-]+|\bruns/[\w-]+|\b\w+(?:\.(?:csv|tsv|pkl|pth?|json|txt))+\b|\b\w+_\w+")


def on_page_markdown(markdown: str, **_: Any) -> str:
    marker = _MARKER.search(markdown)
    if marker is None:
        return markdown
    match marker[1].split():
        case ["commands"]:
            blocks = _command(typer.main.get_command(app), ["artemis-hf"])
        case ["recipes"]:
            blocks = _recipes()
        case ["api", module, *first]:
            blocks = _api(module, first)
        case _:
            raise ValueError(f"{marker[0]} asks for nothing that this hook writes.")
    return markdown[: marker.start()] + "\n\n".join(blocks)


def _api(module: str, first: list[str]) -> Iterator[str]:
    """The block that mkdocstrings fills. The page has its own title, so the module's names are one level below it."""
    options: dict[str, Any] = {"extensions": [str(_EXTENSION)], "heading_level": 2, "group_by_category": False}
    if first:
        exported = _exports(module) or first
        if unknown := set(first) - set(exported):
            raise ValueError(f"{module} does not export {', '.join(sorted(unknown))}.")
        options["members"] = list(dict.fromkeys(first + exported))
    yield f"::: {module}\n    options: {json.dumps(options)}"


def _exports(module: str) -> list[str]:
    path = Path(artemis_hf.__file__).parents[1].joinpath(*module.split("."))
    source = (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_text(encoding="utf-8")
    assignments = (node for node in ast.parse(source).body if isinstance(node, ast.Assign))
    return next((ast.literal_eval(each.value) for each in assignments if ast.unparse(each.targets[0]) == "__all__"), [])


def _command(command: Any, words: list[str]) -> Iterator[str]:
    """The section of a command, then those of the commands below it."""
    below = getattr(command, "commands", {})
    name = " ".join(words[1:] or words)
    hints = get_type_hints(command.callback) if command.params else {}
    parameters = [_Parameter(item, hints[item.name]) for item in command.params]
    parameters.sort(key=lambda parameter: parameter.is_option)
    usage = [*words, *(parameter.spelling for parameter in parameters if parameter.required)]
    optional = [parameter for parameter in parameters if not parameter.required]
    usage += dict.fromkeys("[OPTIONS]" if parameter.is_option else f"[{parameter.spelling}]" for parameter in optional)
    if below:
        usage.append("COMMAND")

    yield f"{'#' * max(len(words), 2)} {name}"
    yield _prose(command.help)
    yield f"```text\n{' '.join(usage)}\n```"
    if parameters:
        yield _table(["Argument or option", "Meaning", "Default"], [parameter.row() for parameter in parameters])
    if below:
        links = {word: "-".join([*words[1:], word]) for word in below}
        rows = [[f"[`{word}`](#{links[word]})", _prose(item.help.split("\n\n")[0])] for word, item in below.items()]
        yield _table(["Command", "What it does"], rows)
    for word, item in below.items():
        yield from _command(item, [*words, word])


class _Parameter:
    """An argument or an option of a command, from Typer's record of it and its type hint."""

    def __init__(self, item: Any, hint: Any) -> None:
        self.item, self.values = item, _leaves(hint)
        self.required: bool = item.required
        self.is_option: bool = item.param_type_name == "option"

    @property
    def spelling(self) -> str:
        if not self.is_option:
            return self.item.metavar or self.item.name.upper()
        if self.item.is_flag:
            return self.item.opts[0]
        return f"{self.item.opts[0]} {self.item.metavar or _PLACEHOLDERS.get(self.values[0], 'TEXT')}"

    def row(self) -> list[str]:
        item, sentences = self.item, [_prose(self.item.help)]
        if choices := [f"`{value}`" for value in self.values if isinstance(value, str)]:
            sentences.append(f"It must be {' or '.join(choices)}.")
        if item.min is not None:
            bounds = f"at least {item.min}" if item.max is None else f"from {item.min} to {item.max}"
            sentences.append(f"It must be {bounds}.")
        if self.required:
            default = "required"
        elif item.default is False:
            default = "off"
        else:
            default = "" if item.default is None else f'<code style="white-space: nowrap">{item.default}</code>'
        return [f"`{self.spelling}`", " ".join(sentences), default]


def _leaves(hint: Any) -> list[Any]:
    """The plain types, or the literal values, inside a hint such as `list[Path] | None`."""
    return [leaf for part in get_args(hint) for leaf in _leaves(part)] or [hint]


def _prose(text: str) -> str:
    """A help text, with its flags and file names set as code and each paragraph on one line."""
    text = _CODE.sub(lambda found: f"`{found[0].strip('`')}`", text)
    return "\n\n".join(" ".join(paragraph.split()) for paragraph in text.split("\n\n"))


def _table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def _recipes() -> Iterator[str]:
    """Each speaker's recipes, the default first, and then those that start from a trained speaker."""
    for folder in sorted(path for path in RECIPES.iterdir() if path.is_dir()):
        yield f"## {folder.name}"
        for file in sorted(folder.glob("*.yaml")):
            yield f"### {folder.name}: {file.stem}"
            yield _listing(file)
    for file in sorted(RECIPES.glob("*.yaml")):
        yield f"## {file.stem}"
        yield _listing(file)


def _listing(file: Path) -> str:
    return f"```yaml\n{file.read_text(encoding='utf-8')}```"

"""Writes the reference pages from the code, without importing torch.

A page under docs/reference holds a line such as `<!-- generate: commands -->`. The site replaces that line and all that
follows it, which is a note for those who read the page in the repository. Each module in the table of api.md gets a
page, which begins with the names in its row.
"""

import ast
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

import artemis_hf
from artemis_hf.cli import app

RECIPES = Path(artemis_hf.__file__).parent / "training" / "recipes"
API_PAGE = "reference/api.md"

_MARKER = re.compile(r"^<!-- generate: (.+) -->$", re.MULTILINE)
_MODULE_ROW = re.compile(r"^\| `(artemis_hf[\w.]+)` \|(.+)\|(.+)\|$", re.MULTILINE)
_EXTENSION = Path(__file__).with_name("config_fields.py")
# What a help text holds that is typed as it stands: marked code, flags, and the names of folders and files.
_CODE = re.compile(r"`[^`]*`|--[a-z0-9-]+|\bruns/[\w-]+|\b\w+(?:\.(?:csv|tsv|pkl|pth?|json|txt))+\b|\b\w+_\w+")


def on_config(config: MkDocsConfig) -> None:
    reference = next(section["Reference"] for section in config.nav or () if "Reference" in section)
    pages = [{module.removeprefix("artemis_hf."): f"reference/api/{module}.md"} for module, _, _ in _modules()]
    reference[reference.index(API_PAGE)] = {"Python API": [{"Overview": API_PAGE}, *pages]}


def on_files(files: Files, config: MkDocsConfig) -> Files:
    for module, use, names in _modules():
        content = f"# {module}\n\n{use.strip()}.\n\n{_api(module, re.findall('`(.+?)`', names))}"
        files.append(File.generated(config, f"reference/api/{module}.md", content=content))
    return files


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    if page.file.src_uri == API_PAGE:
        return _MODULE_ROW.sub(r"| [`\1`](api/\1.md) |\2|\3|", markdown)
    marker = _MARKER.search(markdown)
    if marker is None:
        return markdown
    blocks = {"commands": _command(typer.main.get_command(app), ["artemis-hf"]), "recipes": _recipes()}[marker[1]]
    return markdown[: marker.start()] + "\n\n".join(blocks)


def _modules() -> list[tuple[str, str, str]]:
    return _MODULE_ROW.findall((Path(__file__).parents[1] / API_PAGE).read_text(encoding="utf-8"))


def _api(module: str, first: list[str]) -> str:
    """The block that mkdocstrings fills. The page has its own title, so the module's names are one level below it."""
    exported = _exports(module) or first
    if unknown := set(first) - set(exported):
        raise ValueError(f"{module} does not export {', '.join(sorted(unknown))}.")
    options = {"extensions": [str(_EXTENSION)], "heading_level": 2, "group_by_category": False}
    return f"::: {module}\n    options: {json.dumps(options | {'members': list(dict.fromkeys(first + exported))})}"


def _exports(module: str) -> list[str]:
    path = Path(artemis_hf.__file__).parents[1].joinpath(*module.split("."))
    source = (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_text(encoding="utf-8")
    assignments = (node for node in ast.parse(source).body if isinstance(node, ast.Assign))
    return next((ast.literal_eval(each.value) for each in assignments if ast.unparse(each.targets[0]) == "__all__"), [])


def _command(command: Any, words: list[str]) -> Iterator[str]:
    """The section of a command, then those of the commands below it."""
    below = getattr(command, "commands", {})
    name = " ".join(words[1:] or words)
    parameters = sorted(command.params, key=_is_option)
    usage = [*words, *(_spelling(item) for item in parameters if item.required)]
    optional = [item for item in parameters if not item.required]
    usage += dict.fromkeys("[OPTIONS]" if _is_option(item) else f"[{_spelling(item)}]" for item in optional)
    if below:
        usage.append("COMMAND")

    yield f"{'#' * max(len(words), 2)} {name}"
    yield _prose(command.help)
    yield f"```text\n{' '.join(usage)}\n```"
    if parameters:
        yield _table(["Argument or option", "Meaning", "Default"], list(map(_row, parameters)))
    if below:
        links = {word: "-".join([*words[1:], word]) for word in below}
        rows = [[f"[`{word}`](#{links[word]})", _prose(item.help.split("\n\n")[0])] for word, item in below.items()]
        yield _table(["Command", "What it does"], rows)
    for word, item in below.items():
        yield from _command(item, [*words, word])


def _is_option(item: Any) -> bool:
    return bool(item.param_type_name == "option")


def _spelling(item: Any) -> str:
    return f"{item.opts[0]} {item.metavar}".strip() if _is_option(item) else item.metavar or item.name.upper()


def _row(item: Any) -> list[str]:
    meaning = _prose(item.help)
    if item.min is not None:
        meaning += f" It must be at least {item.min}." if item.max is None else f" It is {item.min} to {item.max}."
    if item.required:
        default = "required"
    elif item.default is False:
        default = "off"
    else:
        default = "" if item.default is None else f'<code style="white-space: nowrap">{item.default}</code>'
    return [f"`{_spelling(item)}`", meaning, default]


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

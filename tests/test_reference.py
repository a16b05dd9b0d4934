"""The reference is made from docstrings and help texts, so each must cover all that it describes, and nothing else."""

import re
from pathlib import Path

import griffe
import pytest
import typer

from artemis_hf.cli import app

ROOT = Path(__file__).parents[1]
MODULES = re.findall(r"^\| `(artemis_hf\S+)`", (ROOT / "docs/reference/api.md").read_text("utf-8"), re.MULTILINE)


def load(name, folder):
    """As the site does, from the source alone."""
    extensions = griffe.load_extensions(ROOT / "docs" / "hooks" / "config_fields.py")
    return griffe.load(name, search_paths=[folder], extensions=extensions, allow_inspection=False)


def listed(item, kind):
    sections = item.docstring.parse("google", warnings=False) if item and item.docstring else []
    return [entry for section in sections if section.kind.value == kind for entry in section.value]


def mismatches(item, taken, documented):
    names = [entry.name.lstrip("*") for entry in documented if entry.description.strip()]
    yield from (f"{item.name} does not document {name}" for name in taken if name not in names)
    yield from (f"{item.name} has no {name}" for name in names if name not in taken)


def arguments(function):
    return [each.name for each in function.parameters if each.name not in ("self", "cls")] if function else []


def problems(item):
    if not item.docstring:
        yield f"{item.name} has no docstring"
    elif item.is_function:
        yield from mismatches(item, arguments(item), listed(item, "parameters"))
    elif item.is_class:
        init = item.members.get("__init__")
        documented = listed(item, "attributes") if "dataclass" in item.labels else listed(item, "parameters")
        yield from mismatches(item, arguments(init), documented + listed(init, "parameters"))
        for name, member in item.members.items():
            is_method = member.is_function or "property" in member.labels
            inherits = not member.docstring and any(name in base.members for base in item.mro())
            if is_method and not inherits and (name == "__call__" or not name.startswith("_")):
                yield from (f"{item.name}.{problem}" for problem in problems(member))


@pytest.fixture(scope="module")
def package():
    return load("artemis_hf", ROOT / "src")


def test_every_public_name_documents_its_arguments(package):
    assert "artemis_hf.captioning" in MODULES
    found = []
    for path in MODULES:
        module = package[path.removeprefix("artemis_hf.")]
        names = module.exports or [name for name in module.classes if not name.startswith("_")]
        found += [f"{path}.{problem}" for name in names for problem in problems(module[name])]
    assert found == []


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("def f(a): ...", "f has no docstring"),
        ('def f(a, *b):\n """Do.\n\n Args:\n     a: One.\n """', "f does not document b"),
        ('def f():\n """Do.\n\n Args:\n     a: One.\n """', "f has no a"),
        ('class f:\n """Be."""\n def __init__(self, a): ...', "f does not document a"),
        ('class f:\n """Be."""\n def g(self, a):\n  """Do."""', "f.g does not document a"),
        ('from dataclasses import dataclass\n@dataclass\nclass f:\n """Be."""\n a: int', "f does not document a"),
        ('import huggingface_hub.dataclasses as d\n@d.strict\nclass f:\n """Be."""\n a: int', "f does not document a"),
    ],
)
def test_a_wrong_docstring_is_seen(tmp_path, source, problem):
    (tmp_path / "example.py").write_text(source)
    assert list(problems(load("example", tmp_path)["f"])) == [problem]


def without_help(command, name):
    if not (command.help or "").strip():
        yield name
    yield from (f"{name} {parameter.opts[0]}" for parameter in command.params if not (parameter.help or "").strip())
    for word, below in getattr(command, "commands", {}).items():
        yield from without_help(below, f"{name} {word}")


def test_every_command_and_option_has_help():
    assert list(without_help(typer.main.get_command(app), "artemis-hf")) == []


def test_missing_help_is_seen():
    example = typer.Typer(add_completion=False)

    @example.command()
    def run(size: int = 1): ...

    assert list(without_help(typer.main.get_command(example), "run")) == ["run", "run --size"]

"""Describes what a program can use of the installed version: names, signatures, commands, routes and JSON keys.

`release/surface.json` is this description of the last release, made in an unpacked `release/format_v1.zip`.
"""

import contextlib
import dataclasses
import importlib
import inspect
import io
import json
import socket
from functools import cached_property

import httpx
import typer

PACKAGES = (
    "app captioning classification cli contrast data emotions experiments hub metrics models studies vlm workflows"
)
OTHER_NAMES = {
    "errors": "InputError",
    "metrics.modules.base": "CaptionMetric Classifier DEFAULT_CLASSIFIER MeteorAverage SENTENCE_ENCODER "
    "SentenceEncoder Tokenizer as_list check_mapping report",
}
JSON_COMMANDS = {
    "caption": "caption query.jpg --model runs/sat --classifier classifiers/image-emotion",
    "evaluate": "evaluate runs/sat runs/nn --metrics bleu,rouge_l,cider,diversity --out scores",
    "score": "score scored.jsonl --metrics bleu,rouge_l,cider",
    "opposite": "opposite index new.png --classifier classifiers/image-emotion",
    "collect status": "collect status studies/contrast",
    "train-classifier": "train-classifier image-emotion --encoder vit --set max_steps=1 --set precision=float32 "
    "--set trackers=[] --out classifier",
}


def plain(value):
    """A value as JSON holds it, or only that there is one."""
    try:
        return json.loads(json.dumps(value))
    except TypeError:
        return "<object>"


def signature(function):
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return []
    return [
        [item.name, item.kind.name, *([] if item.default is item.empty else [plain(item.default)])]
        for item in parameters
    ]


def members(cls):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("artemis_hf")]
    for name in sorted(
        {name for base in ours for name in vars(base) if name in ("__init__", "__call__") or name[0] != "_"}
    ):
        member = inspect.getattr_static(cls, name)
        is_method = inspect.isroutine(getattr(cls, name)) and not isinstance(member, cached_property)
        yield name, {"parameters": signature(getattr(cls, name))} if is_method else {}
    for field in dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ():
        if any(field.name in vars(base).get("__annotations__", ()) for base in ours):
            yield field.name, {"value": plain(field.default)}


def python_names():
    listed = {name: importlib.import_module(f"artemis_hf.{name}").__all__ for name in PACKAGES.split()}
    found = {}
    for module, names in (listed | {module: names.split() for module, names in OTHER_NAMES.items()}).items():
        for name in names:
            value, path = getattr(importlib.import_module(f"artemis_hf.{module}"), name), f"{module}.{name}"
            if inspect.isclass(value):
                found |= {path: {}} | {f"{path}.{member}": facts for member, facts in members(value)}
            else:
                found[path] = {"parameters": signature(value)} if inspect.isroutine(value) else {"value": plain(value)}
    return found


def commands(command=None, path="artemis-hf"):
    from artemis_hf.cli import app

    command = command or typer.main.get_command(app)
    arguments = [item for item in command.params if item.param_type_name == "argument"]
    flags = [
        (flag, item) for item in command.params if item not in arguments for flag in item.opts + item.secondary_opts
    ]
    found = {path: {"required": sum(item.required for item in command.params)}}
    found |= {f"{path} <{place}>": {"many": item.nargs != 1} for place, item in enumerate(arguments)}
    for flag, item in flags:
        default = None if item.default is None else str(item.default)
        found[f"{path} {flag}"] = {"value": default, "switch": item.is_flag, "many": item.multiple}
    for name, below in getattr(command, "commands", {}).items():
        found |= commands(below, f"{path} {name}")
    return found


def key_paths(content, path):
    yield path
    if isinstance(content, dict):
        for key, value in content.items():
            yield from key_paths(value, f"{path}.{key}")
    elif isinstance(content, list):
        for value in content:
            yield from key_paths(value, path)


def json_keys():
    from artemis_hf.cli import app

    with open("scored.jsonl", "w") as file:  # noqa: PTH123
        file.writelines(
            json.dumps({"prediction": f"a sky {n}", "references": [f"a sea {n}"]}) + "\n" for n in range(12)
        )
    found = set()
    for name, line in JSON_COMMANDS.items():
        with contextlib.redirect_stdout(io.StringIO()) as out:
            app([*line.split(), "--json"], standalone_mode=False)
        found |= set(key_paths(json.loads(out.getvalue()), name))
    return {path: {} for path in sorted(found)}


def routes():
    from artemis_hf.app import serve_demo

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    pages = serve_demo(["runs/sat"], dataset="artemis_v2", index="index", vlm="idefics3", port=port, block=False)
    try:
        named = httpx.get(f"http://127.0.0.1:{port}/gradio_api/info", trust_env=False).json()["named_endpoints"]
    finally:
        pages.close(verbose=False)
    return {
        route: {"arguments": [item["parameter_name"] for item in info["parameters"]]}
        for route, info in named.items()
        if route in ("/caption", "/opposite", "/explore")
    }


PARTS = {"python": python_names, "commands": commands, "json": json_keys, "routes": routes}

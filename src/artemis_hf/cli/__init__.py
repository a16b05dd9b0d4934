"""The `artemis-hf` command. Each command imports its library function when it runs, so that `--help` is instant."""

import atexit
import gc
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from artemis_hf import __version__
from artemis_hf.cli import captioning, collection, contrast, datasets, demo, hub, reproduction, scoring, training
from artemis_hf.cli.console import configure_output
from artemis_hf.errors import InputError, one_line
from artemis_hf.storage import NO_ROOM

__all__ = ["main"]

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (
    training.quickstart,
    datasets.prepare,
    training.train,
    captioning.caption,
    scoring.evaluate,
    scoring.score,
    reproduction.reproduce,
    training.train_classifier,
    contrast.analyze,
    contrast.index,
    contrast.opposite,
    demo.demo,
    hub.export,
    hub.push,
    hub.import_official,
):
    app.command()(command)
app.add_typer(collection.app, name="collect")


def _show_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Affective image captioning: given a painting and an emotion, say why it evokes that feeling."""


def _spare_the_collector() -> None:
    """Importing torch and transformers makes a million lasting objects, which Python would search again and again."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run an `artemis-hf` command, and exit.

    Args:
        arguments: The words after `artemis-hf`, as in `["train", "--model", "sat"]`. By default they are those of the
            process.

    Raises:
        SystemExit: The command has ended, even if it went well. Its `code` is 0 for success, the message for a mistake
            in the input, and 2 for a command line that cannot be parsed.
    """
    configure_output()
    if arguments is None:
        _spare_the_collector()
    try:
        app(args=None if arguments is None else list(arguments), prog_name="artemis-hf")
    except InputError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:  # a full disk, or a folder that may not be written
        cause = f"{error.filename}: {error.strerror}." if error.filename else one_line(error)
        fix = " Make room, and run the command again (`train` with --resume, if it has a checkpoint)."
        sys.exit(f"Error: {cause}{fix if error.errno in NO_ROOM else ''}")
    except ValueError as error:  # how libraries refuse input, and model files too, which cannot import InputError
        sys.exit(f"Error: {one_line(error, 500)}")

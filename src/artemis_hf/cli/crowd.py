"""The `collect` commands that run a study: accounts, links, quality, workers and backups."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, confirm, prompt

from artemis_hf.cli.console import note, print_json, print_table
from artemis_hf.cli.options import AsJson

StudyFolder = Annotated[Path, Argument(metavar="STUDY", help="The study's folder.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the file if it exists.")]
Worker = Annotated[str, Argument(help="A name that `collect workers` lists, or the platform's id.")]
Url = Annotated[str, Option(help="Where workers reach the server, such as https://study.example.org.")]
Quota = Annotated[int, Option(help="How many answers to ask of a worker.")]
Days = Annotated[
    float | None, Option(help="After so many days the link lets nobody new in. By default it does not expire.")
]


def add_user(
    users: Annotated[Path, Argument(metavar="USERS_CSV", help="The file of logins. It is made if need be.")],
    name: Annotated[str, Argument(help="The account's name.")],
    role: Annotated[
        Literal["annotator", "reviewer"] | None,
        Option(help="The account's role. By default it keeps its own, and a new one annotates."),
    ] = None,
) -> None:
    """Add a login, or change its password, which is asked for or read from standard input."""
    from artemis_hf import app

    if sys.stdin.isatty():
        password = prompt("Password", hide_input=True, confirmation_prompt=True)
    else:
        password = sys.stdin.readline().rstrip("\r\n")
    app.add_user(users, name, password, role=role)
    print(f"Saved {name} in {users}.")


def invite(
    study: StudyFolder,
    names: Annotated[
        list[str], Argument(metavar="NAME...", help="The people to invite. Each gets a link of their own.")
    ],
    url: Url,
    quota: Quota = 10,
    days: Days = None,
) -> None:
    """Print a personal link for each name. It needs no account."""
    from artemis_hf.studies import Study, create_link

    opened = Study(study)
    for name in names:
        print(name, create_link(opened, "invitation", url, name=name, quota=quota, days=days), sep="\t")


def link(
    study: StudyFolder,
    platform: Annotated[Literal["prolific", "mturk"], Argument(help="Where the workers come from.")],
    url: Url,
    quota: Quota = 10,
    completion_code: Annotated[
        str | None, Option(help="The code to show at the end. Prolific needs the one that it gave for the study.")
    ] = None,
    days: Days = None,
    return_to: Annotated[str | None, Option(help="For a rehearsal: a site to use in place of the platform's.")] = None,
) -> None:
    """Print the address to give Prolific as the study's link, or MTurk as the ExternalURL."""
    from artemis_hf.studies import create_link

    print(
        create_link(study, platform, url, quota=quota, completion_code=completion_code, days=days, return_to=return_to)
    )


def links(
    study: StudyFolder,
    revoke: Annotated[str | None, Option(help="Let nobody new in by this link, given as its id or address.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the links, or revoke one."""
    from artemis_hf.studies import list_links, revoke_link

    if revoke is not None:
        revoke_link(study, revoke)
    _print_rows(list_links(study), ["id", "platform", "invitee", "quota", "visits", "revoked"], as_json)


def checks(
    study: StudyFolder,
    file: Annotated[
        Path,
        Argument(
            metavar="CSV",
            help="The checks, with the columns answer, painting and instruction. A comparison's need decoy too.",
        ),
    ],
) -> None:
    """Add attention checks: tasks whose right answer is known."""
    from artemis_hf.studies import add_checks

    print(f"Attention checks added: {add_checks(study, file):,}.")


def configure(
    study: StudyFolder,
    consent: Annotated[
        Path | None, Option(help="A Markdown file with the consent form. Everyone must agree to a changed one again.")
    ] = None,
    instructions: Annotated[Path | None, Option(help="A Markdown file that explains the task.")] = None,
    example: Annotated[Path | None, Option(help="A Markdown file with the worked example.")] = None,
    end: Annotated[Path | None, Option(help="A Markdown file for workers to read when they finish.")] = None,
    example_picture: Annotated[
        list[Path] | None, Option(help="An image for the worked example. Repeat it for several.")
    ] = None,
    check_every: Annotated[int | None, Option(help="One task in so many is an attention check; 0 for none.")] = None,
    min_seconds: Annotated[
        float | None, Option(help="From now on, flag answers that take fewer seconds than this.")
    ] = None,
) -> None:
    """Change what workers read, and how answers are checked. A running server follows at once."""
    from artemis_hf.studies import Study, configure_study
    from artemis_hf.studies.controls import read_controls, read_text_file

    opened = Study(study)
    configure_study(
        opened,
        consent=read_text_file(consent) if consent else None,
        instructions=read_text_file(instructions) if instructions else None,
        example=read_text_file(example) if example else None,
        end=read_text_file(end) if end else None,
        example_pictures=example_picture,
        check_every=check_every,
        min_seconds=min_seconds,
    )
    now = read_controls(opened)
    print(f"{study} is set up, with --check-every {now.check_every} and --min-seconds {now.min_seconds:g}.")


def pause(study: StudyFolder) -> None:
    """Hand out no new tasks. Those in hand can still be answered."""
    from artemis_hf.studies import configure_study

    configure_study(study, paused=True)
    print(f"{study} is paused.")


def resume(study: StudyFolder) -> None:
    """Hand out tasks again after a pause."""
    from artemis_hf.studies import configure_study

    configure_study(study, paused=False)
    print(f"{study} is running.")


def workers(study: StudyFolder, as_json: AsJson = False) -> None:
    """List each worker's answers, flags and failed checks."""
    from artemis_hf.studies import list_workers

    columns = ["name", "pending", "approved", "rejected", "flagged", "failed_checks", "checks", "blocked"]
    _print_rows(list_workers(study), columns, as_json)


def block(
    study: StudyFolder,
    worker: Worker,
    undo: Annotated[bool, Option("--undo", help="Let a blocked worker in again.")] = False,
) -> None:
    """Give a worker no more tasks. Their answers keep their status."""
    from artemis_hf.studies import block_worker

    print(f"{block_worker(study, worker, blocked=not undo)} is {'let in' if undo else 'blocked'}.")


def erase(
    study: StudyFolder,
    worker: Worker,
    yes: Annotated[bool, Option("--yes", help="Do not ask for confirmation.")] = False,
) -> None:
    """Remove a worker's ids and answers for good."""
    from artemis_hf.studies import erase_worker

    if not yes:
        confirm(f"Erase {worker} and all their answers? This cannot be undone.", abort=True)
    print(f"The worker is erased. Answers removed: {erase_worker(study, worker):,}.")
    note("Earlier exports and backups still hold them: delete those, or make them again.")


def pay(
    study: StudyFolder,
    per_answer: Annotated[str, Option(metavar="AMOUNT", help="The pay for one approved answer, such as 0.15.")],
    out: Annotated[Path | None, Option(help="The CSV file to write. By default pay.csv in the study's folder.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write each worker's approved count and pay, with their platform's id."""
    from artemis_hf.studies import export_pay

    out = out or study.expanduser() / "pay.csv"
    print(f"Wrote {out}. The pay comes to {export_pay(study, out, per_answer, overwrite=overwrite):,}.")


def backup(
    study: StudyFolder, out: Annotated[Path, Option(help="The copy's folder, which must be new or empty.")]
) -> None:
    """Copy a study safely, even while it is served."""
    from artemis_hf.studies import back_up_study

    print(f"Wrote {back_up_study(study, out).folder}. To restore it, serve it in place of {study}.")


COMMANDS = (add_user, invite, link, links, checks, configure, pause, resume, workers, block, erase, pay, backup)


def _print_rows(rows: list[dict[str, object]], columns: list[str], as_json: bool) -> None:
    if as_json:
        print_json(rows)
    else:
        print_table([columns, *(["" if row[name] is None else str(row[name]) for name in columns] for row in rows)])

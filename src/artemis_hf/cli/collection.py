"""The `collect` commands that start, serve and export a study."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from artemis_hf.cli.console import print_json, quoted
from artemis_hf.cli.crowd import COMMANDS, Overwrite, StudyFolder
from artemis_hf.cli.options import AsJson, Dataset, Threshold, TrustRemoteCode
from artemis_hf.emotions import BIAS_THRESHOLD

app = Typer(no_args_is_help=True, help="Collect annotations: start a study, serve it, and export its answers.")

NewStudy = Annotated[Path, Option(help="The study's folder, which must be new or empty.")]
PerTask = Annotated[int, Option(help="How many different annotators answer for each painting.")]
MinWords = Annotated[int, Option(help="An explanation with fewer different words is sent back.")]


@app.command()
def label(
    images: Annotated[Path, Argument(metavar="IMAGE_DIR", help="The folder of images to annotate.")],
    out: NewStudy,
    per_task: PerTask = 5,
    min_words: MinWords = 5,
    emotions: Annotated[
        str | None,
        Option(help="Your own labels, as in `wonder:positive,unease:negative,boredom`. By default ArtEmis's nine."),
    ] = None,
) -> None:
    """Start a first round, for images with no labels: an emotion and an explanation for each."""
    from artemis_hf.studies import start_labelling

    _started(start_labelling(images, out, per_task=per_task, min_words=min_words, emotions=emotions))


@app.command()
def contrast(
    index: Annotated[Path, Argument(help="A folder that `index` made from a prepared dataset.")],
    out: NewStudy,
    per_task: PerTask = 5,
    min_words: MinWords = 5,
    threshold: Threshold = BIAS_THRESHOLD,
    pool: Annotated[int, Option(help="Candidates come from this many nearest paintings.")] = 100,
    nearest: Annotated[int, Option(help="How many candidates are simply the nearest.")] = 12,
    strongest: Annotated[
        int, Option(help="How many more are those that lean furthest the same way as the painting.")
    ] = 12,
) -> None:
    """Start the paper's round: for each biased painting, a look-alike that evokes the opposite."""
    from artemis_hf.workflows import start_contrast

    counts = {"pool": pool, "nearest": nearest, "strongest": strongest}
    _started(start_contrast(index, out, per_task=per_task, min_words=min_words, threshold=threshold, **counts))


@app.command()
def compare(
    first: Annotated[str, Argument(help="A speaker's folder or Hub id.")],
    second: Annotated[str, Argument(help="The other speaker's folder or Hub id.")],
    out: NewStudy,
    dataset: Dataset = Path("artemis_v2"),
    split: Annotated[str, Option(help="The split to draw paintings from.")] = "test",
    paintings: Annotated[int, Option(help="How many paintings to draw.")] = 100,
    per_task: PerTask = 5,
    seed: Annotated[int, Option(help="The seed of the draw.")] = 2021,
    trust_remote_code: TrustRemoteCode = False,
) -> None:
    """Start a blind choice between two speakers' captions."""
    from artemis_hf.workflows import start_comparison

    _started(
        start_comparison(
            first,
            second,
            out,
            dataset,
            split=split,
            paintings=paintings,
            per_task=per_task,
            seed=seed,
            trust_remote_code=trust_remote_code,
        )
    )


@app.command()
def serve(
    study: StudyFolder,
    host: Annotated[str, Option(help="The address to listen on. Any but loopback needs --users.")] = "127.0.0.1",
    port: Annotated[
        int | None, Option(min=1, max=65535, help="The port to listen on. By default the first free one from 7860.")
    ] = None,
    users: Annotated[
        Path | None, Option(help="A CSV file of logins, made by `collect add-user`. A study with links needs one.")
    ] = None,
    lease_minutes: Annotated[float, Option(help="How many minutes a task is kept for the person who has it.")] = 15,
) -> None:
    """Serve the annotation and review pages."""
    from artemis_hf.app import serve_study

    serve_study(study, host=host, port=port, users=users, lease_minutes=lease_minutes)


@app.command()
def status(study: StudyFolder, as_json: AsJson = False) -> None:
    """Show the progress, and the sentiment balance or the preference so far."""
    from artemis_hf.studies.progress import describe, study_status

    if as_json:
        print_json(study_status(study))
    else:
        print(*describe(study_status(study)), sep="\n")


@app.command()
def export(
    study: StudyFolder,
    out: Annotated[
        Path | None,
        Option(
            help="The CSV file to write. By default it is in the study's folder: annotations.csv, Contrastive.csv "
            "or preferences.csv, or with --spreadsheet, answers.csv."
        ),
    ] = None,
    unreviewed: Annotated[bool, Option("--unreviewed", help="Take the answers that await review too.")] = False,
    spreadsheet: Annotated[
        bool, Option("--spreadsheet", help="Write every answer with its annotator and status, for a spreadsheet.")
    ] = False,
    overwrite: Overwrite = False,
) -> None:
    """Write the approved answers as a CSV file. `prepare` reads that of a first or a contrastive round."""
    from artemis_hf.studies import Study, export_study, study_status
    from artemis_hf.studies.exports import file_name

    opened = Study(study)
    out = out or opened.folder / file_name(opened, spreadsheet)
    count = export_study(opened, out, unreviewed=unreviewed, spreadsheet=spreadsheet, overwrite=overwrite)
    waiting = 0 if unreviewed or spreadsheet else study_status(opened)["answers"]["pending"]
    left_out = f" Left out until they are reviewed: {waiting:,}." if waiting else ""
    print(f"Wrote {count:,} answers to {out}.{left_out}")


for command in COMMANDS:
    app.command(rich_help_panel="Running a study")(command)


def _started(study: Any) -> None:
    from artemis_hf.studies import study_status

    counts = study_status(study)
    print(f"{study.folder} asks for {counts['answers_wanted']:,} answers on {counts['paintings']:,} paintings. Next:")
    print(f"  artemis-hf collect serve {quoted(study.folder)}")

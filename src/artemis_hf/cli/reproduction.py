"""The `reproduce` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from artemis_hf.cli.console import note, print_json, print_table
from artemis_hf.cli.options import AsJson, Dataset, RegionIds, Regions


def reproduce(
    dataset: Dataset = Path("artemis_v2"),
    budget: Annotated[
        str, Option(help="The speakers' recipes: `small` (for a laptop), `default` or `paper`.")
    ] = "default",
    seeds: Annotated[int, Option(help="How many times to train each speaker, for a mean and a spread.")] = 1,
    assignments: Annotated[
        list[str] | None,
        Option(
            "--set",
            metavar="KEY=VALUE",
            help="Override a setting: `epochs=3`, or for one speaker, `sat.epochs=3`. Repeat it for several.",
        ),
    ] = None,
    goemotions_data: Annotated[
        Path | None, Option(help="A folder with GoEmotions' train.tsv and dev.tsv, to train Figure 5's classifier.")
    ] = None,
    classifier: Annotated[
        str | None, Option(help="A trained GoEmotions classifier, in place of --goemotions-data.")
    ] = None,
    regions: Regions = None,
    region_ids: RegionIds = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the steps and their sizes, and stop.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Train anew the speakers that had other settings.")] = False,
    out: Annotated[Path, Option(help="The folder for the speakers, scores and report.")] = Path("runs/reproduction"),
    as_json: AsJson = False,
) -> None:
    """Run the paper's experiments, and report them beside its figures. Run it again to go on."""
    from artemis_hf import workflows
    from artemis_hf.paper.report import TITLES, table_text
    from artemis_hf.training.recipe import parse_assignments

    summary = workflows.reproduce(
        dataset,
        budget=budget,
        seeds=seeds,
        settings=parse_assignments(assignments or []),
        goemotions_data=goemotions_data,
        classifier=classifier,
        regions=regions,
        region_ids=region_ids,
        dry_run=dry_run,
        overwrite=overwrite,
        out=out,
    )
    if summary is None:
        return
    if as_json:
        print_json(summary)
    else:
        for name, rows in summary["tables"].items():
            print(f"\n{TITLES[name]}{' (synthetic gallery)' if summary['synthetic'] else ''}")
            print_table(table_text(name, rows))
    for text in summary["notes"]:
        note(f"Warning: {text}")
    note(f"Report: {out / 'report.html'}")

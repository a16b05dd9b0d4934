"""The `prepare` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def prepare(
    csvs: Annotated[
        list[Path],
        Argument(metavar="CSV...", help="The annotations: the v1 CSV, Contrastive.csv, or your own CSV or JSON."),
    ],
    images: Annotated[list[Path], Option(help="The folder of images. Repeat it for several.")],
    splits: Annotated[Path | None, Option(help="A CSV with each painting's split, in place of a seeded draw.")] = None,
    out: Annotated[Path, Option(help="The dataset folder to write.")] = Path("artemis_v2"),
    seed: Annotated[int, Option(min=0, help="The seed of the splits, and of the sample of v1 in `combined`.")] = 2021,
    strict: Annotated[bool, Option("--strict", help="Fail on an unusable row or image rather than skip it.")] = False,
    trim_combined: Annotated[
        bool, Option("--trim-combined", help="Cut `combined` to the size of v1, as the paper does.")
    ] = False,
    emotions: Annotated[
        str | None,
        Option(help="Your own labels, as in `wonder:positive,unease:negative,boredom`. By default ArtEmis's nine."),
    ] = None,
    language: Annotated[str | None, Option(help="Keep only this language's rows, or name the files' language.")] = None,
    synthetic: Annotated[
        bool, Option("--synthetic", help="Mark the dataset as synthetic, so that no score on it passes for a real one.")
    ] = False,
    encoding: Annotated[
        str | None, Option(help="The encoding of files that are not UTF-8, such as cp1250. By default it is detected.")
    ] = None,
    column: Annotated[
        list[str] | None,
        Option(metavar="ROLE=NAME", help="A header to read as image, caption, emotion or another role. Repeat it."),
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a dataset that was made from other files.")] = False,
) -> None:
    """Build a dataset folder from annotation files and images."""
    from artemis_hf import data
    from artemis_hf.data.captions import parse_columns

    report = data.prepare(
        csvs,
        images,
        out,
        splits=splits,
        seed=seed,
        strict=strict,
        trim_combined=trim_combined,
        synthetic=synthetic,
        emotions=emotions,
        language=language,
        encoding=encoding,
        columns=parse_columns(column),
        overwrite=overwrite,
    )
    print(report.summary())

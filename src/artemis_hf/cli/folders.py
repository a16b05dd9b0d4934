"""The commands that bring files in and send them out: `prepare`, `import-official`, `export` and `push`."""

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


def import_official(
    checkpoint: Annotated[Path, Argument(help="SAT's best_model.pt, or M²'s NAME_best.pth.")],
    vocabulary: Annotated[
        Path, Option(help="The vocabulary that it was trained with: vocabulary.pkl or vocab_NAME.pkl.")
    ],
    emotion_encoder: Annotated[Path | None, Option(help="A grounded M²'s NAME_emo_best.pth.")] = None,
    out: Annotated[Path, Option(help="The model folder to write.")] = Path("runs/official"),
    image_size: Annotated[
        int | None,
        Option(min=32, help="A SAT's image size, in pixels. By default that of its config.json.txt, or 256."),
    ] = None,
    heads: Annotated[
        int | None, Option(min=1, help="An M²'s number of attention heads. By default the authors' 8.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a trained model or an unfinished run.")] = False,
) -> None:
    """Convert a checkpoint of the ArtEmis authors into a speaker folder."""
    from artemis_hf import hub

    folder = hub.import_official(
        checkpoint,
        vocabulary,
        out,
        emotion_encoder=emotion_encoder,
        image_size=image_size,
        heads=heads,
        overwrite=overwrite,
    )
    print(f"Saved the speaker in {folder}.")


Source = Annotated[
    str, Argument(help="The folder of a model, dataset or index; a metric's name; `shipped`; or `space`, the demo.")
]
DatasetId = Annotated[str | None, Option(help="For a model's card: the OWNER/NAME of its dataset on the Hub.")]


def export(
    source: Source,
    out: Annotated[Path, Option(help="The folder to write, which must be new or empty.")],
    repo_id: Annotated[str | None, Option(help="The OWNER/NAME that its card should use.")] = None,
    dataset_id: DatasetId = None,
) -> None:
    """Write exactly the folder that `push` would upload."""
    from artemis_hf import hub

    print(f"Wrote {hub.export(source, out, repo_id=repo_id, dataset_id=dataset_id)}.")


def push(
    source: Source,
    repo_id: Annotated[str, Argument(metavar="OWNER/NAME", help="The repository on the Hub.")],
    public: Annotated[
        bool, Option("--public", help="Let anyone see a new repository. By default it is private.")
    ] = False,
    may_share_data: Annotated[
        bool, Option("--may-share-data", help="State that you may publish the data that it holds or has learnt from.")
    ] = False,
    hardware: Annotated[str | None, Option(help="What a new Space runs on, such as zero-a10g for ZeroGPU.")] = None,
    dataset_id: DatasetId = None,
) -> None:
    """Upload a model, a dataset, an index, a metric or the demo to the Hugging Face Hub."""
    from artemis_hf import hub

    address = hub.push(
        source, repo_id, public=public, may_share_data=may_share_data, hardware=hardware, dataset_id=dataset_id
    )
    print(f"Uploaded to {address}")

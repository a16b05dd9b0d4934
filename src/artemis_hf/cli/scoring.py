"""The `evaluate` and `score` commands."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from artemis_hf.cli.console import is_first_process, note, print_evaluation, print_json, print_table
from artemis_hf.cli.options import CONTRAST, AsJson, Dataset, RegionIds, Regions, TrustRemoteCode
from artemis_hf.evaluation.columns import LABELS, format_score

_PROTOCOLS = "default, paper-sat, paper-m2, paper-nn, table3-per-caption or table3-per-emotion."
_METRICS = "Some of bleu, meteor, rouge_l, cider, diversity"


def evaluate(
    models: Annotated[list[str], Argument(metavar="MODEL...", help="Speakers' folders or Hub ids.")],
    dataset: Dataset = Path("artemis_v2"),
    subset: Annotated[str | None, Option(help="The rows that give the items. By default the protocol's: full.")] = None,
    split: Annotated[str | None, Option(help="By default the protocol's: test, or c40 for Table 3.")] = None,
    protocol: Annotated[str, Option(help=_PROTOCOLS)] = "default",
    metrics: Annotated[str | None, Option(help=f"{_METRICS}, specificity, emotional_alignment, with commas.")] = None,
    classifier: Annotated[
        str | None, Option(help="A text classifier of the nine emotions, to judge alignment.")
    ] = None,
    contrast: Annotated[list[float] | None, Option(help=f"{CONTRAST} Repeat it to compare.")] = None,
    paintings: Annotated[int | None, Option(help="Score only this many of the split's paintings, seeded.")] = None,
    regions: Regions = None,
    region_ids: RegionIds = None,
    out: Annotated[Path, Option(help="The folder for the scores, captions and report.")] = Path("runs/evaluation"),
    as_json: AsJson = False,
    trust_remote_code: TrustRemoteCode = False,
) -> None:
    """Score speakers on a split, beside controls, and write a report."""
    from artemis_hf import evaluation

    summary = evaluation.evaluate(
        models,
        dataset,
        subset=subset,
        split=split,
        protocol=protocol,
        metrics=None if metrics is None else metrics.split(","),
        classifier=classifier,
        contrast=contrast or 0,
        paintings=paintings,
        regions=regions,
        region_ids=region_ids,
        out=out,
        trust_remote_code=trust_remote_code,
    )
    if not is_first_process():
        return
    (print_json if as_json else print_evaluation)(summary)
    for text in summary["notes"]:
        note(f"Warning: {text}")
    note(f"Report: {out / 'report.html'}")


def score(
    file: Annotated[Path, Argument(help="Captions, as JSON Lines, a COCO results file or CSV.")],
    references: Annotated[Path | None, Option(help="The references, if FILE has none: COCO annotations, say.")] = None,
    metrics: Annotated[str | None, Option(help=f"{_METRICS}, with commas.")] = None,
    tokenizer: Annotated[
        str | None, Option(help="ptb, or sacrebleu's: zh, intl, char... By default one that suits the text.")
    ] = None,
    language: Annotated[str | None, Option(help="Score only this language, or name the files' language.")] = None,
    emotions: Annotated[str | None, Option(help="Your own labels, as for `prepare`.")] = None,
    as_json: AsJson = False,
) -> None:
    """Score any system's captions as the COCO scorer does."""
    from artemis_hf import evaluation

    result = evaluation.score_file(
        file,
        references,
        None if metrics is None else metrics.split(","),
        tokenizer=tokenizer,
        language=language,
        emotions=emotions,
    )
    for text in result["columns"]:
        note(f"Read {text}")
    for text in result["notes"]:
        note(f"Warning: {text}")
    if as_json:
        print_json(result)
        return
    rows = [[f"{result['items']:,} items", "Score", "95% interval"]]
    for key in (key for key in LABELS if key in result):
        interval = " to ".join(format_score(key, bound) for bound in result["intervals"].get(key, ()))
        rows.append([LABELS[key], format_score(key, result[key]), interval])
    if cider := result.get("per_emotion", {}).get("cider"):
        breakdown = cider["emotions"] | {"mean of emotions": cider["mean"]}
        rows += [[f"CIDEr, {name}", format_score("cider", value), ""] for name, value in breakdown.items()]
    print_table(rows)
    print(result["signature"])

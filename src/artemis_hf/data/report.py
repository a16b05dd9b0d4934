"""What `prepare` made, and what it left out."""

from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from artemis_hf.data.assembly import SKIPPED
from artemis_hf.data.corpus import Corpus
from artemis_hf.data.manifest import Manifest
from artemis_hf.data.spreadsheets import write_spreadsheet
from artemis_hf.data.subsets import PAINTINGS

PROBLEMS_FILE = "skipped.csv"


@dataclass(frozen=True)
class PrepareReport:
    """Counts are over the `full` subset."""

    folder: Path
    synthetic: bool
    split_rows: dict[str, int]
    split_paintings: dict[str, int]
    rows_with_anchors: int
    test_rows_with_anchors: int
    test_rows_anchored_in_train: int
    skipped_rows: int
    skipped_paintings: int
    """Paintings that are named in the files and have no row left."""
    rows_without_anchor_image: int
    first_problem: str | None
    usage_note: str

    @classmethod
    def of(cls, folder: Path, corpus: Corpus, manifest: Manifest) -> "PrepareReport":
        rows, problems = corpus.annotations, corpus.problems
        test_anchors = rows["anchor_id"].filter(pc.equal(rows["split"], "test")).drop_null()
        in_train = pc.is_in(test_anchors, corpus.table(PAINTINGS, "train")["painting_id"])
        skipped = problems["painting"].filter(pc.equal(problems["outcome"], SKIPPED))
        survives = pc.is_in(pc.unique(skipped).drop_null(), corpus.paintings["painting_id"])
        first = problems.slice(0, 1).to_pylist()
        return cls(
            folder=folder,
            synthetic=manifest.synthetic,
            split_rows={split: shard.rows for split, shard in manifest.shards["full"].items()},
            split_paintings={split: shard.rows for split, shard in manifest.shards[PAINTINGS].items()},
            rows_with_anchors=len(rows) - rows["anchor_id"].null_count,
            test_rows_with_anchors=len(test_anchors),
            test_rows_anchored_in_train=len(test_anchors.filter(in_train)),
            skipped_rows=len(skipped),
            skipped_paintings=survives.false_count,
            rows_without_anchor_image=len(problems) - len(skipped),
            first_problem="{file}, line {line}: {problem}".format(**first[0]) if first else None,
            usage_note=manifest.usage_note(manifest.subsets[0]),
        )

    @property
    def rows(self) -> int:
        return sum(self.split_rows.values())

    @property
    def paintings(self) -> int:
        return sum(self.split_paintings.values())

    @property
    def skipped_file(self) -> Path | None:
        """The list of rows with a problem, if there are any."""
        return self.folder / PROBLEMS_FILE if self.first_problem else None

    def summary(self) -> str:
        kind = " (synthetic gallery, not ArtEmis)" if self.synthetic else ""
        lines = [
            f"Prepared {self.folder}{kind}: {self.rows:,} rows on {self.paintings:,} paintings, "
            f"{self.rows_with_anchors:,} rows with anchors.",
            f"  {'split':<10} {'rows':>9} {'paintings':>9}",
            *(f"  {name:<10} {rows:>9,} {self.split_paintings[name]:>9,}" for name, rows in self.split_rows.items()),
        ]
        if self.skipped_rows:
            lines.append(f"Skipped rows: {self.skipped_rows:,}. Paintings left out: {self.skipped_paintings:,}.")
        else:
            lines.append("Nothing was skipped.")
        if self.rows_without_anchor_image:
            lines.append(f"Rows kept without their anchor's image: {self.rows_without_anchor_image:,}.")
        if self.skipped_file:
            lines.append(f"{self.skipped_file} lists them. The first is {self.first_problem}")
        if self.test_rows_with_anchors:
            lines.append(
                f"Test rows whose anchor is in train: {self.test_rows_anchored_in_train:,} "
                f"of the {self.test_rows_with_anchors:,} with an anchor."
            )
        return "\n".join([*lines, self.usage_note])


def write_problems(folder: Path, problems: pa.Table) -> None:
    rows = (row.values() for batch in problems.to_batches(max_chunksize=10_000) for row in batch.to_pylist())
    write_spreadsheet(folder / PROBLEMS_FILE, problems.column_names, rows)

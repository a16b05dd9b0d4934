"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

Dataset = Annotated[Path, Option(help="The dataset: a folder made by `prepare`.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON, and nothing else, on stdout.")]
Fast = Annotated[
    bool, Option("--fast", help="Encode images in this machine's fastest precision, whatever the speaker's own.")
]
TrustRemoteCode = Annotated[
    bool,
    Option("--trust-remote-code", help="Run the code in a model's folder. This package's speakers do not need it."),
]
Regions = Annotated[
    Path | None, Option(help="A file of precomputed region features for M²: the authors' TSV, or HDF5.")
]
RegionIds = Annotated[
    Path | None,
    Option(help="The file that names the paintings behind the ids in --regions: wikiart_split.pkl or a CSV."),
]
Threshold = Annotated[
    float, Option(help="A painting is biased if its emotional score (-1 to 1) is further than this from zero.")
]

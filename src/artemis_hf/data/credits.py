"""Whose work ArtEmis is, the terms on which they share it, and how a card's header says so."""

import re
from typing import Any

HOMEPAGE = "https://www.artemisdataset-v2.org"

_ARTEMIS_LICENCE = {"license": "other", "license_name": "artemis-terms-of-use", "license_link": HOMEPAGE}
TERMS = (
    "ArtEmis and the WikiArt images are for non-commercial research only. The authors hand out the annotations "
    "through their request forms at https://www.artemisdataset.org (v1) and https://www.artemisdataset-v2.org (v2). "
    "Send people there rather than passing on a copy."
)

CITATION = """\
@inproceedings{mohamed2022okay,
  title     = {It is Okay to Not Be Okay: Overcoming Emotional Bias in Affective Image Captioning
               by Contrastive Data Collection},
  author    = {Mohamed, Youssef and Khan, Faizan Farooq and Haydarov, Kilichbek and Elhoseiny, Mohamed},
  booktitle = {CVPR},
  year      = {2022}
}
@inproceedings{achlioptas2021artemis,
  title     = {{ArtEmis}: Affective Language for Visual Art},
  author    = {Achlioptas, Panos and Ovsjanikov, Maks and Haydarov, Kilichbek and Elhoseiny, Mohamed
               and Guibas, Leonidas},
  booktitle = {CVPR},
  year      = {2021}
}"""


def data_licence(synthetic: bool, from_artemis: bool) -> dict[str, Any]:
    """For the header of a card of data. The licence of people's own data is theirs to state."""
    if synthetic:
        return {"license": "mit"}
    return dict(_ARTEMIS_LICENCE) if from_artemis else {}


def model_licence(from_artemis: bool) -> dict[str, Any]:
    """For the header of a model's card. A model holds its pretrained parts, whose terms apply whatever it learnt."""
    return dict(_ARTEMIS_LICENCE) if from_artemis else {"license": "other", "license_name": "base-model-terms"}


def hub_name(name: str) -> str:
    """A dataset's folder name, in the form that the Hub demands of an id."""
    if re.fullmatch(r"[\w-]+/[\w.-]+", name, re.ASCII):
        return name
    words = re.findall(r"\w+", name, re.ASCII)
    return "-".join(words)[:96].rstrip("-") or "dataset"

"""Whose work ArtEmis is, and the terms on which they share it."""

HOMEPAGE = "https://www.artemisdataset-v2.org"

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

"""Build an index."""

import logging
from pathlib import Path

import pyarrow as pa
import torch

from artemis_hf.classification.image_classifier import ImageClassifier
from artemis_hf.contrast.index import OUR_FILES, Index, require_index_folder, write_index
from artemis_hf.contrast.sources import read_source
from artemis_hf.data.image_store import IMAGE_FOLDER, STORED_NAME, carry_over
from artemis_hf.emotions import typical_emotion
from artemis_hf.errors import InputError
from artemis_hf.features.devices import fast_dtype, process_state
from artemis_hf.features.embedding import embed_images
from artemis_hf.features.encoders import load_encoder
from artemis_hf.features.extraction import StoredImage, listed_images
from artemis_hf.storage import atomic_folder
from artemis_hf.training.recipe import load_recipe

logger = logging.getLogger(__name__)

DUPLICATE_SIMILARITY = 0.97
_EXACT_COPY = {torch.float32: 1 - 1e-5, torch.bfloat16: 1 - 1e-3}  # rounding must not let one through


def build_index(
    source: str | Path,
    out: str | Path,
    *,
    encoder: str = "default",
    subset: str | None = None,
    split: str | None = None,
    limit: int | None = None,
    classifier: str | Path | None = None,
    duplicate_similarity: float = DUPLICATE_SIMILARITY,
    float32: bool = False,
) -> Index:
    """Index a prepared dataset, a folder of images, or the first `limit` images of any `datasets` dataset.

    `encoder` is `default` (SigLIP2 by cosine), `paper` (VGG16's fc7 by Euclidean distance), or a vision model's name.
    Images without labels get those of `classifier`, by default as in `ImageClassifier.load`. The encoder runs in
    bf16 where the hardware has it, as in training, unless `float32` is set.
    """
    out = Path(out).expanduser()
    require_index_folder(out)
    if Path(source).expanduser().resolve().is_relative_to(out.resolve()):
        raise InputError(f"The index would replace {source}, which it is made from. Choose another --out.")
    if not 0 < duplicate_similarity <= 1:
        raise InputError(f"The duplicate similarity is a cosine above 0 and up to 1, not {duplicate_similarity}.")
    if limit is not None and limit < 1:
        raise InputError(f"The limit must be at least 1, not {limit}.")
    dtype = torch.float32 if float32 else fast_dtype(process_state().device)
    preset = encoder in ("default", "paper")  # the nearest-neighbour speaker's, whose feature cache is then shared
    recipe = load_recipe("nn", encoder if preset else "default", {} if preset else {"encoder.name": encoder})

    with atomic_folder(out, OUR_FILES) as draft:
        found = read_source(source, draft, subset, split, limit)
        if found.labelled and classifier is not None:
            raise InputError(f"{source} has labels, so it needs no classifier. Leave --classifier out.")
        loaded = load_encoder(**recipe.encoder.loading)
        judge = None if found.labelled else ImageClassifier.load(classifier)
        images = listed_images(found.paintings, draft)
        write_index(
            draft,
            found.paintings if judge is None else _with_predictions(found.paintings, images, judge, dtype),
            embed_images(loaded, images, dtype),
            loaded,
            distance=recipe.config["distance"],
            duplicate_similarity=min(duplicate_similarity, _EXACT_COPY[dtype]),
            float32=dtype == torch.float32,
            predicted_by=judge and judge.name,
            synthetic=found.synthetic,
        )
        carry_over(out / IMAGE_FOLDER, draft / IMAGE_FOLDER, STORED_NAME)
    return Index(out)


def _with_predictions(
    paintings: pa.Table, images: list[StoredImage], judge: ImageClassifier, dtype: torch.dtype
) -> pa.Table:
    logger.info(f"The images have no labels, so {judge.name} predicts them.")
    probabilities = judge.predict_stored(images, dtype)
    scores = judge.scores(probabilities).tolist()
    emotions = [typical_emotion(*pair) for pair in zip(probabilities.tolist(), scores, strict=True)]
    return paintings.append_column("score", pa.array(scores)).append_column("emotion", pa.array(emotions))

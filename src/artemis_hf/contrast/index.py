"""The index folder, and how it is built. It holds its images and its encoder, so it works wherever it is moved."""

import hashlib
import json
import logging
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import torch
from PIL import Image
from safetensors import SafetensorError
from safetensors.torch import load_model, save_model
from transformers import ViTImageProcessor

from artemis_hf.captioning.classifier import ImageClassifier
from artemis_hf.contrast.sources import read_source
from artemis_hf.data.image_shards import unpacked
from artemis_hf.data.image_store import IMAGE_FOLDER, STORED_NAME, carry_over, is_stored_name, plain_jpeg
from artemis_hf.data.images import as_rgb
from artemis_hf.devices import process_state
from artemis_hf.emotions import ARTEMIS_EMOTIONS, Emotions, EmotionSet
from artemis_hf.errors import InputError, one_line
from artemis_hf.features.encoders import load_encoder
from artemis_hf.features.extraction import StoredImage, encoder_fingerprint, listed_images
from artemis_hf.features.search import SHAPE, Search, embed_images, sketch_stored
from artemis_hf.models.modeling_encoder import build_encoder
from artemis_hf.models.modeling_precision import fastest_dtype, precision_name
from artemis_hf.models.processing_speaker import pixel_values
from artemis_hf.storage import atomic_folder, finish_swaps, require_format, require_own_folder, write_json
from artemis_hf.training.recipe import load_recipe

logger = logging.getLogger(__name__)

MANIFEST, _PAINTINGS, _ENCODER = "artemis-index.json", "paintings.parquet", "encoder.safetensors"
_VECTORS, _SKETCHES = "vectors.npy", "sketches.npy"
FORMAT_VERSION = 2  # only an index of other emotions than ArtEmis's needs it
OUR_FILES = (MANIFEST, _VECTORS, _SKETCHES, _PAINTINGS, _ENCODER, IMAGE_FOLDER)
DUPLICATE_SIMILARITY = 0.97
# Rounding must not let an exact copy through.
_EXACT_COPY = {torch.float32: 1 - 1e-5, torch.float16: 1 - 1e-3, torch.bfloat16: 1 - 1e-3, torch.int8: 1 - 1e-2}


class Index:
    """A folder written by `build_index`. Its `len` is the number of paintings.

    Attributes:
        paintings (pyarrow.Table): One row for each vector: `painting_id`, `art_style`, `painting`, `file_name`,
            `image_sha256`, `score` and `emotion`, and where people gave the labels, `emotion_counts` and an
            `explanation`.
        emotions: The set that the labels are from.
        scores: The `score` column: each painting's emotional score, from -1 to 1.
        predicted_by: The classifier behind the scores and emotions, or `None` if they are people's.
        synthetic: Whether the paintings are the synthetic gallery's.
        search (Search): Finds neighbours by the index's distance, without near-duplicates.
    """

    def __init__(self, folder: str | Path) -> None:
        """Open an index.

        Args:
            folder: The index's folder, or an export of it.

        Raises:
            InputError: The folder is not an index, or is damaged.
        """
        # Absolute, since images and the encoder are read later, from anywhere.
        self.folder = unpacked(Path(folder).expanduser()).absolute()
        finish_swaps(self.folder)
        if not (self.folder / MANIFEST).is_file():
            cause = "is not an index" if self.folder.exists() else "does not exist"
            raise InputError(f"{self.folder} {cause}. Make one with `artemis-hf index DATASET --out INDEX`.")
        try:
            manifest = json.loads((self.folder / MANIFEST).read_bytes())
            require_format(self.folder, manifest["format_version"], FORMAT_VERSION)
            self.paintings = pq.read_table(self.folder / _PAINTINGS)
            vectors, sketches = np.load(self.folder / _VECTORS), np.load(self.folder / _SKETCHES)
            rows = len(self.paintings)
            if vectors.shape != (rows, manifest["encoder"]["size"]) or sketches.shape != (rows, *SHAPE):
                raise ValueError("Its vectors do not match its paintings.")
            if not all(map(is_stored_name, self.paintings["file_name"].to_pylist())):
                raise ValueError("It names an image outside its folder.")
            self.scores: np.ndarray = self.paintings["score"].to_numpy()
            self.predicted_by: str | None = manifest["predicted_by"]
            self.emotions: EmotionSet = EmotionSet.of(manifest.get("emotions"))
            self.synthetic: bool = manifest["synthetic"]
            self.search = Search(vectors, manifest["distance"], manifest["duplicate_similarity"], sketches)
            self._description = {"precision": "float32" if manifest["float32"] else "bf16"} | manifest["encoder"]
            self._image_processor = ViTImageProcessor.from_dict(manifest["image_processor"])
        except InputError:
            raise
        except (OSError, ValueError, KeyError, TypeError, EOFError) as error:
            raise self._damaged(error) from error

    def __len__(self) -> int:
        return len(self.paintings)

    def row_of(self, file: Path) -> int | None:
        """Find an image file among the paintings by its content, since another picture may have the same name.

        Args:
            file: The image file.

        Returns:
            Its row in `paintings`, or `None` if it is not there.
        """
        row = pc.index(self.paintings["image_sha256"], hashlib.sha256(plain_jpeg(file)).hexdigest()).as_py()
        return None if row < 0 else row

    @cached_property
    def encoder_fingerprint(self) -> str:
        """A hash that identifies the index's encoder and its preprocessing."""
        return encoder_fingerprint(self._encoder, self._image_processor)

    def embed(self, image: Image.Image) -> np.ndarray:
        """Compute an image's vector with the index's own encoder, on the CPU.

        Args:
            image: An RGB image, as `open_image` gives it.
        """
        with torch.no_grad():
            return self._encoder(pixel_values(self._image_processor, as_rgb(image)))[0, 0].float().numpy()

    @cached_property
    def _encoder(self) -> Any:
        encoder = build_encoder(self._description).eval().requires_grad_(False)
        try:
            load_model(encoder, self.folder / _ENCODER)
        except (OSError, RuntimeError, SafetensorError) as error:
            raise self._damaged(error) from error
        return encoder

    def _damaged(self, error: Exception) -> InputError:
        return InputError(f"The index {self.folder} is damaged: {one_line(error)} Run `artemis-hf index` again.")


def build_index(
    source: str | Path,
    out: str | Path,
    *,
    encoder: str = "default",
    subset: str | None = None,
    split: str | None = None,
    limit: int | None = None,
    classifier: str | Path | None = None,
    emotions: Emotions | None = None,
    duplicate_similarity: float = DUPLICATE_SIMILARITY,
    float32: bool = False,
) -> Index:
    """Embed images and write an index of them, in which to find look-alikes.

    Args:
        source: A prepared dataset, a folder of images, or the Hub id or folder of any `datasets` dataset with images.
        out: The folder to write. An earlier index there is replaced.
        encoder: `default` (SigLIP2, by cosine), `paper` (VGG16's fc7, by Euclidean distance), or the name of a vision
            model.
        subset: For a prepared dataset, the subset whose votes give the labels, which is `full` by default. For another
            dataset, its configuration.
        split: The split to index. By default that is every split of a prepared dataset, and `train` of another.
        limit: Index only this many images: a seeded sample of a prepared dataset, or else the first ones. By default
            there is no limit, except one of 1,000 for a `datasets` dataset.
        classifier: The folder or Hub id of the model that labels the images. The default is that of
            `ImageClassifier.load`. A prepared dataset has people's labels, and takes none.
        emotions: The emotions for the classifier to predict. By default they are its own.
        duplicate_similarity: From this cosine up, two images count as copies, and neither is a look-alike of the other.
            It is above 0 and at most 1.
        float32: Run the encoder in float32, and not in the fastest precision of the hardware.
    """
    out = Path(out).expanduser()
    require_own_folder(out, MANIFEST, "an index")
    with suppress(OSError, json.JSONDecodeError, UnicodeError, KeyError, TypeError):  # a damaged index may go
        require_format(out, json.loads((out / MANIFEST).read_bytes())["format_version"], FORMAT_VERSION)
    if Path(source).expanduser().resolve().is_relative_to(out.resolve()):
        raise InputError(f"The index would replace {source}, which it is made from. Choose another --out.")
    if not 0 < duplicate_similarity <= 1:
        raise InputError(f"The duplicate similarity is a cosine above 0 and up to 1, not {duplicate_similarity}.")
    if limit is not None and limit < 1:
        raise InputError(f"The limit must be at least 1, not {limit}.")
    preset = encoder in ("default", "paper")  # the nearest-neighbour speaker's, whose feature cache is then shared
    recipe = load_recipe("nn", encoder if preset else "default", {} if preset else {"encoder.name": encoder})

    with atomic_folder(out, OUR_FILES) as draft:
        found = read_source(source, draft, subset, split, limit)
        if found.emotions and (classifier or emotions):
            raise InputError(f"{source} has labels, so it needs no classifier. Leave --classifier and --emotions out.")
        loaded = load_encoder(**recipe.encoder.loading)
        judge = None if found.emotions else ImageClassifier.load(classifier, emotions=emotions)
        known = judge.emotions if judge else EmotionSet.of(found.emotions)
        images = listed_images(found.paintings, draft)
        device = process_state().device
        dtype = torch.float32 if float32 else fastest_dtype(loaded.description, device)
        paintings = found.paintings if judge is None else _with_predictions(found.paintings, images, judge, dtype)
        pq.write_table(paintings, draft / _PAINTINGS)
        np.save(draft / _VECTORS, embed_images(loaded, images, dtype))
        np.save(draft / _SKETCHES, sketch_stored([image.path for image in images]))
        save_model(loaded.module, str(draft / _ENCODER))
        manifest = {
            "format_version": 1 if known == ARTEMIS_EMOTIONS else FORMAT_VERSION,
            "emotions": known.as_dict(),
            "distance": recipe.config["distance"],
            "duplicate_similarity": min(duplicate_similarity, _EXACT_COPY[dtype]),
            "float32": dtype == torch.float32,
            "predicted_by": judge and judge.name,
            "synthetic": found.synthetic,
            "encoder": loaded.description | {"precision": precision_name(dtype)},
            "image_processor": json.loads(loaded.image_processor.to_json_string()),
        }
        write_json(draft / MANIFEST, manifest)
        carry_over(out / IMAGE_FOLDER, draft / IMAGE_FOLDER, STORED_NAME)
    return Index(out)


def _with_predictions(
    paintings: pa.Table, images: list[StoredImage], judge: ImageClassifier, dtype: torch.dtype
) -> pa.Table:
    logger.info(f"The images have no labels, so {judge.name} predicts them.")
    probabilities = judge.predict_stored(images, dtype)
    scores = judge.scores(probabilities).tolist()
    emotions = [judge.emotions.typical(*pair) for pair in zip(probabilities.tolist(), scores, strict=True)]
    return paintings.append_column("score", pa.array(scores)).append_column("emotion", pa.array(emotions))

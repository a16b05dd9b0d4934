"""The index folder. It holds its images and its encoder, so it works wherever it is moved."""

import copy
import hashlib
import json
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

from artemis_hf.data.image_store import IMAGE_FOLDER, is_stored_name, plain_jpeg
from artemis_hf.errors import InputError, one_line
from artemis_hf.features.devices import fast_dtype
from artemis_hf.features.encoders import Encoder
from artemis_hf.features.extraction import encoder_fingerprint
from artemis_hf.features.search import Search
from artemis_hf.features.sketches import SHAPE, sketch_stored
from artemis_hf.models.modeling_encoder import build_encoder
from artemis_hf.storage import require_format, require_own_folder, write_json

MANIFEST, _VECTORS, _PAINTINGS, _ENCODER = (
    "artemis-index.json",
    "vectors.npy",
    "paintings.parquet",
    "encoder.safetensors",
)
_SKETCHES = "sketches.npy"
FORMAT_VERSION = 1
OUR_FILES = (MANIFEST, _VECTORS, _SKETCHES, _PAINTINGS, _ENCODER, IMAGE_FOLDER)


class Index:
    """A folder written by `build_index`.

    Attributes:
        paintings: One row for each vector: `painting_id`, `art_style`, `painting`, `file_name`, `image_sha256`,
            `score` and `emotion`, and where people gave the labels, `emotion_counts` and an `explanation`.
        scores: The `score` column.
        predicted_by: The classifier behind the scores and emotions, or `None` if they are people's.
        synthetic: Whether the paintings are the synthetic gallery's.
        search: Finds neighbours by the index's distance, without near-duplicates.
    """

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser()
        if not (self.folder / MANIFEST).is_file():
            cause = "is not an index" if self.folder.exists() else "does not exist"
            raise InputError(f"{self.folder} {cause}. Make one with `artemis-hf index DATASET --out INDEX`.")
        try:
            manifest = json.loads((self.folder / MANIFEST).read_bytes())
            require_format(self.folder, manifest["format_version"], FORMAT_VERSION)
            self.paintings = pq.read_table(self.folder / _PAINTINGS)
            vectors, sketches = np.load(self.folder / _VECTORS), np.load(self.folder / _SKETCHES)
            if vectors.shape != (len(self.paintings), manifest["encoder"]["size"]) or sketches.shape != (
                len(vectors),
                *SHAPE,
            ):
                raise ValueError("Its vectors do not match its paintings.")
            if not all(map(is_stored_name, self.paintings["file_name"].to_pylist())):
                raise ValueError("It names an image outside its folder.")
            self.scores: np.ndarray = self.paintings["score"].to_numpy()
            self.predicted_by: str | None = manifest["predicted_by"]
            self.synthetic: bool = manifest["synthetic"]
            self.search = Search(vectors, manifest["distance"], manifest["duplicate_similarity"], sketches)
            self._dtype = torch.float32 if manifest["float32"] else fast_dtype(torch.device("cpu"))
            self._description = manifest["encoder"]
            self._image_processor = ViTImageProcessor.from_dict(manifest["image_processor"])
        except InputError:
            raise
        except (OSError, ValueError, KeyError, TypeError, EOFError) as error:
            raise self._damaged(error) from error

    def __len__(self) -> int:
        return len(self.paintings)

    def row_of(self, file: Path) -> int | None:
        """A file is known by its content, never by its name: another picture may have the same."""
        row = pc.index(self.paintings["image_sha256"], hashlib.sha256(plain_jpeg(file)).hexdigest()).as_py()
        return None if row < 0 else row

    @cached_property
    def encoder_fingerprint(self) -> str:
        return encoder_fingerprint(self._encoder, self._image_processor)

    @torch.no_grad()
    def embed(self, image: Image.Image) -> np.ndarray:
        pixels = self._image_processor(image, return_tensors="pt").pixel_values
        return self._query_encoder(pixels.to(self._dtype))[0, 0].float().numpy()

    @cached_property
    def _query_encoder(self) -> Any:
        return self._encoder if self._dtype == torch.float32 else copy.deepcopy(self._encoder).to(self._dtype)

    @cached_property
    def _encoder(self) -> Any:
        encoder = build_encoder(self._description).eval()
        try:
            load_model(encoder, self.folder / _ENCODER)
        except (OSError, RuntimeError, SafetensorError) as error:
            raise self._damaged(error) from error
        return encoder

    def _damaged(self, error: Exception) -> InputError:
        return InputError(f"The index {self.folder} is damaged: {one_line(error)} Run `artemis-hf index` again.")


def require_index_folder(folder: Path) -> None:
    """Refuse to replace anything but an index of this format or an older one. A damaged one may go."""
    require_own_folder(folder, MANIFEST, "an index")
    try:
        version = int(json.loads((folder / MANIFEST).read_bytes())["format_version"])
    except (OSError, ValueError, KeyError, TypeError):
        return
    require_format(folder, version, FORMAT_VERSION)


def write_index(folder: Path, paintings: pa.Table, vectors: np.ndarray, encoder: Encoder, **settings: Any) -> None:
    pq.write_table(paintings, folder / _PAINTINGS)
    np.save(folder / _VECTORS, vectors)
    np.save(folder / _SKETCHES, sketch_stored([folder / name for name in paintings["file_name"].to_pylist()]))
    save_model(encoder.module, str(folder / _ENCODER))
    pixels = json.loads(encoder.image_processor.to_json_string())
    manifest = {"format_version": FORMAT_VERSION, **settings, "encoder": encoder.description, "image_processor": pixels}
    write_json(folder / MANIFEST, manifest)

"""A speaker's image inputs for stored paintings: cached features where an encoder is frozen, else pixels."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from accelerate import PartialState

from artemis_hf.errors import InputError
from artemis_hf.features.extraction import PixelReader, StoredImage, cached_features
from artemis_hf.features.region_files import RegionFile


@dataclass(frozen=True)
class ImageInputs:
    """Called with images, it gives the keyword arguments that the speaker's `forward` and `generate` take."""

    readers: dict[str, Callable[[Sequence[StoredImage]], torch.Tensor]]

    @classmethod
    def of(
        cls,
        model: Any,
        processor: Any,
        images: Sequence[StoredImage],
        *,
        device: torch.device,
        dtype: torch.dtype = torch.float32,
        tuned: Sequence[str] = (),
        regions: RegionFile | None = None,
        processes: PartialState | None = None,
    ) -> "ImageInputs":
        """`tuned` lists the streams whose encoders are being trained, and so cannot be cached."""
        readers: dict[str, Callable[[Sequence[StoredImage]], torch.Tensor]] = {}
        for stream in model.streams:
            encoder, image_processor = (
                getattr(model, f"{stream}encoder"),
                getattr(processor, f"{stream}image_processor"),
            )
            if encoder.description["kind"] == "precomputed":
                if regions is None:
                    raise InputError(
                        "This speaker was trained on precomputed region features. Give them with --regions."
                    )
                shape = encoder.description["vectors"], encoder.description["size"]
                with processes.local_main_process_first() if processes else nullcontext():  # the others find it cached
                    readers[f"{stream}features"] = regions.reader(images, *shape)
            elif stream in tuned:
                readers[f"{stream}pixel_values"] = PixelReader(image_processor)
            else:
                readers[f"{stream}features"] = cached_features(
                    encoder, image_processor, images, device=device, dtype=dtype, processes=processes
                )
        return cls(readers)

    def __call__(self, images: Sequence[StoredImage]) -> dict[str, torch.Tensor]:
        return {name: read(images) for name, read in self.readers.items()}

    @torch.no_grad()
    def features(self, model: Any, images: Sequence[StoredImage]) -> dict[str, torch.Tensor]:
        """The same, with any pixels run through the model's encoder as it is now."""
        features = {}
        for name, values in self(images).items():
            if name.endswith("pixel_values"):
                encoder = getattr(model, name.replace("pixel_values", "encoder"))
                values = torch.cat([encoder(part.to(model.device)) for part in values.split(16)])
            features[name.replace("pixel_values", "features")] = values
        return features

"""A speaker's image inputs for stored paintings: cached features where an encoder is frozen, else pixels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from artemis_hf.errors import InputError
from artemis_hf.features.devices import process_state
from artemis_hf.features.extraction import PixelReader, StoredImage, cached_features
from artemis_hf.features.region_files import RegionFile
from artemis_hf.models.modeling_encoder import Stream, encoders_of

Features = dict[str, torch.Tensor]
Reader = Callable[[Sequence[StoredImage]], torch.Tensor]


@dataclass(frozen=True)
class ImageInputs:
    """Called with images, it gives the keyword arguments that the speaker's `forward` and `generate` take."""

    readers: dict[str, Reader]

    @classmethod
    def of(
        cls,
        model: Any,
        processor: Any,
        images: Sequence[StoredImage],
        *,
        dtype: torch.dtype = torch.float32,
        tuned: Sequence[Stream] = (),
        regions: RegionFile | None = None,
    ) -> "ImageInputs":
        """`tuned` lists the streams whose encoders are being trained, and so cannot be cached.

        Every process must call this.
        """
        processes = process_state()
        readers: dict[str, Reader] = {}
        for stream, encoder in encoders_of(model).items():
            image_processor = getattr(processor, stream.image_processor)
            if encoder.description["kind"] == "precomputed":
                if regions is None:
                    raise InputError(
                        "This speaker was trained on precomputed region features. Give them with --regions."
                    )
                shape = encoder.description["vectors"], encoder.description["size"]
                with processes.local_main_process_first():  # the others find it cached
                    readers[stream.features] = regions.reader(images, *shape)
            elif stream in tuned:
                readers[stream.pixel_values] = PixelReader(image_processor)
            else:
                readers[stream.features] = cached_features(
                    encoder, image_processor, images, device=model.device, dtype=dtype, processes=processes
                )
        return cls(readers)

    def __call__(self, images: Sequence[StoredImage]) -> Features:
        return {name: read(images) for name, read in self.readers.items()}

    @torch.no_grad()
    def features(self, model: Any, images: Sequence[StoredImage]) -> Features:
        """The same, with any pixels run through the model's encoder as it is now."""
        inputs = self(images)
        for stream, encoder in encoders_of(model).items():
            if (pixels := inputs.pop(stream.pixel_values, None)) is not None:
                inputs[stream.features] = torch.cat([encoder(part.to(model.device)) for part in pixels.split(16)])
        return inputs

"""A speaker's image inputs for stored paintings: cached features where an encoder is frozen, else pixels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from artemis_hf.devices import process_state
from artemis_hf.errors import InputError
from artemis_hf.features.extraction import PixelReader, StoredImage, cached_features
from artemis_hf.features.region_files import RegionFile
from artemis_hf.models.modeling_encoder import Stream, encoders_of
from artemis_hf.models.modeling_precision import working_dtype

_READ_IMAGES = 1024

Features = dict[str, torch.Tensor]
Reader = Callable[[Sequence[StoredImage]], torch.Tensor]


@dataclass(frozen=True)
class _Table:
    features: torch.Tensor
    rows: dict[StoredImage, int]

    def __call__(self, images: Sequence[StoredImage]) -> torch.Tensor:
        rows = torch.tensor([self.rows[image] for image in images])
        return self.features.index_select(0, rows.to(self.features.device, non_blocking=True))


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
                dtype = working_dtype(encoder, model.dtype, model.device)
                readers[stream.features] = cached_features(
                    encoder, image_processor, images, device=model.device, dtype=dtype, processes=processes
                )
        return cls(readers)

    def __call__(self, images: Sequence[StoredImage]) -> Features:
        return {name: read(images) for name, read in self.readers.items()}

    def held_on(self, device: torch.device, images: Sequence[StoredImage], room: int) -> "ImageInputs | None":
        """For those images, from the memory of `device`. None if some are pixels, or they take over `room` bytes."""
        if any(isinstance(read, PixelReader) for read in self.readers.values()):
            return None
        if len(images) * sum(part.nbytes for part in self(images[:1]).values()) > room:
            return None
        rows, starts = {image: row for row, image in enumerate(images)}, range(0, len(images), _READ_IMAGES)
        return ImageInputs(
            {
                name: _Table(torch.cat([read(images[at : at + _READ_IMAGES]).to(device) for at in starts]), rows)
                for name, read in self.readers.items()
            }
        )

    @torch.no_grad()
    def features(self, model: Any, images: Sequence[StoredImage]) -> Features:
        """The same, with any pixels run through the model's encoder as it is now."""
        inputs = self(images)
        for stream, encoder in encoders_of(model).items():
            if (pixels := inputs.pop(stream.pixel_values, None)) is not None:
                inputs[stream.features] = torch.cat([encoder(part.to(model.device)) for part in pixels.split(16)])
        return inputs

"""A synthetic gallery in the official file formats, for trying everything without ArtEmis."""

from artemis_hf.data.gallery.files import Gallery, write_gallery

__all__ = ["Gallery", "write_gallery"]

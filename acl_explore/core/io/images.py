"""Image files, decoded as an image viewer displays them."""

import os
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageOps

MAX_PIXELS = 80_000_000
# An allowlist: some of Pillow's other decoders (EPS) pass the file to an external program.
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM")


def read_image(source: str | os.PathLike[str] | BinaryIO) -> Image.Image:
    """Return an 8-bit RGB image, rotated by its EXIF orientation."""
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else "the image"
    try:
        with Image.open(source, formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise ValueError(
                    f"it has {image.width} × {image.height} pixels; the limit is {MAX_PIXELS:,}"
                )
            ImageOps.exif_transpose(image, in_place=True)
            return as_rgb(image)
    except FileNotFoundError, PermissionError, IsADirectoryError:
        raise
    except Image.UnidentifiedImageError:
        raise ValueError(
            f"{name} is not an image in one of these formats: {', '.join(FORMATS)}"
        ) from None
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(f"{name} cannot be read: {error}") from error


def as_rgb(image: Image.Image) -> Image.Image:
    """Convert to RGB. Transparency is composited over white."""
    if image.mode.startswith("I;16") or (image.mode == "I" and image.format == "PPM"):
        # Pillow's own conversion clips 16-bit grey at 255, which gives a white image.
        image = Image.fromarray(np.rint(np.asarray(image) / 257).astype(np.uint8))
    if image.mode in ("I", "F"):
        raise ValueError("its 32-bit pixels have no fixed range; save it with 8 or 16 bits")
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")

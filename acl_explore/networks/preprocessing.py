"""Converts a photo to a network's input."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from acl_explore.core import parsing
from acl_explore.core.io.images import MAX_PIXELS, as_rgb
from acl_explore.core.photos import photo
from acl_explore.core.text_formatting import format_float32
from acl_explore.core.types.calibration import encode
from acl_explore.core.types.dtypes import ASYMMETRIC_8, U8
from acl_explore.core.types.shapes import Shape
from acl_explore.core.types.tensor import Tensor

RESIZES = ("crop", "stretch")
FILTERS = ("bilinear", "bicubic", "nearest", "lanczos")


@dataclass(frozen=True, repr=False)
class Preprocessing:
    """real = (pixel − mean) ÷ std, for pixels from 0 to 255; one number, or one for each channel.

    With neither, the pixels are the input's codes (minus 128, if those are signed).
    """

    mean: Any = None
    std: Any = None
    resize: str = "crop"  # "crop" preserves the aspect ratio; "stretch" does not
    crop: float = 1.0  # the central fraction of each side that is used
    filter: str = "bilinear"

    def __post_init__(self) -> None:
        vars(self).update(
            mean=_parse_channel_values("mean", self.mean),
            std=_parse_channel_values("std", self.std),
            crop=float(format_float32(parsing.parse_float32("crop", self.crop))),
            resize=parsing.parse_choice("resize", self.resize, RESIZES),
            filter=parsing.parse_choice("filter", self.filter, FILTERS),
        )
        if not 0 < self.crop <= 1:
            raise ValueError(f"crop must be above 0 and at most 1, not {self.crop}")
        if self.std is not None and min(self.std) <= 0:
            raise ValueError(f"std must be above zero, not {min(self.std)}")

    def apply(self, image: Any, placeholder: Tensor) -> Tensor:
        """Return `image` (a sample's name, a path, a Pillow image or uint8 pixels) as an input."""
        if not is_image(placeholder.shape):
            raise ValueError(
                f"an input of shape {placeholder.shape} is not one grey or RGB image (NHWC or NCHW)"
            )
        axes = get_channels_last_axes(placeholder.shape)
        _, height, width, channels = shape = [placeholder.shape[axis] for axis in axes]
        file_axes = np.argsort(axes)
        if height * width > MAX_PIXELS:
            raise ValueError(f"an input of shape {placeholder.shape} is over {MAX_PIXELS:,} pixels")
        resized = self._resize_image(_as_image(image), width, height)
        pixels = np.asarray(resized.convert("L") if channels == 1 else resized).reshape(shape)
        if self.mean is None and self.std is None:
            if placeholder.dtype not in (*ASYMMETRIC_8, U8):
                raise ValueError(
                    f"the input is {placeholder.dtype}, so it needs the model's mean and std: "
                    "127.5 and 127.5 give -1 to 1, and 0 and 255 give 0 to 1"
                )
            return Tensor(
                pixels.transpose(file_axes).astype(np.int16) + placeholder.dtype.low,
                placeholder.type,
            )
        mean, std = self.mean or (0,), self.std or (1,)
        if {len(mean), len(std)} - {1, channels}:
            raise ValueError(f"mean and std need 1 or {channels} numbers, one for each channel")
        real = (pixels - np.array(mean, "f4")) / np.array(std, "f4")
        return encode(real.transpose(file_axes), placeholder.type)

    def _resize_image(self, image: Image.Image, width: int, height: int) -> Image.Image:
        method, margin = Image.Resampling[self.filter.upper()], (1 - self.crop) / 2
        if self.resize == "crop":
            return ImageOps.fit(image, (width, height), method, bleed=margin)
        left, top = image.width * margin, image.height * margin
        return image.resize(
            (width, height), method, (left, top, image.width - left, image.height - top)
        )

    def __repr__(self) -> str:
        region = "the photo" if self.crop == 1 else f"the central {self.crop:.1%} of the photo"
        resizing = "cropped to shape and resized" if self.resize == "crop" else "stretched to shape"
        values = "pixels as codes (minus 128 if signed)"
        if self.mean is not None or self.std is not None:
            mean, std = _format_values(self.mean or (0,)), _format_values(self.std or (1,))
            values = f"real = (pixel − {mean}) ÷ {std}"
        return f"{region}, {resizing} ({self.filter}); {values}"


def is_image(shape: Shape) -> bool:
    """Return whether `shape` is that of one grey or RGB image, as NHWC or NCHW."""
    return len(shape) == 4 and shape[0] == 1 and (shape[3] in (1, 3) or shape[1] in (1, 3))


def get_channels_last_axes(shape: Shape) -> tuple[int, ...]:
    """Return the axes that transpose an image of `shape` to NHWC."""
    return (0, 1, 2, 3) if shape[3] in (1, 3) else (0, 2, 3, 1)


def _parse_channel_values(name: str, value: Any) -> tuple[float, ...] | None:
    if value is None:
        return None
    numbers = value if isinstance(value, list | tuple) or np.ndim(value) else [value]
    if len(numbers) not in (1, 3):
        raise ValueError(f"{name} must be 1 or 3 numbers, not {len(numbers)}")
    return tuple(parsing.parse_float32(name, number) for number in numbers)


def _format_values(numbers: tuple[float, ...]) -> str:
    text = ", ".join(f"{number:g}" for number in numbers)
    return text if len(numbers) == 1 else f"[{text}]"


def _as_image(image: Any) -> Image.Image:
    if isinstance(image, str | os.PathLike):
        return Image.fromarray(photo(image))
    if isinstance(image, Image.Image):
        return as_rgb(ImageOps.exif_transpose(image))
    pixels = np.asarray(image)
    if (
        pixels.dtype != np.uint8
        or not pixels.size
        or pixels.ndim < 2
        or pixels.shape[2:] not in ((), (3,), (4,))
    ):
        raise ValueError(
            f"pixels must be uint8, of shape (height, width) or (height, width, 3 or 4), "
            f"not {pixels.dtype} of shape {pixels.shape}"
        )
    return as_rgb(Image.fromarray(pixels))

"""Sample photos that need no network. CREDITS.md names their authors and terms."""

import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from acl_explore.core import parsing
from acl_explore.core.io.images import read_image
from acl_explore.core.types.shapes import check_size

_PHOTO_DIRECTORY = Path(__file__).parent
PHOTOS = ("cat", "coffee", "astronaut", "rocket", "camera")


def photo(
    name_or_path: str | os.PathLike[str] = "cat",
    size: int | tuple[int, int] | None = None,
    *,
    grey: bool = False,
) -> NDArray[np.uint8]:
    """Load a sample photo or an image file.

    Parameters
    ----------
    name_or_path : str or path
        A sample's name has priority over a file of the same name; write "./cat" for the file.
    size : int or (int, int), optional
        One side, or (height, width). The image is centre-cropped to that aspect ratio and resized.
    grey : bool

    Returns
    -------
    ndarray
        uint8 pixels of shape (height, width, 3), or (height, width) if `grey`.
    """
    path = (
        _PHOTO_DIRECTORY / f"{name_or_path}.jpg" if name_or_path in PHOTOS else Path(name_or_path)
    )
    if not path.exists():
        raise FileNotFoundError(
            f"{path} is neither a file nor a sample photo ({', '.join(PHOTOS)})"
        )
    image = read_image(path)
    if size is not None:
        sides = np.broadcast_to(size, 2).tolist()
        height, width = (parsing.parse_integer("size", side, 1) for side in sides)
        check_size("the photo", (height, width, 3), 1)
        image = ImageOps.fit(image, (width, height), Image.Resampling.BICUBIC)
    return np.array(image.convert("L") if grey else image)

"""The network explorer's inputs: sample photos, noise, uploads and the caller's own."""

import io
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image

from acl_explore.core.graph import TensorSpec
from acl_explore.core.io.files import read_npy, read_npz
from acl_explore.core.io.images import read_image
from acl_explore.core.photos import PHOTOS
from acl_explore.core.samples import sample
from acl_explore.core.text_formatting import format_count
from acl_explore.core.types.tensor import Tensor
from acl_explore.networks.inputs import parse_inputs
from acl_explore.networks.network import Network
from acl_explore.networks.preprocessing import is_image

NOISE, USER_INPUT = "noise", "your input"
ARRAY_SUFFIXES = ".npy", ".npz"


class InputSource:
    """Named inputs for `network`. `preprocessing` overrides fields of its Preprocessing."""

    def __init__(self, network: Network, preprocessing: Mapping[str, Any]) -> None:
        replace(network.preprocessing, **preprocessing)  # raises now for an invalid value
        self.network, self.preprocessing = network, preprocessing
        self.takes_images = len(network.graph.inputs) == len(network.inputs) == 1 and is_image(
            network.input.shape
        )
        self._inputs: dict[str, dict[int, Tensor]] = {}

    @property
    def names(self) -> list[str]:
        return [*dict.fromkeys([*PHOTOS * self.takes_images, NOISE, *self._inputs])]

    def get_inputs(self, name: str) -> dict[int, Tensor]:
        if name not in self._inputs:
            graph = self.network.graph
            noise = (_generate_noise(graph.tensors[index], index) for index in graph.inputs)
            self._store_inputs(name, [*noise] if name == NOISE else self._preprocess_image(name))
        return self._inputs[name]

    def add_value(self, x: Any) -> str:
        """Add what `Network.run` or `Network.preprocess` takes, or a file. Return its name."""
        if isinstance(x, str) and x in self.names:
            return x
        if isinstance(x, str | os.PathLike):
            if Path(x).suffix.lower() in ARRAY_SUFFIXES:
                return self.add_file(Path(x).name, Path(x).read_bytes())
            return self._store_inputs(Path(x).name, self._preprocess_image(x))
        return self._store_inputs(USER_INPUT, self._convert_value(x))

    def add_file(self, name: str, content: bytes) -> str:
        """Add an image, an .npy, or an .npz with an array for each input's name."""
        input_count = len(self.network.graph.inputs)
        try:
            if content.startswith(b"PK"):
                arrays = read_npz(content)
                is_single = len(arrays) == input_count == 1
                x = self._convert_value(*arrays.values()) if is_single else arrays
            elif input_count != 1:
                raise ValueError(
                    f"the network has {format_count(input_count, 'input')}: give an .npz with "
                    f"the arrays {', '.join(self.network.input_names)}"
                )
            elif Path(name).suffix.lower() == ".npy":
                x = self._convert_value(read_npy(io.BytesIO(content), len(content)))
            else:
                x = self._preprocess_image(read_image(io.BytesIO(content)))
            return self._store_inputs(name if "." in name else f"file {name}", x)
        except ValueError as error:
            raise ValueError(f"cannot use {name}: {error}") from error

    def _convert_value(self, x: Any) -> Any:
        is_pixels = self.takes_images and isinstance(x, np.ndarray) and x.dtype == np.uint8
        if isinstance(x, PIL.Image.Image) or (is_pixels and x.ndim in (2, 3)):
            return self._preprocess_image(x)
        return x

    def _preprocess_image(self, image: Any) -> Tensor:
        return self.network.preprocess(image, **self.preprocessing)

    def _store_inputs(self, name: str, x: Any) -> str:
        self._inputs[name] = parse_inputs(self.network.graph, x)
        return name


def _generate_noise(spec: TensorSpec, seed: int) -> Tensor:
    if spec.type is None or spec.shape is None:
        raise ValueError(f"input {spec.name!r} has no declared type and shape: give x")
    dtype = spec.type.dtype
    if dtype.is_float:
        return sample("normal", spec.shape, spec.type, seed)
    is_index = dtype.bits > 16  # such as token ids and masks, for which 0 and 1 are valid
    low, high = (0, 1) if is_index else (dtype.low, dtype.high)
    return Tensor(np.random.default_rng(seed).integers(low, high + 1, spec.shape), spec.type)

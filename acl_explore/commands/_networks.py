"""The arguments that the network commands share: the model, preprocessing and supplied tensors."""

import argparse
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # NumPy and Numba are imported only when a command runs
    from acl_explore.networks.network import Network

BUILT_IN_MODELS = {"mobilenet": True, "mobilenet-per-tensor": False}  # the value of per_channel


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    description = f"a .tflite or .onnx file, or the built-in {' or '.join(BUILT_IN_MODELS)}"
    parser.add_argument("model", metavar="MODEL", help=description)
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_network_options(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    group = parser.add_argument_group(
        "preprocessing",
        "real = (pixel - mean) / std, for pixels from 0 to 255. "
        "The built-in model, and a file saved from Python, have their own defaults.",
    )
    group.add_argument("--mean", type=parse_numbers, help="one number, or R,G,B")
    group.add_argument("--std", type=parse_numbers, help="one number, or R,G,B")
    group.add_argument("--resize", help="crop (the default) keeps the aspect ratio; or stretch")
    group.add_argument("--crop", type=float, help="the central fraction to use; default: 1")
    group.add_argument("--filter", help="bilinear (the default), bicubic, nearest or lanczos")


def add_supply_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--supply",
        metavar="TENSOR=FILE",
        action="append",
        default=[],
        help="an .npy file for a tensor (index or name), such as an opaque layer's output",
    )


def parse_numbers(text: str) -> list[float]:
    return [float(number) for number in text.replace(",", " ").split()]


def load_model(name: str) -> Network:
    """Return the built-in model with this name, or the model at this path."""
    from acl_explore.networks.mobilenet import mobilenet
    from acl_explore.networks.network import Network

    if name in BUILT_IN_MODELS:
        return mobilenet(per_channel=BUILT_IN_MODELS[name])
    return Network.load(name)


def load_network(args: argparse.Namespace) -> Network:
    """Return `args.model` with the preprocessing options applied."""
    network = load_model(args.model)
    options = {field.name: getattr(args, field.name) for field in fields(network.preprocessing)}
    changes = {name: value for name, value in options.items() if value is not None}
    return replace(network, preprocessing=replace(network.preprocessing, **changes))


def read_array(path: str) -> Any:
    """Return the array in an .npy file."""
    from acl_explore.core.io.files import read_npy

    with open(path, "rb") as file:
        return read_npy(file, Path(path).stat().st_size)


def read_supplied(args: argparse.Namespace) -> dict[int | str, Any]:
    """Return the arrays of the --supply options, by tensor index or name."""
    supplied: dict[int | str, Any] = {}
    for option in args.supply:
        key, separator, path = option.partition("=")
        if not separator:
            raise ValueError(f"--supply must be TENSOR=FILE, as in 12=output.npy; got {option!r}")
        supplied[int(key) if key.isdecimal() else key] = read_array(path)
    return supplied

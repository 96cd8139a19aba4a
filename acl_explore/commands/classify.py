"""Classify photos with a model, as a runtime would.

Equal scores are listed by ascending class index. Without --mean and --std, an 8-bit model is given
the pixels as its codes. A photo that cannot be read is reported, and the others are classified.
"""

import argparse
import sys
from dataclasses import asdict

from acl_explore.commands._networks import add_network_options, load_network
from acl_explore.commands._options import print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_network_options(parser)
    parser.add_argument("images", metavar="IMAGE", nargs="+", help="a file, or a sample's name")
    parser.add_argument("--labels", metavar="FILE", help="one label a line, or JSON")
    parser.add_argument("--runtime", "-r", default="acl-neon", help="default: %(default)s")
    parser.add_argument("--top", metavar="N", type=int, default=5, help="default: %(default)s")


def run(args: argparse.Namespace) -> int:
    from tqdm import tqdm

    from acl_explore.core.photos import photo
    from acl_explore.core.runtime import find_runtime
    from acl_explore.core.text_formatting import Lines, escape_control_characters
    from acl_explore.networks.labels import read_labels

    network = load_network(args)
    labels = read_labels(args.labels) if args.labels else network.labels
    results, notes = [], {}
    for image in tqdm(args.images, unit="photo", leave=False, delay=0.5, disable=None):
        try:
            pixels = photo(image)
        except (ValueError, OSError) as error:
            tqdm.write(f"acl-explore: {escape_control_characters(error)}", sys.stderr)
            results.append({"image": image, "error": str(error)})
            continue
        network_run = network.run(network.preprocess(pixels), args.runtime)
        predictions = network_run.top(args.top, labels)
        notes.update(dict.fromkeys(network_run.notes()))
        results.append({"image": image, "predictions": [p._asdict() for p in predictions]})
        if not args.json:
            tqdm.write(f"{escape_control_characters(image)}\n{predictions}\n")
    if args.json:
        settings = {
            "model": network.name,
            "runtime": find_runtime(args.runtime).name,
            "notes": list(notes),
        }
        print_json(settings | {"preprocessing": asdict(network.preprocessing), "results": results})
    else:
        print(Lines([f"Preprocessing: {network.preprocessing}.", *notes]), file=sys.stderr)
    return 2 if any("error" in result for result in results) else 0

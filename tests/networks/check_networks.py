"""Compare every layer of whole networks with the real ACL and LiteRT, on a random input.

python -m tests.networks.check_networks model.tflite mobilenet small --targets xnnpack-arm64
"""

import argparse
import sys
from functools import partial
from pathlib import Path

import acl_explore as ax
from tests.support.fuzzing import Outcome
from tests.support.oracle import litert, remote
from tests.support.oracle.networks import ACL_TARGETS, compare_acl_layers, compare_litert_layers
from tests.support.synthetic_models import generate_inputs

BUILT_IN_NETWORKS = {
    "mobilenet": ax.mobilenet,
    "mobilenet-per-tensor": partial(ax.mobilenet, per_channel=False),
    "small": ax.small_network,
    "small-per-tensor": partial(ax.small_network, per_channel=False),
}


def check_model(oracle, content, target):
    """Return a summary, and whether the model disagrees with the library."""
    network = ax.Network.load(content)
    inputs = generate_inputs(network)
    try:
        if target in ACL_TARGETS:
            layers = compare_acl_layers(network, inputs, target)
        else:
            layers = compare_litert_layers(oracle, content, inputs, target)
    except (remote.Raised, remote.Crashed) as error:
        reasons = network.validate(target)
        return f"the library rejects it ({str(error)[:80]}); {reasons.title()}", False
    summary = ", ".join(f"{len(indices)} {outcome}" for outcome, indices in layers.items())
    mismatches = layers[Outcome.MISMATCH]
    return summary + f" at layers {mismatches}" * bool(mismatches), bool(mismatches)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "models", nargs="+", help=f".tflite files, or {', '.join(BUILT_IN_NETWORKS)}"
    )
    parser.add_argument("--targets", nargs="+", help=f"LiteRT's (the default), or {ACL_TARGETS}")
    options, has_failed = parser.parse_args(), False
    with litert.Oracle() as oracle:
        for name in options.models:
            create_network = BUILT_IN_NETWORKS.get(name)
            content = create_network().to_tflite() if create_network else Path(name).read_bytes()
            for target in options.targets or filter(litert.is_available, litert.TARGETS):
                summary, is_mismatch = check_model(oracle, content, target)
                print(f"{Path(name).stem} on {target}: {summary}", flush=True)
                has_failed |= is_mismatch
    return has_failed


if __name__ == "__main__":
    sys.exit(main())

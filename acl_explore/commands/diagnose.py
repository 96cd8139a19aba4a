"""Name the cause of a wrong output, of one case or of a network's layers.

The exit code is 0 if every element was compared and matches, and 1 otherwise.
"""

import argparse
import sys
from pathlib import Path
from typing import Any

import acl_explore as ax
from acl_explore.commands._options import add_case_options, print_json

_MODEL_SUFFIXES = ".tflite", ".onnx"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_case_options(parser, "a case file (.npz), or a model (.tflite or .onnx)")
    add = parser.add_argument
    add(
        "observed",
        nargs="?",
        metavar="OBSERVED",
        help="a dump, - for standard input, or the name of an output recorded in the case; "
        "for a model, a directory of layer dumps",
    )
    add("--dtype", help="the type of raw bytes or hex; default: the output's")
    add("--key", help="the array, column or line label to read, if the dump has several")
    add("--planar", action="store_true", help="an ACL log has NCHW coordinates")
    add("--allow", action="append", default=[], metavar="CAUSE", help="exit 0 if this explains it")
    add("--allow-partial", action="store_true", help="let a dump that omits elements pass")
    add("--smallest", metavar="DIRECTORY", help="write the smallest case that has the bug there")
    add(
        "--picture", type=Path, metavar="FILE", help="save a chart of the differences: .png or .svg"
    )
    add("--input", metavar="FILE", help="a network's input, unless it is among the dumps")


def run(args: argparse.Namespace) -> int:
    if args.case.lower().endswith(_MODEL_SUFFIXES):
        report = _diagnose_network(args)
        diagnosis = None if report.first is None else report.layers[report.first].diagnosis
    else:
        report = diagnosis = _diagnose_case(args)
    is_passed = report.passes(args.allow)
    paths = _write_files(args, diagnosis) if diagnosis else []
    if args.json:
        print_json(report.to_json() | {"written": paths})
    else:
        traces = [diagnosis.trace()] if diagnosis and diagnosis.differences else []
        print(report, *traces, *[f"Wrote {', '.join(paths)}"] * bool(paths), sep="\n\n")
    return int(not is_passed)


def _reject_options(args: argparse.Namespace, subject: str, *names: str) -> None:
    for name in names:
        if getattr(args, name):
            raise ValueError(f"--{name} does not apply to {subject}")


def _diagnose_case(args: argparse.Namespace) -> Any:
    from acl_explore.diagnosis.dumps.reader import parse_dump

    _reject_options(args, "a case", "input")
    case, observed = ax.Case.load(args.case), args.observed
    if observed is not None and observed not in case.observed:
        source = sys.stdin.buffer.read() if observed == "-" else Path(observed)
        options = {"key": args.key, "planar": args.planar}
        observed = parse_dump(source, args.dtype or case.output, case.shape, **options)
    return ax.diagnose(case, observed, args.runtime, allow_partial=args.allow_partial)


def _diagnose_network(args: argparse.Namespace) -> Any:
    from acl_explore.core.runtime import DEFAULT_RUNTIME
    from acl_explore.diagnosis.network import diagnose_network, read_network_tensor

    _reject_options(args, "a model", "dtype", "key", "planar")
    if args.observed is None:
        raise ValueError("a model needs a directory of layer dumps as OBSERVED")
    network, runtime = ax.Network.load(args.case), args.runtime or DEFAULT_RUNTIME
    x = (
        read_network_tensor(network, network.graph.inputs[0], Path(args.input))
        if args.input
        else None
    )
    return diagnose_network(network, x, args.observed, runtime, allow_partial=args.allow_partial)


def _write_files(args: argparse.Namespace, diagnosis: Any) -> list[str]:
    from acl_explore.core.io.files import atomic_write

    paths = []
    if args.picture:
        file_format = args.picture.suffix[1:].lower() or "png"
        with atomic_write(args.picture, "image", _is_image) as file:
            diagnosis.chart().figure().savefig(file, format=file_format)
        paths.append(args.picture)
    if args.smallest and diagnosis.smallest:
        paths += diagnosis.smallest.save(args.smallest)
    elif args.smallest:
        print(f"acl-explore: no smallest case: {diagnosis.no_smallest_reason}", file=sys.stderr)
    return list(map(str, paths))


def _is_image(path: Path) -> bool:
    with path.open("rb") as file:
        header = file.read(1024)
    return header.startswith((b"\x89PNG", b"\xff\xd8", b"%PDF")) or b"<svg" in header

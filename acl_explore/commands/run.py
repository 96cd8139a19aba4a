"""Run a case, and report its output, saturation and error."""

import argparse
from pathlib import Path

import acl_explore as ax
from acl_explore.commands._options import add_case_options, print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_case_options(parser)
    parser.add_argument(
        "--output", "-o", type=Path, help="save the output: .npy, or .bin for raw bytes"
    )


def run(args: argparse.Namespace) -> int:
    import numpy as np

    from acl_explore.core.io.files import atomic_write

    suffix = args.output and args.output.suffix.lower()
    if args.output and suffix not in (".npy", ".bin"):
        raise ValueError(f"--output must end in .npy or .bin; got {args.output.name!r}")
    analysis = ax.Case.load(args.case).analyse(args.runtime)
    result = analysis.result
    if args.output:
        with atomic_write(args.output) as file:
            if suffix == ".npy":
                np.save(file, result.codes)
            else:  # ml_dtypes does not sign-extend a narrow integer to its byte; `codes` does
                file.write((result.data if result.dtype.is_float else result.codes).tobytes())
    if not args.json:
        print(result, analysis, sep="\n\n")
        return 0
    errors = {
        part: getattr(analysis, part)._asdict()
        for part in ("total", "input", "rounding", "clipping")
    }
    print_json(
        {
            "runtime": result.runtime,
            "kernel": result.recipe.kernel,
            "exact": result.exact,
            "faults": result.faults,
            "type": result.type.to_json(),
            "shape": result.shape,
            "saturated": analysis.saturated,
            "wrapped": analysis.wrapped,
            "error": errors,
            **({} if args.output else {"data": result.codes}),
        }
    )
    return 0

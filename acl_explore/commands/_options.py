"""The arguments that the case commands share, and JSON output."""

import argparse
import json
import math
from typing import Any


def add_case_options(
    parser: argparse.ArgumentParser, help: str = "a case file (.npz)", has_json: bool = True
) -> None:
    parser.add_argument("case", metavar="CASE", help=help)
    parser.add_argument(
        "--runtime", "-r", help="NAME[@VERSION][:CPU]; default: the case's, or acl-neon"
    )
    if has_json:
        parser.add_argument("--json", action="store_true", help="print JSON")


def print_json(report: Any) -> None:
    """Print strict JSON: NumPy values become Python values, and NaN and infinity strings."""
    print(json.dumps(_convert_to_json(report), allow_nan=False))


def _convert_to_json(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _convert_to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_convert_to_json(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value

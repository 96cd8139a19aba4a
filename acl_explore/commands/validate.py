"""List a runtime's validation rules for a case, or the layers of a model that it rejects.

Exits with 0 if the runtime accepts it, 1 if it rejects it, and 3 if the result is not modelled.
"""

import argparse
import zipfile

import acl_explore as ax
from acl_explore.commands._networks import load_model
from acl_explore.commands._options import add_case_options, print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_case_options(parser, "a case file (.npz) or a model (.tflite, .onnx)")


def run(args: argparse.Namespace) -> int:
    from acl_explore.core.runtime import DEFAULT_RUNTIME
    from acl_explore.core.text_formatting import Lines

    if args.case.lower().endswith(".npz") or zipfile.is_zipfile(args.case):
        checklist = ax.Case.load(args.case).checks(args.runtime)
        reasons, checks = checklist.reasons, list(checklist)
        lines = [f"  ok      {c.rule}" if c.passed else f"  FAILED  {c.reason}" for c in checks]
    else:
        reasons, checks = load_model(args.case).validate(args.runtime or DEFAULT_RUNTIME), []
        lines = list(reasons.notes())
    if args.json:
        print_json(
            {
                "runtime": reasons.runtime,
                "accepted": not reasons,
                "reasons": reasons,
                "not_modelled": reasons.not_modelled,
                "checks": [{**check._asdict(), "passed": bool(check.passed)} for check in checks],
            }
        )
    else:
        print(Lines([reasons.title(), *lines]))
    return 1 if reasons else 3 if reasons.not_modelled else 0

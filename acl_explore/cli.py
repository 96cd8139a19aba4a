"""The `acl-explore` command.

Each module of `commands/` is a command: its docstring is the help, `add_arguments(parser)`
declares its options and `run(args)` returns the exit code. A module named with a _ is a helper.
"""

import argparse
import atexit
import gc
import importlib
import io
import pkgutil
import sys
from collections.abc import Sequence

from acl_explore import commands
from acl_explore.core.errors import NotModelled

BAD_INPUT, NOT_MODELLED, INTERRUPTED = 2, 3, 130
_GC_THRESHOLD = 500_000  # net allocations of container objects


class _PrintVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version  # slow to import, so not for every command

        print(parser.prog, version("acl-explore"))
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="acl-explore",
        description="Explore and debug quantised inference, to the bit.",
        suggest_on_error=True,
    )
    parser.add_argument("--version", action=_PrintVersion, nargs=0, help="print the version")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for _, name, _ in pkgutil.iter_modules(commands.__path__):
        if not name.startswith("_"):
            module = importlib.import_module(f"{commands.__name__}.{name}")
            description = module.__doc__ or ""
            command = subparsers.add_parser(
                name.replace("_", "-"), help=description.partition("\n")[0], description=description
            )
            module.add_arguments(command)
            command.set_defaults(command=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        # Garbage collection during the imports and at exit takes a quarter of a short command.
        gc.set_threshold(_GC_THRESHOLD)
        atexit.register(gc.freeze)
    parser, arguments = build_parser(), list(sys.argv[1:] if argv is None else argv)
    # What follows `lab ... --` is JupyterLab's; argparse would take it for positional arguments.
    end = (
        arguments.index("--") if arguments[:1] == ["lab"] and "--" in arguments else len(arguments)
    )
    args = parser.parse_args(arguments[:end])
    args.jupyter_options = arguments[end + 1 :]
    for stream in (sys.stdout, sys.stderr):  # a pipe on Windows cannot encode every character
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        return args.command(args)
    except (ValueError, OSError, NotModelled) as error:
        from acl_explore.core.text_formatting import Lines

        print("acl-explore:", Lines(str(error).split("\n")), file=sys.stderr)
        return NOT_MODELLED if isinstance(error, NotModelled) else BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED

"""Copy the notebooks to a working directory and open them in JupyterLab.

An existing notebook is never overwritten. Options after -- are passed to JupyterLab.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from urllib.parse import quote

PACKAGE_DIRECTORY = Path(__file__).resolve().parent.parent
DEFAULT_DIRECTORY = Path("acl-explore-notebooks")
_CONNECTION_CLASS = "acl_explore.commands._websocket.NoDelayConnection"
NO_DELAY_OPTION = f"--ServerApp.kernel_websocket_connection_class={_CONNECTION_CLASS}"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "directory",
        nargs="?",
        type=Path,
        help=f"default: the current directory if it has lessons, else {DEFAULT_DIRECTORY}",
    )
    parser.add_argument(
        "--from",
        dest="source_directory",
        metavar="DIRECTORY",
        type=Path,
        help="copy a lecturer's files instead of the built-in course",
    )
    parser.add_argument("--restore", action="store_true", help="copy missing lessons again")
    parser.add_argument("--copy-only", action="store_true", help="do not start JupyterLab")


def run(args: argparse.Namespace) -> int:
    files = list_course_files(args.source_directory)
    directory = args.directory or (Path() if find_lessons(Path(), files) else DEFAULT_DIRECTORY)
    is_built_in = args.source_directory is None
    if is_built_in and not args.restore and find_lessons(directory, files):
        print(f"{directory} already has lessons; --restore copies the missing ones")
    else:
        copy_files(files, directory, include_solutions=is_built_in)
    first_notebook = find_lessons(directory, files)[0]
    if args.copy_only:
        return 0
    command = [sys.executable, "-m", "jupyterlab", NO_DELAY_OPTION]
    command += [f"--ServerApp.root_dir={directory.resolve()}"]
    command += [f"--LabApp.default_url=/lab/tree/{quote(first_notebook.as_posix())}"]
    # The update check and the extension store are the only network users.
    command += ["--LabApp.news_url=None", "--LabApp.extension_manager=readonly"]
    command += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        command.append("--allow-root")  # as in a container
    command += args.jupyter_options
    if os.name == "posix":  # Ctrl-C and kill then reach JupyterLab itself
        sys.stdout.flush()
        os.execv(sys.executable, command)
    return subprocess.call(command)


def list_course_files(source_directory: Path | None) -> dict[Path, Path]:
    """Map the relative path of each file that is not hidden to its full path."""
    # The notebooks are inside the package in a wheel, and beside it in a clone.
    directory = source_directory or next(
        path
        for path in (PACKAGE_DIRECTORY / "notebooks", PACKAGE_DIRECTORY.parent / "notebooks")
        if path.is_dir()
    )
    names = (path.relative_to(directory) for path in directory.rglob("*") if path.is_file())
    files = {
        name: directory / name
        for name in sorted(names)
        if not any(part.startswith(".") for part in name.parts)
    }
    if not find_lessons(directory, files):
        raise ValueError(f"{directory} is not a directory with .ipynb files")
    return files


def find_lessons(directory: Path, files: dict[Path, Path]) -> list[Path]:
    """Return the relative paths of the notebooks of `files` that exist in `directory`."""
    return [name for name in files if name.suffix == ".ipynb" and os.path.lexists(directory / name)]


def copy_files(files: dict[Path, Path], output_directory: Path, include_solutions: bool) -> None:
    """Copy the files that `output_directory` lacks, each notebook as its practice version."""
    # Deferred: --help must not import NumPy.
    from acl_explore.core.io.files import atomic_write
    from acl_explore.exercises.practice_version import create_practice_version

    missing_names = [name for name in files if not os.path.lexists(output_directory / name)]
    for name in missing_names:
        content = files[name].read_bytes()
        if name.suffix == ".ipynb":
            content = create_practice_version(content, include_solutions)
        (output_directory / name).parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(output_directory / name) as file:
            file.write(content)
    copied_count, kept_count = len(missing_names), len(files) - len(missing_names)
    print(f"{output_directory}: copied {copied_count} files, and kept {kept_count} existing files")

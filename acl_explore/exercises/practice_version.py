"""Converts an nbgrader source notebook to a version for self-study."""

import re

import nbformat

# As in nbgrader, a delimiter is any line that contains its words.
_SOLUTION = re.compile(r"^([ \t]*).*BEGIN SOLUTION.*\n((?s:.*?))(?:^.*END SOLUTION.*|\Z)", re.M)
_HIDDEN_REGION = re.compile(
    r"^.*BEGIN (HIDDEN TESTS|MARK SCHEME)(?s:.*?)(?:END \1.*\n?|\Z)", re.MULTILINE
)
_COLLAPSED_SOLUTION = "<details><summary>Solution</summary>\n\n```python\n{}\n```\n\n</details>"


def create_practice_version(source: bytes, include_solutions: bool) -> bytes:
    """Replace each solution with `...`, and remove the hidden tests and their outputs.

    Parameters
    ----------
    source : bytes
        The notebook file. It is returned unchanged if it has nothing to remove.
    include_solutions : bool
        Whether to put each solution in a collapsed Markdown cell, after the exercise's check.
    """
    notebook = nbformat.reads(source.decode(), as_version=4)
    if not any(_has_solution(c) or _HIDDEN_REGION.search(c.source) for c in notebook.cells):
        return source
    cells, solutions = [], []
    for cell in notebook.cells:
        cells.append(cell)
        if has_solution := _has_solution(cell):
            solutions.append(_SOLUTION.sub(lambda match: match[2].rstrip(), cell.source))
            cell.source = _remove_solution(cell)
        cell.source = _HIDDEN_REGION.sub("", cell.source)
        is_check = cell.metadata.pop("nbgrader", {}).get("grade")
        if cell.cell_type == "code" and (has_solution or is_check):
            cell.outputs = []
        if is_check and solutions and include_solutions:
            cells.append(
                nbformat.v4.new_markdown_cell(_COLLAPSED_SOLUTION.format("\n\n".join(solutions)))
            )
            solutions.clear()
    notebook.cells = cells
    return str(nbformat.writes(notebook)).encode()


def _has_solution(cell: nbformat.NotebookNode) -> bool:
    """Return False for a released cell: nbgrader removed its solution, and added a checksum."""
    metadata = cell.metadata.get("nbgrader", {})
    is_source = metadata.get("solution") and "checksum" not in metadata
    return bool(is_source or _SOLUTION.search(cell.source))


def _remove_solution(cell: nbformat.NotebookNode) -> str:
    """Return the cell's source with a stub. Without delimiters, the whole cell is the solution."""
    source, count = _SOLUTION.subn(
        lambda match: f"{match[1]}return ..." if match[1] else "...", cell.source
    )
    return source if count else "..."

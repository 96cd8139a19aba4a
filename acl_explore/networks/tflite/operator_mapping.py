"""The registry that maps .tflite operators to this package's operators, in both directions.

Every module in `operators/` is imported on first use, so a new operator is one new file there:

    @register_import("NEG", input_counts=(1,))
    def import_neg(operator: OperatorImport) -> Node:
        return operator.create_node("negate", {"x": 0})

    @register_export("negate")
    def export_negate(layer: LayerExport) -> None:
        layer.emit("NEG", [layer.add_operand("x")])
"""

from collections import defaultdict
from collections.abc import Callable, Container
from typing import NamedTuple

from acl_explore.core.case import Case
from acl_explore.core.graph_nodes import Node
from acl_explore.core.plugins import import_all
from acl_explore.networks.tflite.layer_export import LayerExport
from acl_explore.networks.tflite.operator_import import OperatorImport

type ImportFunction = Callable[[OperatorImport], Node]
type ExportFunction = Callable[[LayerExport], None]

_PACKAGE = "acl_explore.networks.tflite.operators"


class ImportMapping(NamedTuple):
    function: ImportFunction
    table: str | None
    input_counts: Container[int]
    output_counts: Container[int]


_IMPORTS: dict[str, ImportMapping] = {}
_EXPORTS: dict[str, list[tuple[Callable[[Case], bool], ExportFunction]]] = defaultdict(list)


def register_import(
    *names: str,
    table: str | None = None,
    input_counts: Container[int] = (1,),
    output_counts: Container[int] = (1,),
) -> Callable[[ImportFunction], ImportFunction]:
    """Register a function that converts a file's operator to a node.

    If the function raises NotModelled or ValueError, the operator becomes an opaque node with
    that message as its reason.

    Parameters
    ----------
    names
        The schema's names of the builtin operators, such as "CONV_2D".
    table
        The options table that LiteRT reads for them. It ignores a table of any other type.
    input_counts, output_counts
        The operand counts that LiteRT accepts.

    Returns
    -------
    Callable
        A decorator that returns the function unchanged.
    """

    def register(function: ImportFunction) -> ImportFunction:
        mapping = ImportMapping(function, table, input_counts, output_counts)
        _IMPORTS.update(dict.fromkeys(names, mapping))
        return function

    return register


def register_export(
    *ops: str, when: Callable[[Case], bool] = lambda case: True
) -> Callable[[ExportFunction], ExportFunction]:
    """Register a function that emits a layer as a file's operators, or raises ValueError.

    Parameters
    ----------
    ops
        The names of this package's operators.
    when
        Selects the cases that the function handles, if several share one operator.

    Returns
    -------
    Callable
        A decorator that returns the function unchanged.
    """

    def register(function: ExportFunction) -> ExportFunction:
        for op in ops:
            _EXPORTS[op].append((when, function))
        return function

    return register


def get_import_mappings() -> dict[str, ImportMapping]:
    """Return the mapping of each supported builtin operator, by its name in the schema."""
    import_all(_PACKAGE)
    return _IMPORTS


def find_export_function(case: Case) -> ExportFunction:
    """Return the function that exports `case`. Raises ValueError if there is none."""
    import_all(_PACKAGE)
    for is_applicable, function in _EXPORTS[case.op]:
        if is_applicable(case):
            return function
    raise ValueError(f"the format has no operator for {case.title()}")

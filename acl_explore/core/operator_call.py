"""One operator call as immutable data. `Case` adds the methods that run it."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from acl_explore.core import parsing
from acl_explore.core.errors import ShapeError
from acl_explore.core.operator_schema import Operator, find_operator
from acl_explore.core.types.dtypes import DType, TensorType, TypeLike, as_type
from acl_explore.core.types.shapes import Shape, check_size
from acl_explore.core.types.tensor import Tensor, as_numbers, as_tensor, make_read_only


class OperatorCall:
    """An operator with its inputs, output type and attributes. It may be invalid on any runtime.

    Parameters
    ----------
    op : str
        The operator's name.
    inputs : mapping of str to Tensor
        An optional input may be absent or None.
    output : TensorType
    attrs : mapping, optional
        An omitted attribute takes its default.
    shape : sequence of int, optional
        The declared output shape. Default: the one inferred from the inputs.
    observed : mapping of str to array, optional
        Outputs that were recorded elsewhere, by name.
    refused : mapping of str to str, optional
        Rejection messages that were recorded elsewhere, by runtime.
    runtime : str or Runtime, optional
        The default for every method and command that takes a runtime. It is kept by name.
    """

    op: str
    operator: Operator
    inputs: Mapping[str, Tensor]
    output: TensorType
    attrs: Mapping[str, Any]
    shape: Shape
    inferred_shape: Shape  # () if there is a shape_error
    shape_error: str
    missing: list[str]  # the required inputs that were omitted
    observed: Mapping[str, np.ndarray]
    refused: Mapping[str, str]
    runtime: str | None

    def __init__(
        self,
        op: str,
        inputs: Mapping[str, Tensor | ArrayLike | None],
        output: TypeLike,
        attrs: Mapping[str, Any] | None = None,
        *,
        shape: Sequence[int] | None = None,
        observed: Mapping[str, ArrayLike] | None = None,
        refused: Mapping[str, str] | None = None,
        runtime: object = None,
    ) -> None:
        operator = find_operator(op)
        parsing.reject_unknown_keys(op, "input", inputs, operator.inputs)
        tensors = {n: as_tensor(x) for n in operator.inputs if (x := inputs.get(n)) is not None}
        vars(self).update(
            op=operator.name,
            operator=operator,
            inputs=MappingProxyType(tensors),
            output=as_type(output),
            attrs=MappingProxyType(operator.parse_attrs(attrs or {})),
            missing=[n for n in operator.inputs if n not in tensors and n not in operator.optional],
            observed={str(n): make_read_only(as_numbers(x)) for n, x in (observed or {}).items()},
            refused=dict(refused or {}),
            runtime=None if runtime is None else str(runtime),
        )
        inferred, shape_error = self._infer_shape()
        declared = inferred if shape is None else _parse_declared_shape(shape, inferred)
        for output_shape in {declared, inferred}:
            check_size("the output", output_shape, np.dtype(self.output.dtype.storage).itemsize)
        vars(self).update(shape=declared, inferred_shape=inferred, shape_error=shape_error)

    def _infer_shape(self) -> tuple[Shape, str]:
        if self.missing:
            return (), f"{self.missing[0]} is missing"
        try:
            shape = tuple(map(int, self.operator.shape(self)))
            if self.output.features:
                self.output.check_shape(shape, "the output")
        except ShapeError as error:
            return (), str(error)
        return shape, ""

    @cached_property
    def arrays(self) -> dict[str, np.ndarray]:
        """The inputs' codes by name, each in its dtype's `compute_type`."""
        return {name: tensor.codes for name, tensor in self.inputs.items()}

    @property
    def types(self) -> dict[str, TensorType]:
        """Each input's type by name, and the output's as "the output"."""
        return {name: x.type for name, x in self.inputs.items()} | {"the output": self.output}

    @property
    def dtypes(self) -> tuple[DType, ...]:
        """The input dtypes, then the output's."""
        return *(tensor.dtype for tensor in self.inputs.values()), self.output.dtype

    @property
    def stated_attrs(self) -> dict[str, Any]:
        """`attrs` without the optional attributes that have their default value."""
        schema = self.operator.attrs
        return {
            name: value
            for name, value in self.attrs.items()
            if not (schema[name].is_optional and value == schema[name].default)
        }

    @cached_property
    def features(self) -> frozenset[str]:
        """The optional types and attributes in use, all of which a model must declare."""
        features = self.output.features
        if self.operator.get_features and not self.shape_error:
            features |= frozenset(self.operator.get_features(self))
        for tensor in self.inputs.values():
            features |= tensor.type.features
        for name, attribute in self.operator.attrs.items():
            if attribute.is_feature and self.attrs[name] != attribute.default:
                features |= {name}
        return features

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"a {type(self).__name__} is immutable: use replace({name}=...)")

    def __eq__(self, other: object) -> bool:
        fields = ("op", "inputs", "output", "attrs", "shape")
        return isinstance(other, OperatorCall) and all(
            getattr(self, name) == getattr(other, name) for name in fields
        )


def _parse_declared_shape(shape: Sequence[int], inferred: Shape) -> Shape:
    """Return `inferred` if `shape` differs from it only in leading ones, which ACL ignores."""
    declared = tuple(parsing.parse_integer("an output dimension", n, 1) for n in shape)
    ones = (1,) * abs(len(declared) - len(inferred))
    is_equivalent = declared == ones + inferred or inferred == ones + declared
    return inferred if inferred and is_equivalent else declared

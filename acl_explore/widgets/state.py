"""The explorer's immutable state. Each method returns a new state."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from acl_explore.core.case import Case
from acl_explore.core.operator_schema import Category, find_operator
from acl_explore.core.runtime import Runtime, find_default_runtime, find_runtime, what_if
from acl_explore.core.types.calibration import fit
from acl_explore.core.types.dtypes import F32, DType, TensorType
from acl_explore.core.types.tensor import Tensor
from acl_explore.operators.examples import build_example
from acl_explore.plots.view_model import Baseline, get_default_baseline
from acl_explore.widgets.bias import update_bias

OUTPUT_NAME = "out"
AS_GIVEN, OMITTED = "as given", "none"  # data sources, beside the samples and the user's arrays


@dataclass(frozen=True)
class ExplorerState:
    case: Case
    initial_case: Case  # as it was opened
    is_example: bool = False
    data_sources: Mapping[str, str] = field(default_factory=dict)  # by input; default AS_GIVEN
    user_arrays: Mapping[str, Tensor] = field(default_factory=dict)
    runtime: Runtime | None = None  # without the what-if policies; None is the case's default
    baseline: Baseline | None = None
    user_runtimes: tuple[Runtime, ...] = ()  # given by the caller, and possibly unregistered
    rounding: str | None = None  # the what-if policies
    overflow: str | None = None
    pending_calibration: str | None = None  # the output's method, once the shapes are valid
    previous_states: Mapping[str, ExplorerState] = field(default_factory=dict)  # by operator

    @property
    def base_runtime(self) -> Runtime:
        return self.runtime or find_default_runtime(self.case)

    @property
    def policies(self) -> dict[str, str | None]:
        return {"rounding": self.rounding, "overflow": self.overflow}

    @property
    def effective_runtime(self) -> Runtime:
        return what_if(self.base_runtime, **self.policies)

    def get_type(self, name: str) -> TensorType | None:
        if name == OUTPUT_NAME:
            return self.case.output
        return self.case.inputs[name].type if name in self.case.inputs else None

    def get_input(self, name: str) -> Tensor:
        if name not in self.case.inputs:
            raise ValueError(f"{name} is missing: choose its data first")
        return self.case.inputs[name]

    def get_data_source(self, name: str) -> str:
        return self.data_sources.get(name, AS_GIVEN) if name in self.case.inputs else OMITTED

    def select_runtime(self, runtime: Runtime) -> ExplorerState:
        """Move the policies of a `what_if` runtime to their own controls."""
        if runtime.policies and runtime.base and not runtime.base.policies:
            policies: Any = dict.fromkeys(self.policies) | dict(runtime.policies)
            return replace(self, runtime=runtime.base, **policies)
        return replace(self, runtime=runtime)

    def open_case(self, case: Case, uses_case_runtime: bool = True) -> ExplorerState:
        """Start from `case`, with its own runtime and recorded output if it has them."""
        state = self
        if case.runtime and uses_case_runtime:
            state = replace(self, rounding=None, overflow=None)
            state = state.select_runtime(find_runtime(case.runtime))
        has_placeholder = bool(case.shape_error) and case.output == fit([0], case.output.dtype)
        state = replace(
            state,
            case=case,
            initial_case=case,
            is_example=False,
            data_sources={},
            pending_calibration="minmax" if has_placeholder else None,
            previous_states={},
        )
        if isinstance(self.baseline, Runtime):
            return state
        baseline = get_default_baseline(case, state.base_runtime) if case.observed else None
        return replace(state, baseline=baseline)

    def open_example(self, op: str) -> ExplorerState:
        case, data_sources = build_example(op)
        return replace(self.open_case(case), is_example=True, data_sources=data_sources)

    def select_operator(self, op: str) -> ExplorerState:
        """Return to the operator's last case. Arithmetic operators share their inputs."""
        history = {
            name: state for name, state in self.previous_states.items() if name != self.case.op
        }
        history[self.case.op] = replace(self, previous_states={})
        source_states = [
            s for s in history.values() if s.case.op == op or _share_inputs(s.case, op)
        ]
        if not source_states:
            return replace(self.open_example(op), previous_states=history)
        state = source_states[-1]
        if op in history and history[op].case.inputs == state.case.inputs:
            state = history[op]
        else:
            case = Case(op, state.case.inputs, state.case.output)
            state = replace(state, case=case).calibrate_output("percentile")
        is_recorded = not isinstance(self.baseline, Runtime) and isinstance(state.baseline, str)
        baseline = self.baseline if isinstance(self.baseline, Runtime) else None
        return replace(
            state,
            runtime=self.runtime,
            baseline=state.baseline if is_recorded and state.case.observed else baseline,
            rounding=self.rounding,
            overflow=self.overflow,
            previous_states=history,
        )

    def change_case(self, **changes: Any) -> ExplorerState:
        """Apply `Case.replace`. Reverting every change restores the recorded outputs."""
        case = self.case.replace(**changes)
        if changes.keys() & {"x", "weights"}:
            case = update_bias(self.case, case)
        if self.initial_case.observed and case == self.initial_case:
            case = self.initial_case
        method = None if OUTPUT_NAME in changes else self.pending_calibration
        state = replace(self, case=case, pending_calibration=method)
        return state.calibrate_output(method) if method else state

    def calibrate_output(
        self, method: str = "minmax", dtype: DType | None = None, **granularity: Any
    ) -> ExplorerState:
        """Fit the output's scale and offset to the exact result, once the shapes are valid."""
        case, dtype = self.case, dtype or self.case.output.dtype
        if fixed_type := case.operator.get_fixed_output_type(case, dtype):
            return self.change_case(out=fixed_type)
        if case.shape_error:
            return replace(self.change_case(out=fit([0], dtype)), pending_calibration=method)
        has_real_values = case.operator.category is not Category.OUTPUT_STAGE
        real = case.replace(out=F32).reference() if has_real_values else [-128, 127]
        return self.change_case(out=fit(real, dtype, method, **granularity))


def _share_inputs(case: Case, op: str) -> bool:
    operator = find_operator(op)
    is_arithmetic = operator.category is case.operator.category is Category.ARITHMETIC
    return is_arithmetic and operator.inputs == case.operator.inputs

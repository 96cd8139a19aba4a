"""`explore`, which opens the case explorer or the network explorer."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from acl_explore.core import parsing
from acl_explore.core.case import Case
from acl_explore.core.io.files import PathLike
from acl_explore.core.operator_schema import get_operators
from acl_explore.core.runtime import Runtime, RuntimeLike, find_runtime
from acl_explore.core.samples import SAMPLES
from acl_explore.core.suggestions import format_suggestion
from acl_explore.core.types.calibration import fit
from acl_explore.core.types.dtypes import F32
from acl_explore.core.types.tensor import Tensor
from acl_explore.networks.formats import get_suffixes
from acl_explore.networks.network import Network
from acl_explore.operators.examples import build_example
from acl_explore.plots.view_model import BaselineLike, resolve_baseline
from acl_explore.widgets.compilation import report_compilation_in_cell
from acl_explore.widgets.explorer import Explorer
from acl_explore.widgets.network import explore_network
from acl_explore.widgets.network_explorer import NetworkExplorer
from acl_explore.widgets.state import AS_GIVEN, OMITTED, ExplorerState
from acl_explore.widgets.views import VIEWS


def explore(
    case: Case | Network | Tensor | np.ndarray | PathLike = "multiply",
    runtime: RuntimeLike | None = None,
    *,
    compare: BaselineLike | None = None,
    controls: Sequence[str] | Mapping[str, Any] | None = None,
    views: Sequence[str] | None = None,
    view: str = "result",
    element: int | Sequence[int] | None = None,
    data: Mapping[str, Tensor | ArrayLike] | None = None,
) -> Explorer | NetworkExplorer:
    """Open a widget with controls for a case, and views of its result.

    Parameters
    ----------
    case : Case, path, str, array or Network
        A case or its file, an operator's name for its example, or real values to quantise. A
        Network or a model file opens the network explorer.
    runtime : Runtime or str, optional
        The default is the case's own runtime, or else acl-neon.
    compare : Runtime, str or array_like, optional
        The baseline: a second runtime, the name of a recorded output, or an array of output codes.
    controls : sequence or mapping, optional
        Show only these, such as ["out.scale", "rounding"]. In a mapping, a tuple is a slider's
        range and a list has a dropdown's choices: {"out.scale": (0.01, 1.0), "rounding": None}.
    views : sequence of str, optional
        Show these one above another, without tabs.
    view : str
        The tab that is open at first.
    element : int or sequence of int, optional
        The output element to trace.
    data : mapping of str to array, optional
        More choices for each input's data.

    Returns
    -------
    Explorer or NetworkExplorer
    """
    if isinstance(case, Network) or (isinstance(case, str | os.PathLike) and _is_model_file(case)):
        if (controls, views, element, data) != (None,) * 4:
            raise ValueError("controls, views, element and data apply to a case, not to a network")
        return explore_network(case, runtime=runtime, compare=compare)  # type: ignore[arg-type]

    if views is not None:
        views = [parsing.parse_choice("a view", name, VIEWS) for name in _to_mapping(views)]
    tab = parsing.parse_choice("view", view, VIEWS)
    with report_compilation_in_cell():
        state = _create_state(case, runtime, compare, data or {})
        if views is not None and compare is None:
            state = replace(state, baseline=None)
        return Explorer(
            state, None if controls is None else _to_mapping(controls), views, tab, element
        )


def _is_model_file(path: PathLike) -> bool:
    suffix = Path(path).suffix.lower()
    return suffix not in ("", ".npz") and suffix in get_suffixes()


def _to_mapping(names: Sequence[str] | Mapping[str, Any]) -> dict[str, Any]:
    if isinstance(names, Mapping):
        return dict(names)
    return dict.fromkeys([names] if isinstance(names, str) else names)


def _create_state(
    subject: Case | Tensor | np.ndarray | PathLike,
    runtime: RuntimeLike | None,
    compare: BaselineLike | None,
    data: Mapping[str, Tensor | ArrayLike],
) -> ExplorerState:
    user_arrays = {str(name): _to_real_tensor(values) for name, values in data.items()}
    if reserved := user_arrays.keys() & {*SAMPLES, AS_GIVEN, OMITTED}:
        raise ValueError(f"a key of data cannot be {min(reserved)!r}, which is a built-in choice")
    case, data_sources = _load_case(subject)
    case, baseline = resolve_baseline(case, compare)
    runtime = None if runtime is None else find_runtime(runtime)
    state = ExplorerState(case, case, user_arrays=user_arrays)
    state = state.select_runtime(runtime) if runtime else state
    state = state.open_case(case, uses_case_runtime=runtime is None)
    return replace(
        state,
        is_example=bool(data_sources),
        data_sources=data_sources,
        baseline=baseline or state.baseline,
        user_runtimes=tuple(r for r in (state.runtime, baseline) if isinstance(r, Runtime)),
    )


def _load_case(subject: Case | Tensor | np.ndarray | PathLike) -> tuple[Case, dict[str, str]]:
    """Return the case and, for an operator's example, the name of each input's sample."""
    if isinstance(subject, Case):
        return subject, {}
    if isinstance(subject, str) and subject.lower() in get_operators():
        return build_example(subject.lower())
    if not isinstance(subject, str | os.PathLike):
        x = _to_real_tensor(subject)
        return Case("quantize", {"x": x}, fit(x)), {}
    if not Path(subject).exists():
        name, operators = os.fspath(subject), sorted(get_operators())
        raise FileNotFoundError(
            f"{name} is neither a file nor an operator ({', '.join(operators)})"
            + format_suggestion(name, operators)
        )
    return Case.load(subject), {}


def _to_real_tensor(values: Tensor | ArrayLike) -> Tensor:
    """Treat an array as real values, whatever its dtype."""
    return values if isinstance(values, Tensor) else Tensor(values, F32)

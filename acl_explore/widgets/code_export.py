"""Self-contained Python source for what the explorer shows."""

import base64
import io

from acl_explore.core.case import Case
from acl_explore.core.io import case_file
from acl_explore.core.io.code_generation import (
    generate_array_code,
    generate_case_code,
    generate_tensor_code,
    generate_type_code,
)
from acl_explore.core.runtime import Runtime
from acl_explore.core.samples import sample
from acl_explore.core.types.tensor import Tensor
from acl_explore.plots.view_model import Baseline
from acl_explore.widgets.state import ExplorerState
from acl_explore.widgets.tensor_edits import get_seed, is_sample

_MAX_LITERAL_SIZE = 600  # elements of one input
_LAST_IMPORT = "import acl_explore as ax\n\n"


def generate_explorer_code(state: ExplorerState, case: Case, baseline: Baseline | None) -> str:
    """Return source that builds `case`. It reads no file: large inputs are embedded in base64."""
    expressions = {name: _generate_input_code(state, name, x) for name, x in case.inputs.items()}
    embedded = {
        name: f'embedded.inputs["{name}"]' for name, code in expressions.items() if not code
    }
    code = generate_case_code(case, expressions | embedded)
    if embedded or case.observed:
        case_file.write_case(case, file := io.BytesIO())
        content = base64.b64encode(file.getvalue()).decode()
        statement = f'embedded = ax.Case.load(base64.b64decode("{content}"))\n'
        code = "import base64\n\n" + code.replace(_LAST_IMPORT, _LAST_IMPORT + statement, 1)
    if case.observed:
        code += "case = case.replace(observed=embedded.observed)\n"
    if isinstance(baseline, Runtime):
        code += f"baseline = {baseline.name!r}  # for ax.explore(case, compare=baseline)\n"
    return code


def _generate_input_code(state: ExplorerState, name: str, tensor: Tensor) -> str:
    """Return an expression for `tensor` and its real values, or "" if it would be too long."""
    source, seed = state.get_data_source(name), get_seed(state, name)
    type_code = generate_type_code(tensor.type)
    if len(type_code) > 12 * _MAX_LITERAL_SIZE:
        return ""
    if is_sample(name, source) and sample(source, tensor.shape, tensor.type, seed) == tensor:
        return f'ax.sample("{source}", {tensor.shape}, {type_code}, seed={seed})'
    if tensor.data.size > _MAX_LITERAL_SIZE:
        return ""
    code = generate_tensor_code(tensor)
    if tensor.source is None:
        return code
    return f"{code.removesuffix(')')}, source={generate_array_code(tensor.source)})"

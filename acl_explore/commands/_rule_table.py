"""The table of runtime × operator × rule, read from the recipes themselves."""

from collections import defaultdict

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled, Rejected
from acl_explore.core.recipes.step import Read, Source, Step
from acl_explore.core.recipes.steps import Round
from acl_explore.core.runtime import Runtime, all_runtimes
from acl_explore.core.types.dtypes import QASYMM8, QASYMM8_SIGNED, TensorType
from acl_explore.core.types.tensor import Tensor
from acl_explore.operators.examples import EXAMPLES, build_example

_INTRODUCTION = """\
# How each runtime rounds each operator

Made by `acl-explore runtimes --rules` from each operator's example in the explorer. Other scales
and shapes can take other routes: `case.recipe(runtime)` shows the one for your case.

A cell lists what is gathered, then each step that rounds. *even*, *up* and *away* say where a tie
goes; *zero* and *floor* do not round to nearest. *float* is a conversion from a float, *high* a
fixed-point multiplication, and *shift* a right shift."""


def format_rule_table() -> str:
    lines = [_INTRODUCTION]
    for op in EXAMPLES:
        case, _ = build_example(op)
        case = case.replace(padding=0) if op == "pool2d" else case  # which every runtime takes
        alike = defaultdict(list)
        for _, runtime in sorted(all_runtimes().items()):
            if op in runtime.ops:
                alike[_rule(case, runtime), _rule(_signed(case), runtime)].append(runtime.name)
        lines += ["", f"## {op}", "", "| Runtime | QASYMM8 | QASYMM8_SIGNED |", "|---|---|---|"]
        for (unsigned, signed), names in alike.items():
            cells = ", ".join(names), unsigned, "the same" if signed == unsigned else signed
            lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def _rule(case: Case, runtime: Runtime) -> str:
    try:
        recipe = case.recipe(runtime)
    except Rejected:
        return "refused"
    except NotModelled:
        return "not modelled"
    parts, tail = [recipe.steps], recipe.tail
    while tail:
        parts, tail = [*parts, tail.steps], tail.rest
    rules = [", ".join(filter(None, map(_word, steps))) or "no rounding" for steps in parts]
    return "; tail: ".join(dict.fromkeys(rules))


def _word(step: Step) -> str:
    if rounding := getattr(step, "rounding", None):
        kind = (
            "float" if isinstance(step, Round) else step.label.removeprefix("multiply ").split()[0]
        )
        return f"{kind} *{rounding.rpartition('_')[2].lower()}*"
    return step.title if isinstance(step, Source) and not isinstance(step, Read) else ""


def _signed(case: Case) -> Case:
    """The case in QASYMM8_SIGNED."""

    def moved(type: TensorType) -> TensorType:
        return QASYMM8_SIGNED(type.scale, type.offset - 128) if type.dtype is QASYMM8 else type

    inputs = {
        name: Tensor(tensor.data.astype(int) - 128, moved(tensor.type))
        for name, tensor in case.inputs.items()
        if tensor.dtype is QASYMM8
    }
    if "weights" in inputs:  # signed weights are symmetric in LiteRT
        inputs["weights"] = Tensor(inputs["weights"], QASYMM8_SIGNED(inputs["weights"].scale))
    return case.replace(**inputs, out=moved(case.output))

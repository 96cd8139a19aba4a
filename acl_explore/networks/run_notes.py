"""What a run reports beside its tensors: omissions, fallbacks, rewrites and inexact layers."""

from collections.abc import Iterator, Mapping, Sequence

from acl_explore.core.case import Case
from acl_explore.core.graph_nodes import Arrays, CaseNode, FunctionNode
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.networks.execution import ExecutionPlan
from acl_explore.networks.layer_notes import group_notes
from acl_explore.networks.node_executor import NodeExecutor, get_parameter_names


def describe_left_out(left_out: Mapping[int, str], opaque_outputs: Sequence[int]) -> Iterator[str]:
    yield from group_notes((index, f"left out: {reason}") for index, reason in left_out.items())
    if opaque_outputs:
        entries = ", ".join(f"{index}: …" for index in opaque_outputs[:8])
        entries += ", …" * (len(opaque_outputs) > 8)
        yield f"To run the rest, give those tensors: supplied={{{entries}}}, or compare --supply."


def describe_execution(
    plan: ExecutionPlan, executors: Sequence[NodeExecutor], arrays: Arrays
) -> Iterator[str]:
    """Return the notes for the resolved `executors` of one run, which computed `arrays`."""
    notes = []
    for executor in executors:
        texts = list(executor.node.notes)
        if executor.fallback:
            texts.append("ran on {}, because {}".format(*executor.fallback))
        for case, recipe in _iterate_recipes(executor, arrays):
            texts += [f"assumes {assumption}" for assumption in recipe.assumptions]
            if recipe.faults:
                assert isinstance(executor.node, CaseNode)
                bugs = recipe.find_faults(executor.node.bind_case(case, arrays).arrays)
                texts += [f"known bug of {plan.runtime}: {bug}" for bug in bugs]
        notes += [(plan.get_layer_index(executor), text) for text in texts]
    return group_notes(notes)


def is_exact(executor: NodeExecutor, arrays: Arrays) -> bool:
    """Return whether a resolved executor gives the real library's bits for its operands."""
    if isinstance(executor.node, FunctionNode):
        return executor.node.is_exact
    return all(recipe.bound is None for _, recipe in _iterate_recipes(executor, arrays))


def _iterate_recipes(executor: NodeExecutor, arrays: Arrays) -> Iterator[tuple[Case, Recipe]]:
    for case in executor.cases:
        node = executor.node
        assert isinstance(node, CaseNode)
        if node.sources.keys() & get_parameter_names(case):
            case = node.bind_case(case, arrays)
        yield case, case.recipe(executor.runtime)

"""Small cases for the explorer's tests."""

import acl_explore as ax


def create_case(shape=(5, 19)):
    return ax.multiply(*(ax.sample("normal", shape, ax.QASYMM8, seed) for seed in (0, 1)))


def remove_sources(case):
    return case.replace(**{name: ax.Tensor(x.data, x.type) for name, x in case.inputs.items()})


def execute_code(explorer):
    namespace = {}
    exec(explorer.code, namespace)
    return namespace["case"]

"""The part of the LiteRT oracle that runs in the library's process."""

import numpy as np

RESOLVERS = {
    "reference": "BUILTIN_REF",
    "optimised": "BUILTIN_WITHOUT_DEFAULT_DELEGATES",
    "xnnpack": "AUTO",
}


def invoke_model(arrays, kernels, preserve_all_tensors, thread_count):
    """Run arrays["model"] on arrays["0"], arrays["1"], ... An omitted input is zero.

    The result has the tensors by index, and "delegated": the outputs of the delegate's partitions.
    """
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    interpreter = Interpreter(
        model_content=arrays["model"].tobytes(),
        experimental_op_resolver_type=OpResolverType[RESOLVERS[kernels]],
        experimental_preserve_all_tensors=preserve_all_tensors,
        num_threads=thread_count,
    )
    inputs = [
        (details, arrays.get(str(position), np.zeros(details["shape"], details["dtype"] or "i1")))
        for position, details in enumerate(interpreter.get_input_details())
    ]
    for details, array in inputs:
        if tuple(details["shape"]) != array.shape:
            interpreter.resize_tensor_input(details["index"], array.shape)
    interpreter.allocate_tensors()
    for details, array in inputs:
        interpreter.set_tensor(details["index"], array)
    interpreter.invoke()
    nodes = interpreter._get_ops_details()
    indices = [details["index"] for details in interpreter.get_output_details()]
    results = {str(index): interpreter.get_tensor(index) for index in indices}
    for index in (i for node in nodes for i in node["outputs"]) if preserve_all_tensors else ():
        try:
            results[str(index)] = interpreter.get_tensor(index)
        except ValueError:
            continue  # it is a resource, or the delegate has folded it into a constant
    delegated = [i for node in nodes if node["op_name"] == "DELEGATE" for i in node["outputs"]]
    numeric_results = {key: array for key, array in results.items() if array.dtype != object}
    return {"delegated": np.array(delegated, int), **numeric_results}

"""The part of the TFLite Micro oracle that runs in the library's process."""

ARENA_BYTES = 2**28


def invoke_model(arrays, input_count, tensor_indices):
    """Run arrays["model"] on arrays["0"], arrays["1"], ... and return the tensors by index."""
    from tflite_micro import runtime

    interpreter = runtime.Interpreter.from_bytes(
        arrays["model"].tobytes(),
        arena_size=ARENA_BYTES,
        intrepreter_config=runtime.InterpreterConfig.kPreserveAllTensors,
    )
    for position in range(input_count):
        interpreter.set_input(arrays[str(position)], position)
    interpreter.invoke()
    return {str(i): interpreter.GetTensor(i, 0)["tensor_data"] for i in tensor_indices}

"""Networks as ONNX models, for the ONNX Runtime oracle."""

from acl_explore.networks.onnx.case_export import CaseExporter


def export_network(network, x):
    """Return a model with one output for each layer, in order, and its input."""
    exporter, (input_index,) = CaseExporter(True), network.inputs
    values = {input_index: "x"}
    for layer in network.layers:
        sources = {name: values[index] for name, index in layer.sources.items()}
        values[layer.output] = exporter.add_case(layer.case, sources)
    outputs = [exporter.add_node("Identity", values[layer.output]) for layer in network.layers]
    return exporter.build_model({"x": x}, outputs).SerializeToString(), {"x": x}

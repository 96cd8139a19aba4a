import pytest

from tests.support.oracle.remote import Remote, is_available, split_target


@pytest.fixture(
    scope="package", params=["onnxruntime-x86:native", "onnxruntime-arm64:cortex-a76"], ids=str
)
def library(request):
    """A process with the real ONNX Runtime, and the name of its target."""
    pytest.importorskip("onnxruntime")
    if not is_available(*split_target(request.param)):
        pytest.skip(f"this machine cannot run {request.param}")
    with Remote(*split_target(request.param)) as python:
        yield python, request.param

"""The diagnoser widget and its chunked uploads, without a browser."""

import numpy as np
import pytest

import acl_explore as ax
from acl_explore.operators.examples import build_example
from acl_explore.plots.diagnosis import DIFFERENCES_KEY
from acl_explore.widgets.diagnoser import REPRODUCER_TAB
from acl_explore.widgets.upload import CHUNK_BYTES, UploadWidget
from tests.support.widget_events import send_click, send_upload


@pytest.fixture(scope="module")
def case():
    case = build_example("conv2d")[0]
    return case.replace(x=ax.sample("normal", (1, 6, 6, 3), case.inputs["x"].type))


def serialize_case(case, directory):
    case.save(directory / "case.npz")
    return (directory / "case.npz").read_bytes()


def test_pasted_text_is_diagnosed_and_shrunk(case):
    widget = ax.diagnoser(case)
    assert "Paste or upload" in widget.text
    observed = case.replace(bias=None).run().data
    send_upload(widget.text_area, "text", np.array2string(observed).encode())
    assert widget.diagnosis.sentence == ax.diagnose(case, observed).sentence
    assert widget.diagnosis.verdict == "explained" and widget.diagnosis.sentence in widget.text
    send_click(widget, DIFFERENCES_KEY, 3, 2)
    assert "conv2d[0, 2, 3, " in widget.text
    widget.tabs.value = REPRODUCER_TAB
    assert "def test_conv2d" in widget.text and "case.npz" in widget.text


def test_next_paste_clears_a_parse_error(case):
    widget = ax.diagnoser(case, "1 2\n3 4")
    assert isinstance(widget.error, ValueError) and widget.diagnosis is None
    send_upload(widget.text_area, "text", str(case.run().data.tolist()).encode())
    assert (widget.error, widget.diagnosis.verdict) == (None, "match")


def test_uploaded_case_brings_its_runtime_and_recording(case, tmp_path):
    runtime, widget = ax.what_if("acl-reference", rounding="FLOOR"), ax.diagnoser()
    recorded = case.replace(observed={"board": case.run(runtime).data}, runtime=runtime)
    send_upload(widget.case_upload, "case.npz", serialize_case(recorded, tmp_path))
    assert (widget.diagnosis.verdict, widget.diagnosis.runtime) == ("match", runtime.name)
    assert widget.controls["runtime"].dropdown.value == runtime.name
    send_upload(widget.output_upload, "out.bin", (recorded.run().data ^ 0x80).tobytes())
    assert widget.diagnosis.findings[0].cause == "signedness"
    widget.controls["observed"].dropdown.value = "recorded: board"
    assert widget.diagnosis.verdict == "match"


def test_output_uploaded_before_its_case_is_kept(case, tmp_path):
    widget, recorded = ax.diagnoser(), case.replace(observed={"board": case.run().data})
    send_upload(widget.output_upload, "out.bin", (case.run().data ^ 0x80).tobytes())
    assert "Received file out.bin" in widget.text
    send_upload(widget.case_upload, "case.npz", serialize_case(recorded, tmp_path))
    assert widget.diagnosis.findings[0].cause == "signedness"


def test_failed_upload_removes_the_previous_verdict(case):
    widget = ax.diagnoser(case, case.run().data)
    send_upload(widget.case_upload, "case.npz", b"not a zip file")
    assert isinstance(widget.error, ax.FormatError) and "Match" not in widget.text


def test_first_argument_must_be_a_case():
    with pytest.raises(ValueError, match="case must be a Case"):
        ax.diagnoser(np.zeros(4), np.ones(4))


@pytest.mark.parametrize("size", [0, 1, CHUNK_BYTES, 2 * CHUNK_BYTES + 1])
def test_chunks_are_reassembled(size):
    content, uploads = np.random.default_rng(0).bytes(size), []
    send_upload(UploadWidget(lambda get_upload: uploads.append(get_upload())), "a.bin", content)
    assert uploads == [("a.bin", content)]


@pytest.mark.parametrize(
    ("size", "offsets", "message"), [(1 << 31, [0], "too large"), (12, [0, 8], "failed at byte 4")]
)
def test_oversized_or_incomplete_upload_raises(size, offsets, message):
    widget = UploadWidget((getters := []).append)
    for offset in offsets:
        widget._handle_custom_msg(
            {"id": "1", "name": "a", "size": size, "offset": offset}, [b"1234"]
        )
    with pytest.raises(ValueError, match=message):
        getters[0]()

"""File and text input of any size up to MAX_BYTES.

A Jupyter server closes the kernel's WebSocket on a message over 10 MiB, so the browser sends the
content in chunks, and waits for the acknowledgement of each.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import anywidget
import traitlets

from acl_explore.core.types.shapes import MAX_BYTES

CHUNK_BYTES = 1 << 20


class Upload(NamedTuple):
    name: str
    content: bytes


class UploadWidget(anywidget.AnyWidget):
    """A button that opens a file chooser or, if `is_text_area`, a text area that sends UTF-8.

    `on_upload` receives a function that returns the Upload, or raises ValueError if it failed.
    """

    _esm = Path(__file__).with_suffix(".js").read_text("utf-8")
    label = traitlets.Unicode().tag(sync=True)  # the button's text, or the text area's placeholder
    accept = traitlets.Unicode().tag(sync=True)
    is_text_area = traitlets.Bool().tag(sync=True)
    initial_text = traitlets.Unicode().tag(sync=True)
    chunk_bytes = traitlets.Int(CHUNK_BYTES).tag(sync=True)

    def __init__(self, on_upload: Callable[[Callable[[], Upload]], object], **traits: Any) -> None:
        super().__init__(**traits)
        self._on_upload, self._transfer_id, self._content = on_upload, "", bytearray()
        self.on_msg(lambda _, header, buffers: self._receive_chunk(b"".join(buffers), **header))

    def _receive_chunk(self, chunk: bytes, id: str, name: str, size: int, offset: int) -> None:
        if offset == 0:
            self._transfer_id, self._content = id, bytearray()
        if id != self._transfer_id:  # a newer transfer replaced this one
            self.send({"id": id, "is_finished": True})
            return
        error = ""
        if size > MAX_BYTES:
            error = f"{name} is too large: {size:,} bytes; the limit is {MAX_BYTES >> 30} GiB"
        elif offset != len(self._content) or (size > offset and not chunk):
            error = f"the upload of {name} failed at byte {len(self._content):,}: upload it again"
        else:
            self._content += chunk
        is_finished = bool(error) or len(self._content) >= size
        self.send({"id": id, "is_finished": is_finished})
        if is_finished:
            upload = Upload(name, bytes(self._content))
            self._transfer_id, self._content = "", bytearray()
            self._on_upload(lambda: _check_upload(upload, error))


def _check_upload(upload: Upload, error: str) -> Upload:
    if error:
        raise ValueError(error)
    return upload

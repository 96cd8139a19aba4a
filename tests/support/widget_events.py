"""The messages that a browser sends to the widgets, for tests without one."""

from acl_explore.widgets.output import Click
from acl_explore.widgets.upload import CHUNK_BYTES


def send_click(widget, key, x, y=0, is_relative=False):
    widget.output._handle_custom_msg({"click": Click(key, x, y, is_relative)._asdict()}, [])


def send_upload(upload_widget, name, content):
    for offset in range(0, len(content) or 1, CHUNK_BYTES):
        header = {"id": name, "name": name, "size": len(content), "offset": offset}
        upload_widget._handle_custom_msg(header, [content[offset : offset + CHUNK_BYTES]])

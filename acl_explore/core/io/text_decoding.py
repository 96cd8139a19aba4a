"""Decoding the text files that editors, PowerShell and Excel save."""

import charset_normalizer

from acl_explore.core.errors import FormatError

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]


def decode_text(content: bytes) -> str:
    """Decode UTF-8, UTF-16 or UTF-32 with a byte order mark, or Windows-1252."""
    match = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=100).best()
    if match is None:
        raise FormatError("the content is not text in UTF-8, UTF-16 or Windows-1252")
    return str(match)

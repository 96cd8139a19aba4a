"""The disk cache of compiled code: one checksummed file per key.

Numba's own cache misses an edit to a function in another file, and numbers its files in order of
creation, so two processes that compile concurrently can load each other's code. It also passes
corrupt object code to LLVM, which aborts the process. Here the directory is named by a hash of
every kernel's source and the file by a hash of its key, and a file's checksum is verified before
any of its content is interpreted.

File format: the SHA-256 digest of the payload (32 bytes), then the payload, a pickled (key, value).
"""

import hashlib
import os
import pickle
import shutil
import sys
import time
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import platformdirs

_MAX_UNUSED_SECONDS = 30 * 24 * 3600
_CHECKSUM_SIZE = hashlib.sha256().digest_size
_HASH_LENGTH = 16  # hexadecimal digits


def compute_hash(content: bytes) -> str:
    """Return a short hexadecimal hash of `content`, for use in file and symbol names."""
    return hashlib.sha256(content).hexdigest()[:_HASH_LENGTH]


@cache
def get_cache_directory() -> Path:
    """Return this version's directory under $ACL_EXPLORE_CACHE or the user's cache directory."""
    source = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    versions = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__
    settings = f"{versions} {numba.config.BOUNDSCHECK}".encode()  # type: ignore[attr-defined]
    root = os.environ.get("ACL_EXPLORE_CACHE") or platformdirs.user_cache_dir("acl-explore")
    directory = Path(root, "kernels", compute_hash(source + settings))
    with suppress(OSError):
        os.utime(directory)  # protects it from `remove_stale_directories`
    return directory


def load_entry(name: str, key: object) -> Any:
    """Return the value saved under `name` and `key`, or None if its file is missing or corrupt."""
    try:
        content = _get_entry_path(name, key).read_bytes()
    except OSError:
        return None
    checksum, payload = content[:_CHECKSUM_SIZE], content[_CHECKSUM_SIZE:]
    if hashlib.sha256(payload).digest() != checksum:
        return None
    saved_key, value = pickle.loads(payload)
    return value if saved_key == key else None


def save_entry(name: str, key: object, value: object) -> None:
    """Save `value` atomically. Do nothing if the file system is full or read-only."""
    path = _get_entry_path(name, key)
    temporary_path = path.with_name(f"{path.name}.{uuid.uuid4().hex[:_HASH_LENGTH]}")
    payload = numba.core.serialize.dumps((key, value))
    with suppress(OSError):
        if not path.parent.is_dir():
            path.parent.mkdir(parents=True, exist_ok=True)
            remove_stale_directories(path.parent.parent)
        try:
            temporary_path.write_bytes(hashlib.sha256(payload).digest() + payload)
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)


def remove_stale_directories(root: Path) -> None:
    """Remove the cache directories in `root` that have been unused for 30 days."""
    for directory in root.glob("[0-9a-f]" * _HASH_LENGTH):
        with suppress(OSError):
            has_only_cache_files = all(".nb" in path.name for path in directory.iterdir())
            unused_seconds = time.time() - directory.stat().st_mtime
            if has_only_cache_files and unused_seconds > _MAX_UNUSED_SECONDS:
                shutil.rmtree(directory)


def _get_entry_path(name: str, key: object) -> Path:
    return get_cache_directory() / f"{name}-{compute_hash(repr(key).encode())}.nbc"

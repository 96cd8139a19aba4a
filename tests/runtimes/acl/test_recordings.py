"""Replay the recorded outputs and rejections of the real library."""

from functools import cache

import pytest

from tests.support import recorded
from tests.support.suites.acl import TARGETS

# Their keys have no version, as they predate the other targets.
RECORDINGS_OF_24_11 = "acl-elementwise", "acl-pooling", "acl-weighted", "layout"


@cache
def load_24_11_records():
    return [record for name in RECORDINGS_OF_24_11 for record in recorded.load_recording(name)]


@pytest.mark.parametrize("library", ["acl-neon", "acl-reference"])
def test_24_11_matches_recordings(library):
    target = f"{library}@24.11"
    records = [
        (spec, arrays, {target: responses[library]})
        for spec, arrays, responses in load_24_11_records()
        if library in responses
    ]
    recorded.assert_recording_matches(records, target, min_count=3000, compile_interval=64)


@pytest.mark.parametrize("target", [target for target in TARGETS if "@53.2" in target])
@pytest.mark.parametrize("name", ["acl", "acl-operators"])
def test_53_2_matches_recordings(name, target):
    compile_interval = 32 if target.endswith("sme2") else 0
    records = recorded.load_recording(name)
    recorded.assert_recording_matches(records, target, None, 500, compile_interval)

"""Replay responses of the x86 libraries on AVX-512 VNNI, for machines that lack it.

They were recorded under Bochs 3.0, as an Ice Lake without GFNI and VBMI.
"""

import pytest

from acl_explore.core.runtime import all_targets
from tests.support import recorded

RECORDS = recorded.load_recording("cascadelake")


@pytest.mark.parametrize("target", [name for name in all_targets() if "cascadelake" in name])
def test_recorded_responses(target):
    recorded.assert_recording_matches(RECORDS, target, min_count=150, compile_interval=0)

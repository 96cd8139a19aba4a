"""Tests for a kernel of your own."""

from acl_explore.testing.assertions import assert_matches
from acl_explore.testing.generation import cases, generate_cases
from acl_explore.testing.kernel_check import check_kernel

__all__ = ["assert_matches", "cases", "check_kernel", "generate_cases"]

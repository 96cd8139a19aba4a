"""The course's exercises: `check` grades an answer, and `mystery` creates a case to diagnose."""

from acl_explore.exercises.exercise import Trial
from acl_explore.exercises.faulty_cases import mystery
from acl_explore.exercises.grading import check

__all__ = ["Trial", "check", "mystery"]

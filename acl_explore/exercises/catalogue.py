"""Every exercise of the course, keyed by the name of the student's function, in lesson order."""

from acl_explore.exercises import (
    accuracy_exercises,
    arithmetic_exercises,
    kernel_exercises,
    layer_exercises,
)
from acl_explore.exercises.exercise import Exercise

EXERCISES: dict[str, Exercise] = {
    **arithmetic_exercises.EXERCISES,
    **layer_exercises.EXERCISES,
    **accuracy_exercises.EXERCISES,
    **kernel_exercises.EXERCISES,
}

"""The nearest valid name, for error messages."""

import difflib
from collections.abc import Iterable

# Other libraries' terms, and the term that is used here. They only guide suggestions.
_SYNONYMS = {
    "sigmoid": "logistic",
    "average": "avg",
    "mean": "avg",
    "tflite": "litert-reference",
    "tensorflow": "litert-reference",
    "tflm": "tflite-micro",
    "ort": "onnxruntime-x86",
    "armnn": "acl-neon",
    "neon": "acl-neon",
    "dense": "fully_connected",
    "linear": "fully_connected",
    "gemm": "gemmlowp",
    "truncate": "to_zero",
    "half_even": "to_nearest_even",
    "half_up": "to_nearest_up",
    "clip": "saturate",
    "clamp": "saturate",
    "zero_point": "offset",
    "attributes": "attrs",
    "kernel_size": "size",
    "load_model": "network",
}


def format_suggestion(value: object, choices: Iterable[object]) -> str:
    """Return " Did you mean …?" with the choice nearest to `value`, or "" if none is near."""
    names = {str(choice).lower(): str(choice) for choice in choices}
    text = str(value).strip().lower()[:100]
    for term in (_SYNONYMS.get(text, text), text):
        matches = (
            difflib.get_close_matches(term, names, 1, cutoff=0.8)
            or [name for name in names if len(term) > 2 and name.startswith(term)]
            or difflib.get_close_matches(term, names, 1)
        )
        if matches:
            return f" Did you mean {names[matches[0]]}?"
    return ""

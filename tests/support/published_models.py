"""The published model files in $ACL_EXPLORE_MODELS, which are not part of the repository."""

import os
from pathlib import Path

import pytest


def list_published_models(pattern="*.tflite"):
    """Return a pytest parameter for each file that matches the glob `pattern`.

    Without $ACL_EXPLORE_MODELS, return one skipped parameter. With it, a `pattern` that matches
    no file gives an empty parameter set, which is an error.
    """
    if not (directory := os.environ.get("ACL_EXPLORE_MODELS")):
        skip = pytest.mark.skip(reason="optional: $ACL_EXPLORE_MODELS is not set")
        return [pytest.param(None, marks=skip, id="published")]
    return [pytest.param(path, id=path.stem) for path in sorted(Path(directory).glob(pattern))]

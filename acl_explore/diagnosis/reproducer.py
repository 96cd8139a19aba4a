"""The smallest case that has the same diagnosis, in the forms that a bug report needs."""

import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from textwrap import indent

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.io import case_file
from acl_explore.core.io.code_generation import generate_array_code, generate_case_code
from acl_explore.core.io.files import PathLike, atomic_write
from acl_explore.core.runtime import Runtime
from acl_explore.core.text_formatting import Report, format_html_pre
from acl_explore.diagnosis.comparison import ObservedValues
from acl_explore.diagnosis.configuration import KernelConfiguration
from acl_explore.diagnosis.explanation import find_explanation
from acl_explore.diagnosis.hypothesis import FaultHypothesis, HypothesisSet, remove_numbers
from acl_explore.diagnosis.shrinking import HypothesisSetPair, shrink_case
from acl_explore.networks.network import Network

# The disagreement, in bits, that shrinking must preserve. Each is tried until the diagnosis holds.
_EVIDENCE_LEVELS = 0, 24, 64, 160, 400, 1200


@dataclass(frozen=True, repr=False)
class Reproducer(Report):
    """`case` has the runtime, and the diagnosed bug's output as `observed["faulty"]`."""

    case: Case
    runtime: Runtime
    fault: str

    @property
    def test(self) -> str:
        """A pytest function, which fails until the faulty output is replaced by a correct one."""
        imports, separator, body = generate_case_code(self.case).rpartition(" as ax\n\n")
        body += "# The output of the diagnosed bug. Replace it with a call to your kernel.\n"
        body += f"observed = {generate_array_code(self.case.observed['faulty'])}\n"
        body += f"ax.testing.assert_matches(case, observed, {self.runtime.name!r})\n"
        return f"{imports}{separator}\ndef test_{self.case.op}():\n{indent(body, '    ')}"

    def build_files(self) -> dict[str, bytes]:
        """Return a case file, the test and, if the format can express the case, a .tflite file."""
        case_file.write_case(self.case, content := io.BytesIO())
        files = {"case.npz": content.getvalue(), "test_case.py": self.test.encode()}
        with suppress(ValueError, NotModelled):
            files["case.tflite"] = Network.from_case(self.case).to_tflite()
        return files

    def save(self, folder: PathLike) -> list[Path]:
        """Write `build_files()` to the directory `folder`, and return the paths. Replaces none."""
        files = {Path(folder, name): content for name, content in self.build_files().items()}
        if existing := [path for path in files if path.exists()]:
            raise FileExistsError(f"{existing[0]} exists already: choose another directory")
        Path(folder).mkdir(parents=True, exist_ok=True)
        for path, content in files.items():
            with atomic_write(path) as file:
                file.write(content)
        return list(files)

    def title(self) -> str:
        return f"The smallest case found in which {self.fault}"

    def iterate_rows(self) -> Iterator[Sequence[object]]:
        outputs = {self.runtime.name: self.case.run(self.runtime).codes, **self.case.observed}
        for name, values in (self.case.arrays | outputs).items():
            yield name, values.shape, format_values(values)

    def _repr_html_(self) -> str:
        return super()._repr_html_() + format_html_pre(self.test)


def format_values(values: np.ndarray) -> str:
    return np.array2string(values.ravel(), threshold=24, max_line_width=999)


def build_reproducer(
    case: Case, runtime: Runtime, hypothesis_set: HypothesisSet, text: str
) -> Reproducer:
    """Shrink `case` as far as a new diagnosis still ranks the set's main hypothesis first."""
    hypotheses, main = hypothesis_set.hypotheses, hypothesis_set.ranked_hypotheses[0]
    others = [hypothesis for hypothesis in hypotheses if hypothesis is not main]
    pairs = [
        HypothesisSetPair(runtime, base, hypotheses) for base in ((), others)[: len(hypotheses)]
    ]
    for bits in _EVIDENCE_LEVELS:
        small = shrink_case(
            case,
            lambda c, bits=bits: all(pair.measure_disagreement(c) > bits for pair in pairs),  # type: ignore[misc]
            zeroes_values=not bits,
        )
        faulty = pairs[0].compute_outputs(small)[1]
        if small is case or _is_diagnosed_as(main, small, faulty, runtime):
            break
    else:
        small, faulty = case, pairs[0].compute_outputs(case)[1]
    return Reproducer(small.replace(observed={"faulty": faulty}, runtime=runtime), runtime, text)


def _is_diagnosed_as(
    expected: FaultHypothesis, case: Case, faulty: np.ndarray, runtime: Runtime
) -> bool:
    configuration = KernelConfiguration.from_case(case, runtime)
    accepted = find_explanation(ObservedValues(faulty.ravel()), configuration).accepted
    if not (accepted and accepted[0].is_exact):
        return False
    actual = accepted[0].ranked_hypotheses[0]
    is_same_text = remove_numbers(actual.text) == remove_numbers(expected.text)
    return actual.cause == expected.cause and is_same_text

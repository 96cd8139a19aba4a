"""A sequence of numbers that may be the tensor, and the selection of one among several."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto

import numpy as np

from acl_explore.core.errors import FormatError
from acl_explore.core.text_formatting import format_count
from acl_explore.core.types.shapes import Shape
from acl_explore.diagnosis.dumps.number_parser import count_elements, is_numbering, parse_numbers
from acl_explore.diagnosis.dumps.parsed_dump import ParsedDump
from acl_explore.diagnosis.dumps.tensor_spec import TensorSpec

ACCEPTED_FORM = "print only the tensor's values, separated by spaces or commas, or save a .npy file"


class Role(Enum):
    """What the label of some numbers says that they are."""

    OUTPUT = auto()
    UNKNOWN = auto()
    INPUT = auto()
    REFERENCE = auto()
    METADATA = auto()


_REFERENCE_WORDS = re.compile(r"exp|expect(?:ed)?|ref|reference|gold(?:en)?|want(?:ed)?|desired")
_INPUT_WORDS = re.compile(r"inputs?|src|weights?|bias|filter")
_OUTPUT_WORDS = re.compile(r"out|outputs?|actual|got|results?|observed|dst|val|values?")
_METADATA_WORDS = re.compile(
    r"shape|size|dims?|count|len|length|capacity|scales?|points?|zp|strides?|t|ts|time|timestamp"
    r"|ms|us|took|elapsed|cycles|diff|delta|err|error|tolerance|sum|checksum|crc|min|max|mean"
)


@dataclass
class Candidate:
    label: str
    tokens: list[str]
    line_numbers: Sequence[int]
    shape: Shape | None = None
    indices: np.ndarray | None = None
    notes: list[str] = field(default_factory=list)
    is_unclosed: bool = False  # an array literal without its closing bracket
    error: str | None = None  # why `tokens` cannot be used; raised only if this is selected

    def count_elements(self, spec: TensorSpec) -> int:
        return count_elements(self.tokens, spec)

    def is_complete(self, spec: TensorSpec) -> bool:
        return self.count_elements(spec) == spec.element_count

    def parse(self, spec: TensorSpec) -> ParsedDump:
        if self.error:
            raise FormatError(self.error)
        dump = parse_numbers(self.tokens, spec)
        notes = (*self.notes, *dump.parser_notes)
        if dump.values.size != len(self.tokens):  # the shape and indices count bytes or words
            return replace(dump, parser_notes=notes)
        return replace(dump, shape=self.shape, indices=self.indices, parser_notes=notes)


def split_words(label: str) -> list[str]:
    return re.findall(r"[a-z]+", label)


def classify_label(label: str, ignored_words: frozenset[str] = frozenset()) -> Role:
    words = [word for word in split_words(label) if word not in ignored_words]
    if words and _METADATA_WORDS.fullmatch(words[-1]):
        return Role.METADATA
    if any(map(_REFERENCE_WORDS.fullmatch, words)):
        return Role.REFERENCE
    if any(map(_INPUT_WORDS.fullmatch, words)) and not {"out", "output"} & set(words):
        return Role.INPUT
    return Role.OUTPUT if any(map(_OUTPUT_WORDS.fullmatch, words)) else Role.UNKNOWN


def select_candidate(candidates: list[Candidate], spec: TensorSpec) -> Candidate:
    """Select the tensor by element count and label. Raise FormatError if several remain."""
    if spec.key is not None:
        pattern = re.compile(rf"(?<![a-z0-9]){re.escape(spec.key.lower())}(?![a-z0-9])")
        candidates = [candidate for candidate in candidates if pattern.search(candidate.label)]
        if not candidates:
            raise FormatError(f"no numbers are labelled with key={spec.key!r}")
    if not candidates:
        raise FormatError(f"there is no line of numbers in it; {ACCEPTED_FORM}")
    remaining = _filter_by_size_and_role(candidates, spec)
    selected, *others = sorted(remaining, key=lambda c: (not c.is_complete(spec), -len(c.tokens)))
    if selected.is_complete(spec):
        selected_lines = set(selected.line_numbers)
        others = [
            other
            for other in others
            if other.is_complete(spec)
            or other.indices is not None
            or (selected_lines.isdisjoint(other.line_numbers) and not _is_heading_number(other))
        ]
    if any(not _have_equal_values(selected, other, spec) for other in others):
        if selected.error:
            raise FormatError(selected.error)
        descriptions = "; ".join(_describe(c, spec) for c in [selected, *others][:4])
        raise FormatError(
            f"{len(others) + 1} sequences of numbers may be the tensor ({descriptions}): "
            f"select one by its label with key= (--key), or {ACCEPTED_FORM}"
        )
    if spec.is_output and spec.key is None and _is_labelled_as_other_tensor(selected):
        raise FormatError(
            f"it has {_describe(selected, spec)}, but none labelled as the output: if these are "
            f"the output, remove their label or select it with key= (--key)"
        )
    if len(candidates) > 1 or classify_label(selected.label) is Role.REFERENCE:
        selected.notes.insert(0, f"Read {_describe(selected, spec)}.")
    return selected


def _is_heading_number(candidate: Candidate) -> bool:
    """Return whether `candidate` has one number on each line, and counts up from 0 or 1."""
    return len(candidate.tokens) == len(candidate.line_numbers) and is_numbering(candidate.tokens)


def _is_labelled_as_other_tensor(candidate: Candidate) -> bool:
    """Return whether a log calls `candidate` an input or a reference. C arrays are exempt."""
    is_declaration = re.search(r"\w \w+ ?(?:\[\w*\])+ ?= ?$", candidate.label)
    last_words = " ".join(split_words(re.sub(r"\(column [0-9]+\)", "", candidate.label))[-2:])
    return not is_declaration and classify_label(last_words) in (Role.INPUT, Role.REFERENCE)


def _filter_by_size_and_role(candidates: list[Candidate], spec: TensorSpec) -> list[Candidate]:
    """Drop short sequences, and those whose label says that they are something else."""
    word_sets = [frozenset(split_words(candidate.label)) for candidate in candidates]
    common_words = frozenset.intersection(*word_sets) if len(candidates) > 1 else frozenset()
    entries = [(c, classify_label(c.label, common_words)) for c in candidates]
    if not spec.is_output:
        entries = [(c, Role.UNKNOWN if r in (Role.INPUT, Role.OUTPUT) else r) for c, r in entries]
    largest = max(candidate.count_elements(spec) for candidate in candidates)
    full_count = min(largest, spec.element_count or largest)
    is_complete = any(candidate.is_complete(spec) for candidate in candidates)
    min_count = min(full_count, max(full_count / 4, 4 if is_complete else 1))
    # A short output must not lose to a complete reference.
    entries = [
        (candidate, role)
        for candidate, role in entries
        if candidate.count_elements(spec) >= min_count
        or (role is Role.OUTPUT and len(candidate.tokens) > 1)
    ]
    entries = (
        [entry for entry in entries if entry[1] in (Role.OUTPUT, Role.UNKNOWN)]
        or [entry for entry in entries if entry[1] is not Role.METADATA]
        or entries
    )
    if any(role is Role.OUTPUT and candidate.is_complete(spec) for candidate, role in entries):
        entries = [(c, role) for c, role in entries if c.is_complete(spec) or role is Role.OUTPUT]
    remaining = [c for c, _ in entries if c.count_elements(spec) >= min_count]
    remaining = remaining or [candidate for candidate, _ in entries]
    if spec.is_integer:  # integers are often printed beside their dequantised values
        integers = [c for c in remaining if not any("." in token for token in c.tokens)]
        if any(candidate.is_complete(spec) for candidate in integers):
            return integers
    return remaining


def _have_equal_values(first: Candidate, second: Candidate, spec: TensorSpec) -> bool:
    if first.error or second.error or first.count_elements(spec) != second.count_elements(spec):
        return False
    return np.array_equal(first.parse(spec).values, second.parse(spec).values, equal_nan=True)


def _describe(candidate: Candidate, spec: TensorSpec) -> str:
    label = " ".join(candidate.label.split()).strip(" _,;:=()[]{}")[-40:]
    return (
        f"{format_count(candidate.count_elements(spec), 'value')} "
        f"from line {candidate.line_numbers[0]}" + (f", labelled {label!r}" if label else "")
    )

"""`diagnoser`: a widget that diagnoses a pasted or uploaded output."""

import base64
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from html import escape
from typing import Any

import ipywidgets

from acl_explore.core import parsing
from acl_explore.core.case import Case
from acl_explore.core.io.files import PathLike
from acl_explore.core.runtime import DEFAULT_RUNTIME, Runtime, RuntimeLike, find_runtime
from acl_explore.core.types.shapes import Shape
from acl_explore.diagnosis.diagnose import diagnose
from acl_explore.diagnosis.dumps.reader import parse_dump, parse_text_dump
from acl_explore.diagnosis.report import EXPLAINED, MATCH, Diagnosis
from acl_explore.plots.tensor_slices import TensorSlice
from acl_explore.plots.view_model import RECORDED_PREFIX, get_default_baseline
from acl_explore.widgets.containers import create_row, create_tabs
from acl_explore.widgets.controls import Setting, create_control
from acl_explore.widgets.items import Code, Notice, Severity
from acl_explore.widgets.live import Live
from acl_explore.widgets.output import Click
from acl_explore.widgets.selection import find_clicked_cell
from acl_explore.widgets.upload import Upload, UploadWidget
from acl_explore.widgets.views import build_aligned_table

PASTED_TEXT, USER_OUTPUT = "the pasted text", "your output"
DIFFERENCES_TAB, REPRODUCER_TAB = "Differences", "Smallest case"

_SEVERITIES: dict[str, Severity] = {MATCH: "good", EXPLAINED: "note"}
_MAX_DOWNLOAD_BYTES = 4 << 20  # a link holds its file in the page
_MAX_CODE_LENGTH = 20_000
_MAX_INITIAL_TEXT_LENGTH = 1 << 20
_PROMPT = "Paste the output here: a NumPy or PyTorch print, a C array, hex, CSV or a log"


@dataclass(frozen=True)
class DiagnoserState:
    case: Case | None
    runtime: Runtime
    outputs: Mapping[str, Any]  # text, an Upload, or what `diagnose` takes, by name
    output_name: str
    user_runtimes: tuple[Runtime, ...] = ()

    def add_output(self, name: str, output: Any) -> DiagnoserState:
        return replace(self, outputs={**self.outputs, name: output}, output_name=name)

    def open_case(self, case: Case, uses_case_runtime: bool = True) -> DiagnoserState:
        """Replace the old case's recorded outputs. A pasted or uploaded output stays selected."""
        runtime = case.get_runtime() if case.runtime and uses_case_runtime else self.runtime
        outputs = {n: x for n, x in self.outputs.items() if not n.startswith(RECORDED_PREFIX)}
        name = self.output_name if self.output_name in outputs else PASTED_TEXT
        if case.observed and name == PASTED_TEXT and not outputs[name].strip():
            own = str(get_default_baseline(case, runtime))  # prefer any other to the runtime's own
            name = min((RECORDED_PREFIX + key for key in case.observed), key=own.__eq__)
        outputs |= {RECORDED_PREFIX + key: array for key, array in case.observed.items()}
        return replace(self, case=case, runtime=runtime, outputs=outputs, output_name=name)


_SETTINGS: dict[str, Setting[DiagnoserState]] = {
    "observed": Setting(
        "observed",
        lambda state: state.output_name,
        lambda state, name: replace(state, output_name=name),
        lambda state: [*state.outputs],
    ),
    "runtime": Setting(
        "against",
        lambda state: state.runtime,
        lambda state, runtime: replace(state, runtime=runtime),
        lambda state: state.user_runtimes,
        is_runtime=True,
    ),
}


def diagnoser(
    case: Case | PathLike | None = None, observed: Any = None, runtime: RuntimeLike | None = None
) -> Diagnoser:
    """Open a widget for `diagnose`. The case and the output can also be pasted or uploaded.

    Parameters
    ----------
    case : Case or path, optional
    observed : optional
        An array, a path, text, or the name of one of the case's recorded outputs.
    runtime : Runtime or str, optional
        The default is the case's own runtime, or else acl-neon.

    Returns
    -------
    Diagnoser
    """
    if isinstance(case, str | os.PathLike):
        case = Case.load(case)
    if not isinstance(case, Case | None):
        actual = type(case).__name__
        raise ValueError(f"case must be a Case, such as ax.add(a, b), or its file; got {actual}")
    model = case.get_runtime(runtime) if case else find_runtime(runtime or DEFAULT_RUNTIME)
    state = DiagnoserState(None, model, {PASTED_TEXT: ""}, PASTED_TEXT, (model,))
    state = state.open_case(case, uses_case_runtime=False) if case else state
    if isinstance(observed, str) and RECORDED_PREFIX + observed in state.outputs:
        state = replace(state, output_name=RECORDED_PREFIX + observed)
    elif observed is not None:
        is_text = isinstance(observed, str) and "\n" in observed
        is_editable = is_text and len(observed) <= _MAX_INITIAL_TEXT_LENGTH
        state = state.add_output(PASTED_TEXT if is_editable else USER_OUTPUT, observed)
    return Diagnoser(state)


class Diagnoser(Live):
    """The widget that `diagnoser` returns. `diagnosis` is the Diagnosis shown, or None."""

    def __init__(self, state: DiagnoserState) -> None:
        self.state = state
        self.diagnosis: Diagnosis | None = None
        self._arguments: tuple[object, ...] = ()  # of `diagnosis`
        self._element: Shape | None = None
        self._has_failed_upload = False
        self.controls = {
            name: create_control(name, setting, setting.label, partial(self.set, name))
            for name, setting in _SETTINGS.items()
        }
        self.case_upload = self._create_upload(_load_case, label="Upload case", accept=".npz")
        self.output_upload = self._create_upload(
            lambda state, upload: state.add_output(f"file {upload.name}", upload),
            label="Upload output",
        )
        self.text_area = self._create_upload(
            lambda state, upload: state.add_output(PASTED_TEXT, upload.content.decode()),
            label=_PROMPT,
            is_text_area=True,
            initial_text=state.outputs[PASTED_TEXT],
        )
        self.tabs = create_tabs([DIFFERENCES_TAB, REPRODUCER_TAB])
        super().__init__(self._build_items, [self.tabs], self._handle_click)
        pickers = (control.widget for control in self.controls.values())
        row = create_row(self.case_upload, self.output_upload, *pickers)
        self.children = [ipywidgets.VBox([row, self.text_area, self.tabs]), self.output]
        self.add_class("ax-explorer")

    def set(self, name: str, value: Any) -> None:
        """Change a control.

        Parameters
        ----------
        name : str
            "observed" or "runtime".
        value : object
        """
        setting = _SETTINGS[parsing.parse_choice("name", name, _SETTINGS)]
        self.update(lambda: setattr(self, "state", setting.apply_value(self.state, value)))

    def synchronize_controls(self) -> None:
        for control in self.controls.values():
            control.synchronize(self.state)

    def _create_upload(
        self, apply_upload: Callable[[DiagnoserState, Upload], DiagnoserState], **traits: Any
    ) -> UploadWidget:
        def handle_upload(get_upload: Callable[[], Upload]) -> None:
            self._has_failed_upload = True
            self.state = apply_upload(self.state, get_upload())
            self._has_failed_upload = False

        return UploadWidget(lambda getter: self.update(partial(handle_upload, getter)), **traits)

    def _update_diagnosis(self, case: Case, observed: Any) -> Diagnosis:
        arguments = case, self.state.runtime, observed
        if self.diagnosis and all(a is b for a, b in zip(arguments, self._arguments, strict=True)):
            return self.diagnosis
        self.diagnosis, self._arguments, self._element = None, arguments, None
        if self.state.output_name == PASTED_TEXT:
            observed = parse_text_dump(observed, case.output, case.shape)
        elif isinstance(observed, Upload):
            observed = parse_dump(observed.content, case.output, case.shape, filename=observed.name)
        self.diagnosis = diagnosis = diagnose(case, observed, self.state.runtime)
        return diagnosis

    def _build_items(self) -> Iterator[Any]:
        case, name = self.state.case, self.state.output_name
        observed = self.state.outputs[name]
        has_output = name != PASTED_TEXT or bool(observed.strip())
        if self._has_failed_upload:  # the last verdict would read as that of the new file
            self._has_failed_upload, self.diagnosis = False, None
        elif case is None:
            prefix = f"Received {name}. " * has_output
            yield Notice(f"{prefix}Upload a case file (.npz), or call diagnoser(case).")
        elif not has_output:
            self.diagnosis = None
            yield Notice(f"Paste or upload what your kernel computed, of shape {case.shape}.")
            yield case
        else:
            yield from self._build_diagnosis_items(self._update_diagnosis(case, observed))

    def _build_diagnosis_items(self, diagnosis: Diagnosis) -> Iterator[Any]:
        yield Notice(diagnosis.sentence, _SEVERITIES.get(diagnosis.verdict, "warning"))
        if self.tabs.value == REPRODUCER_TAB:
            yield from _build_reproducer_items(diagnosis)
            return
        yield from diagnosis.notes()
        if diagnosis.differences:
            yield diagnosis.chart(self._element)
            yield build_aligned_table(diagnosis.trace(self._element))

    def _handle_click(self, click: Click) -> None:
        if diagnosis := self.diagnosis:
            output_slice = TensorSlice(diagnosis.case.shape, self._element or diagnosis.example)
            element = find_clicked_cell(output_slice, click)
            self._element = diagnosis.distribution.find_largest_error(
                element, output_slice.hidden_axes
            )


class _DownloadLinks:
    def __init__(self, files: Mapping[str, bytes]) -> None:
        self.files = {n: data for n, data in files.items() if len(data) <= _MAX_DOWNLOAD_BYTES}

    def __repr__(self) -> str:
        return f"Download: {', '.join(self.files)}"

    def _repr_html_(self) -> str:
        links = (
            f'<a download="{escape(name)}" style="color:var(--jp-content-link-color)" '
            f'href="data:application/octet-stream;base64,{base64.b64encode(data).decode()}">'
            f"{escape(name)}</a>"
            for name, data in self.files.items()
        )
        return f"Download: {' · '.join(links)}"


def _load_case(state: DiagnoserState, upload: Upload) -> DiagnoserState:
    return state.open_case(Case.load(upload.content))


def _build_reproducer_items(diagnosis: Diagnosis) -> Iterator[Any]:
    if reproducer := diagnosis.smallest:
        yield reproducer.title()
        yield _DownloadLinks(reproducer.build_files())
        is_short = len(reproducer.test) < _MAX_CODE_LENGTH
        yield Code(reproducer.test) if is_short else "Its test is too long to show."
    else:
        yield f"There is no smallest case: {diagnosis.no_smallest_reason}."

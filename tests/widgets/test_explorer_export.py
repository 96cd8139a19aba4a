"""The explorer's code and saved file hold the case on screen."""

import pytest

import acl_explore as ax
from tests.widgets.explorer_cases import create_case, execute_code, remove_sources


def test_reference_is_shown_and_saved_when_only_neon_rejects():
    explorer = ax.explore(create_case())
    explorer.set("scale", 0.3)
    assert "rejects this case" in explorer.text
    assert explorer.case.analyse("acl-reference").title() in explorer.text
    assert execute_code(explorer).analyse().title() in explorer.text


@pytest.mark.parametrize("shape", [(5, 19), (50, 50)])
@pytest.mark.parametrize("transform", [remove_sources, lambda case: case])
def test_code_and_saved_case_reproduce_the_screen(tmp_path, monkeypatch, shape, transform):
    monkeypatch.chdir(tmp_path)
    explorer = ax.explore(transform(create_case(shape)), view="code")
    explorer.save_button.click()  # a stale file, which the code must not read
    explorer.set("a.scale", 0.02)
    explorer.set("runtime", "acl-reference@24.11")
    explorer.set("what_if.rounding", "FLOOR")
    explorer.file_name.value = "edited.npz"
    explorer.save_button.click()
    explorer.show("error")
    expected = explorer.case.analyse(ax.what_if("acl-reference@24.11", rounding="FLOOR"))
    assert expected.title() in explorer.text
    for case in (execute_code(explorer), ax.Case.load("edited.npz")):
        assert case.run() == expected.result and repr(case.analyse()) == repr(expected)
        reopened = ax.explore(case, view="error")
        assert reopened.text == explorer.text
        assert reopened.panel.controls["what_if.rounding"].dropdown.value == "FLOOR"


@pytest.mark.parametrize(
    ("typed", "saved"),
    [("", "case.npz"), ("  ", "case.npz"), ("a.npz ", "a.npz"), ("b", "b.npz"), (".", "case.npz")],
)
def test_save_accepts_typed_names_and_never_overwrites(tmp_path, monkeypatch, typed, saved):
    monkeypatch.chdir(tmp_path)
    explorer = ax.explore(case := create_case(), view="code")
    explorer.file_name.value = typed
    explorer.save_button.click()
    explorer.set("out.offset", 3)
    explorer.save_button.click()
    assert "exists already" in explorer.text and ax.Case.load(saved) == case

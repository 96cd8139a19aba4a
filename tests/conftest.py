"""The Hypothesis profile, and the checks that no test is skipped unnoticed."""

import os
import platform
from importlib.util import find_spec

import pytest
from hypothesis import HealthCheck, settings

# A skip reason with this prefix names something that CI cannot install: a CPU feature, the
# published models or a download.
OPTIONAL_SKIP_PREFIX = "optional: "
ORACLE_MODULES = ("ai_edge_litert", "onnxruntime")

settings.register_profile(
    "quick",
    max_examples=int(os.environ.get("HYPOTHESIS_EXAMPLES", 60)),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption(
        "--forbid-skips",
        action="store_true",
        help=f"fail on a skip whose reason does not start with {OPTIONAL_SKIP_PREFIX!r}",
    )


def fail_unexpected_skip(report, config):
    """Under --forbid-skips, turn a skipped `report` into a failure unless it is optional."""
    if report.skipped and config.getoption("forbid_skips") and not hasattr(report, "wasxfail"):
        path, line_number, message = report.longrepr
        reason = message.removeprefix("Skipped: ")
        if not reason.startswith(OPTIONAL_SKIP_PREFIX):
            report.outcome = "failed"
            report.longrepr = f"{path}:{line_number}: unexpected skip: {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return fail_unexpected_skip((yield), item.config)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report(collector):
    return fail_unexpected_skip((yield), collector.config)


def pytest_terminal_summary(terminalreporter):
    if missing_modules := [name for name in ORACLE_MODULES if not find_spec(name)]:
        terminalreporter.section("INCOMPLETE TEST RUN", yellow=True, bold=True)
        terminalreporter.line(
            f"No live comparison ran against {' or '.join(missing_modules)}: not installed for "
            f"Python {platform.python_version()} on {platform.system()} {platform.machine()}. "
            "The `test` extra installs both for Python 3.14 on Linux x86_64."
        )

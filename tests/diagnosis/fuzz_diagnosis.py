"""Diagnoses noise on edge cases of every operator, and builds every part of each report.

`python -m tests.diagnosis.fuzz_diagnosis [seed] [count]` prints each crash and false cause.
"""

import sys
import traceback
from collections import Counter

import numpy as np

import acl_explore as ax
from acl_explore.core.operator_schema import Category, get_operators
from tests.diagnosis.faults.injectors import add_noise


def check_case(case, rng):
    """Return the verdict for noise. A minimal example may be explained on weak evidence."""
    expected = case.run().codes
    diagnosis = ax.diagnose(case, add_noise(expected, rng))
    for report in (diagnosis, ax.diagnose(case, np.flip(expected))):
        report._repr_html_(), report.to_json(), report.smallest and report.smallest.build_files()
    if diagnosis.findings and diagnosis.differences and not diagnosis.has_weak_evidence:
        print(case.op, f"{diagnosis.differences}/{diagnosis.compared}", diagnosis.sentence)
    return diagnosis.verdict + ", on weak evidence" * diagnosis.has_weak_evidence


def main(seed=0, count=5):
    rng, verdict_counts = np.random.default_rng(seed), Counter()
    for op, operator in get_operators().items():
        if operator.category is Category.RECURRENT:  # a diagnosis takes many seconds
            continue
        for case in ax.testing.generate_cases(op, count=count, seed=seed):
            try:
                verdict_counts[check_case(case, rng)] += 1
            except Exception:
                print(case.title(), case.shape, case.dtypes, traceback.format_exc(-4))
    print(dict(verdict_counts))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

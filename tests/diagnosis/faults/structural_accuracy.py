"""Measures how many structural bugs are explained, and lists every other outcome.

python -m tests.diagnosis.faults.structural_accuracy [set] [seed count] [filter] [first seed]

The set is development or held-out.
"""

import re
import sys
import time
from collections import Counter
from itertools import product

import numpy as np

import acl_explore as ax
from tests.diagnosis.faults.held_out_bugs import HELD_OUT_BUGS
from tests.diagnosis.faults.more_structural_bugs import MORE_DEVELOPMENT_BUGS
from tests.diagnosis.faults.structural_bugs import DEVELOPMENT_BUGS

BUG_SETS = {"development": DEVELOPMENT_BUGS | MORE_DEVELOPMENT_BUGS, "held-out": HELD_OUT_BUGS}


def diagnose_bug(name, bug, seed):
    kernel = bug.create_kernel(np.random.default_rng([seed, *name.encode()]))
    return ax.diagnose(kernel.case, bug.compute_output(kernel), "acl-neon")


def classify_diagnosis(bug, diagnosis):
    """Return the verdict, or "other wording" if no finding matches the bug's phrase."""
    if diagnosis.findings and not any(re.search(bug.phrase, f.text) for f in diagnosis.findings):
        return "other wording"
    return diagnosis.verdict


def main(set_name="development", seed_count=1, name_filter="", first_seed=0):
    counts, seeds = Counter(), range(int(first_seed), int(first_seed) + int(seed_count))
    for (name, bug), seed in product(BUG_SETS[set_name].items(), seeds):
        if re.search(name_filter, name):
            start = time.process_time()
            diagnosis = diagnose_bug(name, bug, seed)
            counts[outcome := classify_diagnosis(bug, diagnosis)] += 1
            seconds = time.process_time() - start
            print(f"{outcome:16} {seconds:4.1f} s  {name} [{seed}]: {diagnosis.sentence}")
    print(dict(counts))


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Run the studies, and fail if an interval's coverage or a test's size is out of range."""

import argparse
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from calibration.measure import measure
from calibration.studies import STUDIES

GUARANTEES = Path(__file__).parents[2] / "docs" / "reference" / "guarantees.md"
HEADING = "| Study | Coverage of 95% intervals | Size of 5% tests |\n| --- | --- | --- |\n"


def table_row(study, cells):
    kinds = ([str(x) for x in cells if x.is_interval == kind] for kind in (True, False))
    return f"| {study.name} | {' | '.join(map(', '.join, kinds))} |\n"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only studies whose names match")
    parser.add_argument("--repeats", type=int, help="in place of each study's own number")
    parser.add_argument("--write", action="store_true", help="update the manual's table")
    arguments = parser.parse_args()
    studies = [study for study in STUDIES if re.search(arguments.pattern, study.name)]
    page, failures = GUARANTEES.read_text("utf-8"), 0
    rows = dict(re.findall(r"^(?=\| (.*?) \|)(.*\n)", page, re.MULTILINE))
    with ProcessPoolExecutor() as pool:
        results = pool.map(partial(measure, repeats=arguments.repeats), studies)
        for study, cells in zip(studies, results, strict=True):
            rows[study.name] = table_row(study, cells)
            print(rows[study.name], end="", flush=True)
            for cell in (cell for cell in cells if not cell.passes):
                failures += 1
                print(f"  FAILS: {cell} ± {100 * cell.error:.1f}, {cell.unanswered:.0%} unanswered")
    if arguments.write:
        table = HEADING + "".join(rows.get(study.name, "") for study in STUDIES)
        old = re.escape(HEADING) + r"(\|.*\n)*"
        GUARANTEES.write_text(re.sub(old, lambda _: table, page), "utf-8")
    print(f"{len(studies)} studies; {failures} cells fail")
    return 1 if failures or not studies else 0


if __name__ == "__main__":
    sys.exit(main())

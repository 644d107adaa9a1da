"""Generate hard problems of every kind, and count how many surefit gets right.

    python benchmarks/hard_problems.py [--each 300] [--first-seed 0] [kind ...]

Answers come from 80-digit arithmetic and a linear program. A fit is right if its coefficients,
standard errors and deviance are within 1e-8; so is an error that truly says no estimate exists.
"""

import argparse
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import hard


def inferred(case):
    try:
        return hard.judge(hard.generate(*case))
    except Exception as error:
        return "wrong", repr(error)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=list(hard.KINDS))
    parser.add_argument("--each", type=int, default=300)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments, totals = parser.parse_args(), Counter()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.each)
    with ProcessPoolExecutor() as pool:
        for kind in arguments.kinds:
            results = list(pool.map(inferred, [(kind, seed) for seed in seeds], chunksize=5))
            counts = Counter(outcome for outcome, _ in results)
            totals += counts
            print(f"{kind:22}", dict(counts), flush=True)
            for seed, (outcome, reason) in zip(seeds, results, strict=True):
                if outcome != "right":
                    print(f"    seed {seed}: {outcome}: {reason[:160]}")
    print(", ".join(f"{totals[outcome]} {outcome}" for outcome in ("right", "refused", "wrong")))
    return bool(totals["wrong"])


if __name__ == "__main__":
    sys.exit(main())

"""Prints the figures of docs/reliability.md, and below them what each miss was."""

import argparse
from collections import Counter

from apps.measuring import INSTALLED, Result, measure, names
from benchmarks.rig import scratch_rig

COLUMNS = [
    *("Application", "Tables", "Questions", "Own values", "Erased", "Handed over", "Complete"),
    *("Falsely complete", "Others' destroyed", "Others' handed over", "Secrets handed over"),
]


def cells(name: str, result: Result) -> list[object]:
    score = result.score
    shares = (1 - len(each) / score.values for each in (score.not_erased, score.not_handed_over))
    wrong = score.false_complete, score.others_destroyed, score.others_handed_over
    return [
        *(name, result.tables, result.questions, score.values, *(f"{k:.0%}" for k in shares)),
        *(score.complete, *map(len, (*wrong, score.secrets_handed_over))),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="make apps")
    parser.add_argument("--only", nargs="+", choices=names(), default=names())
    with scratch_rig() as rig:
        results = {name: measure(rig.server, name) for name in parser.parse_args().only}
    for row in (COLUMNS, ["---"] * len(COLUMNS), *(cells(*each) for each in results.items())):
        print("|", " | ".join(map(str, row)), "|")
    for name, result in results.items():
        (INSTALLED / name / "upkeep.toml").write_text(result.draft)
        print(f"\n{name}: before the erasure {result.before}, and after it {result.after}")
        for what, found in vars(result.score).items():
            if found and isinstance(found, list):
                print(f"  {what}: {dict(Counter(found))}")


main()

"""Usage: python -m benchmarks [GROUP...]. Exits with 1 if a goal is missed."""

import sys

import click

from benchmarks import building, commands, first_step, fixing, retargeting
from benchmarks.measure import Result
from tf_blackwell.core.console import say, table

_GROUPS = {
    "matrix": commands.matrix,
    "doctor": commands.doctor,
    "audit": retargeting.audit,
    "retarget": retargeting.retarget,
    "first-step": first_step.first_step,
    "fix": fixing.fix,
    "team": fixing.with_a_teammates_wheel,
    "requirements": building.with_requirements,
    "setup": commands.setup,
    "buildx": building.with_buildx,
    "build": building.classic,
}


def _row(result: Result) -> tuple[str, ...]:
    verdict = (
        "" if result.goal is None else f"{result.goal:.3g} {'MISSED' if result.missed else 'met'}"
    )
    ours, theirs = (f"{value:.2f} {result.unit}" for value in (result.value, result.baseline_value))
    return result.job, ours, result.baseline, theirs, f"{result.ratio:.3g}", verdict


@click.command()
@click.argument("groups", nargs=-1, type=click.Choice(list(_GROUPS)))
def main(groups: tuple[str, ...]) -> None:
    results = []
    for group in groups or _GROUPS:
        for result in _GROUPS[group]():
            say(table([_row(result)]))
            results.append(result)
    print(table([("JOB", "", "BASELINE", "", "RATIO", "GOAL"), *map(_row, results)]))
    sys.exit(any(result.missed for result in results))


if __name__ == "__main__":
    main()

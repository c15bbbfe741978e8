"""`report`: write a study's page, tables and charts from whatever has finished."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from mgda_pl.cli import COMMANDS
from mgda_pl.study.ledger import Ledger
from mgda_pl.study.page import write_report
from mgda_pl.study.tables import Results


def run(args: Sequence[str], started: float) -> None:
    parser = argparse.ArgumentParser("mgda-pl report", description=COMMANDS["report"])
    folder = parser.add_mutually_exclusive_group(required=True)
    folder.add_argument("folder", type=Path, nargs="?", help="the study's folder")
    folder.add_argument("--output", type=Path, help="the same, as `study` names it")
    options = parser.parse_args(args)
    report(Ledger((options.folder or options.output).expanduser()))


def report(ledger: Ledger) -> Results:
    results = write_report(ledger)
    print(f"\n{results.markdown()}\nReport: {ledger.folder / 'report.html'}")
    return results

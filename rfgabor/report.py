"""python -m rfgabor.report SWEEP_DIR: compare the runs in a folder, finished or not."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from rfgabor.errors import InputError


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m rfgabor.report", description="Compare the runs of a sweep.")
    parser.add_argument("sweep_dir", type=Path, help="the folder that holds the run folders")
    parser.add_argument("--metric", help="the score to pick and compare by, such as auroc, accuracy or dice")
    parser.add_argument("--sync", action="store_true", help="upload the offline wandb runs and this report's tables")
    parser.add_argument("--dashboard", action="store_true", help="save a wandb workspace for the sweep")
    options = parser.parse_args(arguments)

    from rfgabor.reports import dashboard
    from rfgabor.reports.sweep import write_report

    try:
        report = write_report(options.sweep_dir.expanduser(), options.metric)
        report.show()
        if options.sync:
            project, entity = dashboard.destination(report)
            dashboard.log_report(report, project, report.sweep.group, "offline", entity)
            print(f"Runs uploaded to wandb: {dashboard.sync(report)}")
        if options.dashboard:
            print(f"Dashboard: {dashboard.save_dashboard(report, *dashboard.destination(report))}")
    except InputError as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()

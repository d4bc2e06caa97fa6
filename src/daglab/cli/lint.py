"""The `daglab examine` command."""

import signal
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from daglab.errors import DaglabError, format_os_error

EXIT_ERRORS_FOUND = 1
EXIT_LINT_FAILED = 2


def examine_directory(
    directory: Annotated[
        Path, Argument(metavar="DIR", help="The directory that contains the DAG files.")
    ],
    html_path: Annotated[
        Path | None,
        Option(
            "--html",
            metavar="FILE",
            help="Also write the findings and the asset lineage to this HTML file.",
        ),
    ] = None,
    variables_path: Annotated[
        Path | None,
        Option(
            "--variables",
            metavar="FILE",
            help="A JSON file with the Airflow Variables that the DAG files read at parse time.",
        ),
    ] = None,
) -> None:
    """Find faults in a directory of DAG files. This runs their top-level code, but no tasks."""
    from daglab.lint.findings import Severity
    from daglab.lint.linter import lint_directory, read_variables
    from daglab.lint.report import CODE_EXECUTION_NOTICE, render_html, render_text

    # Exit by raising SystemExit, so that the temporary Airflow is stopped.
    for signal_number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(
            signal_number, lambda received_signal, _frame: sys.exit(128 + received_signal)
        )
    try:
        if html_path:
            _validate_html_path(html_path)
        variables = read_variables(variables_path) if variables_path else {}
        print(f"Examining a copy of {directory}. {CODE_EXECUTION_NOTICE}\n", flush=True)
        report = lint_directory(directory, variables, include_lineage=html_path is not None)
        print(render_text(report))
        if html_path:
            html_path.write_text(render_html(report), encoding="utf-8")
            print(f"Wrote the HTML report to {html_path}.")
    except (DaglabError, OSError) as error:
        print(format_os_error(error) if isinstance(error, OSError) else error, file=sys.stderr)
        raise Exit(EXIT_LINT_FAILED) from None
    raise Exit(EXIT_ERRORS_FOUND if report.count_findings(Severity.ERROR) else 0)


def _validate_html_path(path: Path) -> None:
    """Raise DaglabError unless `path` has an HTML extension and its directory exists."""
    if path.suffix not in (".html", ".htm"):
        raise DaglabError(f"The --html file name must end in .html, but got {path}.")
    if not path.parent.is_dir():
        raise DaglabError(
            f"Cannot write {path}, because the directory {path.parent} does not exist. Create the "
            "directory, or pass a different path to --html."
        )

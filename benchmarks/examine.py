"""Times `daglab examine` on Airflow's example DAGs, and on four copies of them."""

import re
import shutil
import subprocess
import tempfile
from importlib.util import find_spec
from pathlib import Path

from benchmarks.measurement import DAGLAB_COMMAND, measure_seconds, print_table
from daglab.analysis.dag_definitions import find_dag_definitions, get_airflow_name
from daglab.analysis.module import Module

AIRFLOW_DIRECTORY = Path(find_spec("airflow").origin).parent
EXAMPLE_DIRECTORIES = {"core": "example_dags", "standard": "providers/standard/example_dags"}


def copy_examples(directory: Path, copy_count: int) -> None:
    """Write `copy_count` copies of the example DAGs to `directory`, with distinct DAG ids."""
    for copy_index in range(copy_count):
        for name, relative_path in EXAMPLE_DIRECTORIES.items():
            target_directory = directory / f"{name}_{copy_index}"
            ignore_caches = shutil.ignore_patterns("__pycache__")
            shutil.copytree(
                AIRFLOW_DIRECTORY / relative_path, target_directory, ignore=ignore_caches
            )
            if copy_index > 0:
                for path in target_directory.rglob("*.py"):
                    path.write_text(rename_dags(path.read_text("utf-8"), f"_{copy_index}"), "utf-8")


def rename_dags(source: str, suffix: str) -> str:
    """Return `source` with `suffix` appended to each DAG id that static analysis finds."""
    module = Module("", source)
    for dag in find_dag_definitions(module):
        if dag.dag_id and get_airflow_name(module, dag.call.func) in ("DAG", "dag"):
            source = re.sub(rf"(?<![.\w]){re.escape(dag.dag_id)}\b", dag.dag_id + suffix, source)
    return source


def measure_examine(copy_count: int, with_html: bool) -> list[object]:
    """Return a table row: the title, the number of Python files, and the seconds."""
    with tempfile.TemporaryDirectory() as temp_directory:
        dag_directory = Path(temp_directory, "dags")
        copy_examples(dag_directory, copy_count)
        file_count = len(list(dag_directory.rglob("*.py")))
        title = f"{copy_count} x the examples"
        command = [*DAGLAB_COMMAND, "examine", str(dag_directory)]
        if with_html:
            title += ", with `--html`"
            command += ["--html", f"{temp_directory}/page.html"]

        def run_examine() -> None:
            process = subprocess.run(command, capture_output=True, text=True)
            assert re.search(r"found [\d,]+ DAGs", process.stdout), process.stderr

        return [title, file_count, f"{measure_seconds(run_examine):.1f}"]


def main() -> None:
    """Print the duration of `daglab examine` for each input size, with and without `--html`."""
    cases = ((1, False), (1, True), (4, False))
    print_table(
        ["Input", "Files", "Seconds"],
        (measure_examine(copy_count, with_html) for copy_count, with_html in cases),
    )


if __name__ == "__main__":
    main()

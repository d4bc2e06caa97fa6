"""Edit to result in the containers and on the local stack, alternating. Prints a Markdown table.

It needs a Docker engine. DAGLAB_IMAGE can name an image that is built already.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from benchmarks.measurement import (
    DAGLAB_COMMAND,
    format_median,
    format_ratio,
    print_table,
)
from support.compose import ComposeProject, ensure_image, find_compose_command
from support.installation import build_clean_environment, copy_checkout, run_command, run_stack

# The host and the containers run this in the course directory. It omits the first edit's time.
MEASURE_SCRIPT = """
import sys, time
from benchmarks import chain, measurement
with measurement.capture_displays():
    seconds = [chain.measure_edit(time.time_ns() % 10**6) for _ in range(int(sys.argv[1]) + 1)]
print(seconds[1:])
"""


def measure_on_host(directory: Path, edit_count: int) -> list[float]:
    """Return the seconds of each of `edit_count` edits on a local stack in `directory`."""
    environment = build_clean_environment()
    with run_stack(list(DAGLAB_COMMAND), directory, environment):
        output = run_command(
            sys.executable, "-c", MEASURE_SCRIPT, str(edit_count), cwd=directory, env=environment
        )
    return json.loads(output)


def measure_in_containers(directory: Path, image: str, edit_count: int) -> list[float]:
    """Return the seconds of each of `edit_count` edits in containers of `image`."""
    with ComposeProject(directory, image) as project:
        project.start_services()
        return json.loads(project.run_python("-c", MEASURE_SCRIPT, str(edit_count)))


def main() -> None:
    """Alternate rounds on the host and in containers; print the median edit durations."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--edits", type=int, default=5, help="the number of edits in each round")
    options = parser.parse_args()
    if not find_compose_command():
        sys.exit("This benchmark needs a Docker engine with Compose.")
    local_seconds: list[float] = []
    container_seconds: list[float] = []
    with tempfile.TemporaryDirectory() as temp_directory:
        image = ensure_image(copy_checkout(Path(temp_directory, "image")))
        for round_index in range(options.rounds):
            local_seconds += measure_on_host(
                copy_checkout(Path(temp_directory, f"local-{round_index}")), options.edits
            )
            directory = copy_checkout(Path(temp_directory, f"containers-{round_index}"))
            container_seconds += measure_in_containers(directory, image, options.edits)
    cells = [
        "Edit to result, s",
        format_median(local_seconds),
        format_median(container_seconds),
        format_ratio(container_seconds, local_seconds),
    ]
    print_table(["Measure", "Local", "Containers", "Ratio"], [cells])


if __name__ == "__main__":
    main()

"""`daglab gradescope`: creates the zip archive from which Gradescope builds its container."""

import json
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from daglab.authoring.handout import assemble_course, create_staging_directory
from daglab.course import Course
from daglab.errors import DaglabError
from daglab.file_io import write_atomic

SCRIPTS_DIRECTORY = Path(__file__).with_name("gradescope")


def create_autograder(
    course: Course, lessons: Sequence[int], points: Mapping[str, float], output_path: Path
) -> None:
    """Write a zip to `output_path` with daglab and all checks of `lessons`, but no solutions.

    `points` maps each exercise id to its maximum score.
    """
    if output_path.suffix.lower() != ".zip":
        raise DaglabError(f"Gradescope needs a zip file, but {output_path} does not end in .zip.")
    with create_staging_directory(output_path) as staging_directory:
        source_directory = staging_directory / "source"
        assemble_course(course, lessons, source_directory / "daglab", include_hidden=True)
        for script_name in ("setup.sh", "run_autograder"):
            # Text mode converts the CRLF line endings of a Windows checkout.
            script = (SCRIPTS_DIRECTORY / script_name).read_text(encoding="utf-8")
            write_atomic(source_directory / script_name, script, 0o777)
        points_lines = [
            f"{json.dumps(item_id)} = {max_points}" for item_id, max_points in points.items()
        ]
        write_atomic(source_directory / "marking.toml", "\n".join(["[points]", *points_lines, ""]))
        archive_path = shutil.make_archive(str(source_directory), "zip", source_directory)
        Path(archive_path).rename(output_path)

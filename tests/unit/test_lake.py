"""The source of the helper module lake.py. tests/live/stack runs it against MinIO."""

import nbformat
import pytest

from support import COURSE, ROOT


@pytest.mark.parametrize("directory_name", ["solutions", "notebooks"])
def test_lesson_shows_current_source(directory_name):
    cell_sources = [
        cell.source
        for path in (ROOT / directory_name).glob("*.ipynb")
        for cell in nbformat.read(path, as_version=4).cells
        if cell.source.startswith("%%dag lake.py\n")
    ]
    lake_source = COURSE.get_shared_path("lake.py").read_text().rstrip()
    assert cell_sources == [f"%%dag lake.py\n{lake_source}"]

"""Locates the daglab package and the course that is shipped with it."""

from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).resolve().parents[1]


def get_shipped_root() -> Path:
    """Return the root of the shipped course: material/ in an installed wheel, or the clone."""
    material_directory = PACKAGE_DIRECTORY / "material"
    return material_directory if material_directory.is_dir() else PACKAGE_DIRECTORY.parents[1]

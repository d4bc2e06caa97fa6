"""The cache that all workspaces share: MinIO, PostgreSQL and an empty metadata database."""

import asyncio
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from importlib import metadata
from pathlib import Path

from filelock import FileLock
from platformdirs import user_data_path

from daglab.errors import DaglabError
from daglab.stack.settings import build_airflow_environment
from daglab.workspace import Workspace

MINIO_VERSION = "2025.01.20.14.49.07"
POSTGRES_VERSION = "18.6"
_MAX_ERROR_CHARACTERS = 2000


def get_cache_directory() -> Path:
    """Return DAGLAB_DATA, or else daglab's directory in the user's data directory."""
    return Path(os.environ.get("DAGLAB_DATA") or user_data_path("daglab"))


def _ensure_cached(name: str, description: str, build_file: Callable[[Path], Path]) -> Path:
    """Return the path of the cache entry `name`, building it first if it is missing.

    `build_file` receives a temporary directory and returns a file in it, which is renamed into the
    cache atomically. `description` is printed before the build.
    """
    path = get_cache_directory() / name
    if path.exists():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{path}.lock"), tempfile.TemporaryDirectory(dir=path.parent) as build_directory:
        if not path.exists():  # another process may have built it while this one waited
            print(f"{description} (first start only)...", file=sys.stderr)
            build_file(Path(build_directory)).replace(path)
    return path


def _install_conda_package(
    package: str, version: str, prefix: Path, with_dependencies: bool = True
) -> None:
    """Install `version` of the conda-forge `package` into the directory `prefix`."""

    async def solve_and_install() -> None:
        import rattler

        records = await rattler.solve(
            ["conda-forge"],
            [f"{package}=={version}"],
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        if not with_dependencies:
            records = [record for record in records if record.name.normalized == package]
        await rattler.install(records, prefix, execute_link_scripts=False, show_progress=False)

    try:
        # In a Jupyter kernel, the main thread already has a running event loop.
        with ThreadPoolExecutor() as executor:
            executor.submit(asyncio.run, solve_and_install()).result()
    except Exception as error:  # rattler's exceptions have no common base class
        raise DaglabError(
            f"Cannot install {package} {version} from conda-forge: {error}\n"
            "Run the same command again to retry."
        ) from error


def ensure_minio() -> Path:
    """Return the path of the MinIO executable, downloading it first if necessary."""

    def download_executable(build_directory: Path) -> Path:
        _install_conda_package(
            "minio-server", MINIO_VERSION, build_directory, with_dependencies=False
        )
        return build_directory / "bin" / "minio"

    return _ensure_cached(
        f"minio-{MINIO_VERSION}", "Downloading MinIO from conda-forge", download_executable
    )


def ensure_postgres() -> Path:
    """Return the installation prefix of PostgreSQL, downloading it first if necessary.

    The executables contain their prefix, so it cannot be renamed after the installation. A marker
    file next to it records that the installation is complete.
    """
    prefix = get_cache_directory() / f"postgresql-{POSTGRES_VERSION}"

    def install_postgres(build_directory: Path) -> Path:
        shutil.rmtree(prefix, ignore_errors=True)
        _install_conda_package("postgresql", POSTGRES_VERSION, prefix)
        marker_path = build_directory / "complete"
        marker_path.touch()
        return marker_path

    _ensure_cached(
        f"{prefix.name}.whole", "Downloading PostgreSQL from conda-forge", install_postgres
    )
    return prefix


def ensure_database_template() -> Path:
    """Return the path of an empty, migrated metadata database, creating it first if necessary."""

    def create_database(build_directory: Path) -> Path:
        migration_result = subprocess.run(
            [sys.executable, "-P", "-m", "airflow", "db", "migrate"],
            env=build_airflow_environment(Workspace(build_directory), build_directory),
            capture_output=True,
            text=True,
        )
        if migration_result.returncode:
            raise DaglabError(
                f"Cannot create the metadata database: `airflow db migrate` exited with code "
                f"{migration_result.returncode}.\n{migration_result.stderr[-_MAX_ERROR_CHARACTERS:]}"
            )
        template_path = build_directory / "empty.db"
        with closing(sqlite3.connect(build_directory / "airflow.db")) as database:
            database.execute("VACUUM INTO ?", [str(template_path)])
        return template_path

    return _ensure_cached(
        f"airflow-{metadata.version('apache-airflow')}.db",
        "Creating Airflow's metadata database",
        create_database,
    )


def populate_cache() -> None:
    """Build every cache entry. Afterwards, a start needs no network and only reads the cache."""
    ensure_minio()
    ensure_postgres()
    ensure_database_template()

"""A course directory that was renamed, or that has missing or corrupt files."""

import shutil
from types import SimpleNamespace

import pytest

import daglab
from daglab.errors import DaglabError, StackError
from daglab.stack import lifecycle, processes
from daglab.stack.services import AIRFLOW, MINIO
from daglab.workspace import Workspace

pytestmark = pytest.mark.slow


def test_stop_after_copy_and_rename(cli_workspace):
    lifecycle.start_services(cli_workspace, [MINIO])
    minio_processes = processes.find_processes(cli_workspace, "minio")
    assert minio_processes
    copy_root = cli_workspace.root.with_name("copy")
    shutil.copytree(cli_workspace.root, copy_root, symlinks=True)
    lifecycle.stop_services(Workspace(copy_root))
    assert all(map(processes.is_alive, minio_processes))
    renamed_root = cli_workspace.root.rename(cli_workspace.root.with_name("renamed"))
    lifecycle.stop_services(Workspace(renamed_root))
    assert not any(map(processes.is_alive, minio_processes))


def test_reset_recovers_from_corrupt_files(cli_workspace, capsys, monkeypatch):
    lifecycle.start_services(cli_workspace, [AIRFLOW, MINIO])
    (cli_workspace.state_directory / "connection.json").write_text("")
    with pytest.raises(StackError, match=r"connection\.json is corrupt"):
        daglab.status()
    lifecycle.stop_services(cli_workspace)

    database_path = cli_workspace.state_directory / "airflow" / "airflow.db"
    database_path.write_bytes(database_path.read_bytes()[:5000])
    for journal_path in database_path.parent.glob("airflow.db-*"):
        journal_path.unlink()
    with pytest.raises(DaglabError, match=r"airflow\.db is corrupt.*reset"):
        lifecycle.start_services(cli_workspace, [AIRFLOW, MINIO])
    with monkeypatch.context() as patch, pytest.raises(DaglabError, match="only 0 MB free"):
        patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
        lifecycle.start_services(cli_workspace, [AIRFLOW, MINIO])

    shutil.rmtree(cli_workspace.dags)
    cli_workspace.run_cli("reset")
    lifecycle.start_services(cli_workspace, [AIRFLOW, MINIO])
    daglab.unpause("welcome")
    assert daglab.run("welcome").ok, capsys.readouterr().out

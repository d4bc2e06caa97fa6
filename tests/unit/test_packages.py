"""`daglab install`, with the installer replaced so that nothing is downloaded."""

import pytest

from daglab.errors import DaglabError
from daglab.stack import installer, packages


@pytest.mark.parametrize(
    "name", ["microsoft.azure", "Microsoft_Azure", "apache-airflow-providers-microsoft-azure"]
)
def test_provider_name_gets_lower_bound(name):
    (requirement,) = packages.resolve_requirements(name)
    assert requirement.startswith("apache-airflow-providers-microsoft-azure>=")


@pytest.mark.parametrize("name", ["", "--index-url x", "http==1", "../http"])
def test_invalid_provider_name(name):
    with pytest.raises(DaglabError, match="not a valid provider name"):
        packages.resolve_requirements(name)


def test_interrupted_install_is_rolled_back(tmp_path, monkeypatch):
    def simulate_interrupted_install(*arguments):
        dist_info = tmp_path / "new_provider-1.dist-info"
        dist_info.mkdir()
        (dist_info / "METADATA").write_text("Name: new-provider\nVersion: 1\n")
        raise KeyboardInterrupt

    uninstalled_names = []
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(installer, "install_packages", simulate_interrupted_install)
    monkeypatch.setattr(
        installer, "uninstall_packages", lambda *names: uninstalled_names.extend(names)
    )
    with pytest.raises(DaglabError, match="interrupted"):
        packages.install_package("http")
    assert uninstalled_names == ["new-provider"]

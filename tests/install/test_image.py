"""The Docker image. Run this file alone to build `daglab-test`, a value for DAGLAB_IMAGE."""

import pytest

from support.installation import run_command

pytestmark = pytest.mark.slow


def test_image_has_offline_dependencies(image):
    script = "bwrap --version; git --version; python -m ensurepip --version; ls $DAGLAB_DATA; id -u"
    output = run_command("docker", "run", "--rm", "--network", "none", image, "sh", "-ec", script)
    for expected_text in ("bubblewrap ", "git version ", "pip ", "minio-2", "airflow-3"):
        assert expected_text in output
    uid = output.split()[-1]
    assert uid != "0"


def test_image_uses_base_python(image):
    script = "import sys; print(sys.base_prefix)"
    output = run_command(
        "docker", "run", "--rm", "--network", "none", image, "python", "-c", script
    )
    assert output.strip() == "/usr/local"

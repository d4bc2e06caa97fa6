"""Runs docker-compose.yaml with the available Docker engine, for tests and benchmarks."""

import os
import secrets
import shutil
from functools import cache

from daglab.stack.ports import find_free_ports
from support.installation import build_clean_environment, run_command


def _is_command_successful(*command):
    return bool(shutil.which(command[0])) and run_command(*command, check=False).returncode == 0


@cache
def find_compose_command():
    """Return the command that runs Compose, or None without a Docker engine or Compose."""
    if not _is_command_successful("docker", "info"):
        return None
    for command in (["docker", "compose"], ["docker-compose"]):
        if _is_command_successful(*command, "version"):
            return command
    return None


def ensure_image(checkout):
    """Return the image name in DAGLAB_IMAGE, or else build an image from `checkout`."""
    if image_name := os.environ.get("DAGLAB_IMAGE"):
        return image_name
    run_command("docker", "build", "--network", "host", "--tag", "daglab-test", checkout)
    return "daglab-test"


class ComposeProject:
    """The containers of the checkout in `directory`, with a unique project name and free ports."""

    def __init__(self, directory, image):
        self.directory = directory
        self.ports = find_free_ports(("airflow", "minio", "jupyter"))
        self.environment = build_clean_environment(
            COMPOSE_PROJECT_NAME=f"daglab-test-{secrets.token_hex(4)}",
            DAGLAB_IMAGE=image,
            **{f"DAGLAB_{name.upper()}_PORT": str(port) for name, port in self.ports.items()},
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.run_compose("down", "--volumes")

    def run_compose(self, *arguments, **run_options):
        """Run Compose with `arguments`. `run_options` and the result are as for run_command."""
        return run_command(
            *find_compose_command(),
            *arguments,
            cwd=self.directory,
            env=self.environment,
            **run_options,
        )

    def start_services(self, *services):
        """Start `services` (default: all) and wait until they are healthy."""
        result = self.run_compose("up", "--no-build", "--wait", *services, check=False)
        assert result.returncode == 0, result.stderr + self.run_compose("logs", "--tail", "40")

    def run_python(self, *arguments, service="jupyter", **run_options):
        """Run Python with `arguments` in the container `service`, as the directory's owner."""
        return self.run_compose(
            "exec", "-T", service, "as-learner", "python", *arguments, **run_options
        )

"""The entry point of the `grader` service: `python -m ...container_entry COMMAND...`

The command runs as the owner of the course directory, so that this user owns the results. It keeps
only the capabilities needed to create a user for each student, and to clean up after that user.
"""

import os
import sys
from pathlib import Path

from daglab.setpriv import build_setpriv_command
from daglab.stack.container import HOME, get_directory_owner

COURSE_DIRECTORY = Path("/course")
# The host controls the modes inside a mount, so the mount's parent directory denies access.
PRIVATE_DIRECTORY = Path("/private")
CAPABILITIES = ("setuid", "setgid", "kill", "chown", "dac_override", "fowner")


def main(command: list[str]) -> None:
    """Prepare the directories as root, then replace this process with `command`."""
    if os.getuid() != 0:
        sys.exit(
            "The grader must start as root, because it creates a user for each student. The "
            f"grader started with uid {os.getuid()}. Remove the --user option."
        )
    PRIVATE_DIRECTORY.mkdir(exist_ok=True)
    PRIVATE_DIRECTORY.chmod(0o700)
    if not (COURSE_DIRECTORY.is_mount() or COURSE_DIRECTORY.is_symlink()):
        COURSE_DIRECTORY.rmdir()
        COURSE_DIRECTORY.symlink_to(PRIVATE_DIRECTORY / "course")
    os.chdir(COURSE_DIRECTORY)
    owner = get_directory_owner(COURSE_DIRECTORY)
    HOME.mkdir(parents=True, exist_ok=True)
    for directory in (HOME, PRIVATE_DIRECTORY):
        os.chown(directory, owner.uid, owner.gid)
    setpriv_command = build_setpriv_command(owner.uid, owner.gid, capabilities=CAPABILITIES)
    environment = os.environ | {"HOME": str(HOME), "USER": "instructor", "DAGLAB_SANDBOX": "users"}
    os.execvpe("tini", ["tini", "-s", "--", *setpriv_command, *command], environment)


if __name__ == "__main__":
    main(sys.argv[1:])

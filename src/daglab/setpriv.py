"""Builds the `setpriv` command prefix that runs a program as another user."""

from collections.abc import Sequence

NOBODY_ID = 65534  # the user id and the group id of `nobody`


def build_setpriv_command(
    uid: int,
    gid: int,
    *,
    capabilities: Sequence[str] = (),
    no_new_privileges: bool = False,
    keep_permitted: bool = False,
) -> list[str]:
    """Return the arguments to put before a command so that it runs as `uid` and `gid`.

    Args:
        uid: The real and effective user id.
        gid: The real and effective group id. Supplementary groups are cleared.
        capabilities: The capabilities that the command inherits, such as "dac_override".
            If empty, the inheritable and ambient capability sets are cleared.
        no_new_privileges: Make the kernel ignore setuid bits and file capabilities.
        keep_permitted: Do not let the kernel clear capabilities when the user id changes.
    """
    capability_changes = ",".join(f"+{name}" for name in capabilities) or "-all"
    command = ["setpriv", f"--reuid={uid}", f"--regid={gid}", "--clear-groups"]
    if keep_permitted:
        command.append("--securebits=+no_setuid_fixup")
    command += [f"--inh-caps={capability_changes}", f"--ambient-caps={capability_changes}"]
    if no_new_privileges:
        command.append("--no-new-privs")
    return [*command, "--"]

"""Restricts tasks to the Kubernetes context that DAGLAB_KUBERNETES_CONTEXT names.

By default, Airflow uses the in-cluster configuration or the current context of the user's
kubeconfig. Either can be the cluster of an employer or a school.
"""

import os
from pathlib import Path
from typing import Any

import yaml

from daglab.errors import DaglabError
from daglab.file_io import write_atomic

CONTEXT_ENV_VAR = "DAGLAB_KUBERNETES_CONTEXT"
_PATH_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")

EntriesByName = dict[str, dict[str, Any]]  # the contexts, clusters or users of a kubeconfig


def build_kubernetes_environment(airflow_home: Path) -> dict[str, str]:
    """Return the environment variables that give tasks the configured context, or no cluster.

    If a context is configured, a kubeconfig with only that context is written to `airflow_home`.
    """
    kubeconfig_path = Path(os.devnull)
    if context_name := os.environ.get(CONTEXT_ENV_VAR):
        kubeconfig_path = airflow_home / "kubeconfig"
        write_atomic(kubeconfig_path, yaml.safe_dump(_extract_context(context_name)), mode=0o600)
    # An empty KUBERNETES_SERVICE_HOST disables the in-cluster configuration.
    return {"KUBECONFIG": str(kubeconfig_path), "KUBERNETES_SERVICE_HOST": ""}


def _extract_context(context_name: str) -> dict[str, Any]:
    """Return a kubeconfig with only the user's context `context_name`, its cluster and its user."""
    search_path = os.environ.get("KUBECONFIG") or "~/.kube/config"
    kubeconfig_paths = [
        Path(part).expanduser().absolute() for part in search_path.split(os.pathsep) if part
    ]
    contexts = _read_entries(kubeconfig_paths, "context")
    if context_name not in contexts:
        raise DaglabError(
            f"{CONTEXT_ENV_VAR} is {context_name!r}, but {search_path} has no context with that "
            f"name. Available contexts: {', '.join(sorted(contexts)) or 'none'}. "
            f"Correct or unset {CONTEXT_ENV_VAR}."
        )
    kubeconfig: dict[str, Any] = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": context_name,
        "contexts": [{"name": context_name, "context": contexts[context_name]}],
    }
    for kind in ("cluster", "user"):
        entries = _read_entries(kubeconfig_paths, kind)
        entry_name = contexts[context_name].get(kind)
        if kind == "user" and not entry_name:  # a context without a user is anonymous
            kubeconfig["users"] = []
        elif entry_name in entries:
            kubeconfig[f"{kind}s"] = [{"name": entry_name, kind: entries[entry_name]}]
        else:
            raise DaglabError(
                f"{search_path} does not define the {kind} of the context {context_name!r}. "
                f"Add the {kind}, or set {CONTEXT_ENV_VAR} to another context."
            )
    return kubeconfig


def _read_entries(paths: list[Path], kind: str) -> EntriesByName:
    """Merge the entries of `kind` from the files `paths`. As in kubectl, the first one is kept."""
    entries: EntriesByName = {}
    for path in filter(Path.exists, paths):
        try:
            kubeconfig = yaml.safe_load(path.read_bytes()) or {}
            for entry in kubeconfig.get(f"{kind}s") or []:
                fields = _make_paths_absolute(entry.get(kind) or {}, path.parent)
                entries.setdefault(str(entry["name"]), fields)
        except yaml.YAMLError, AttributeError, KeyError, TypeError:
            # The parser's message is omitted, because it can quote a private key or a token.
            raise DaglabError(
                f"{path} is not a valid kubeconfig. Correct the file, or unset {CONTEXT_ENV_VAR}."
            ) from None
    return entries


def _make_paths_absolute(fields: dict[str, Any], base_directory: Path) -> dict[str, Any]:
    """Return a copy of `fields` in which relative paths are resolved against `base_directory`."""
    absolute_fields: dict[str, Any] = {
        key: str(base_directory / fields[key]) for key in _PATH_KEYS if fields.get(key)
    }
    exec_command = (fields.get("exec") or {}).get("command", "")
    if os.sep in exec_command:  # a bare name is looked up on PATH
        absolute_fields["exec"] = fields["exec"] | {"command": str(base_directory / exec_command)}
    return fields | absolute_fields

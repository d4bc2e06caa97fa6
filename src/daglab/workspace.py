"""A course directory: its notebooks, DAG files and state, and the endpoints of its stack."""

import errno
import hashlib
import json
import os
import secrets
import stat
import zlib
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

from platformdirs import user_data_path

from daglab.course import Course
from daglab.course.package_paths import get_shipped_root
from daglab.errors import DaglabError, StackError
from daglab.file_io import compute_digest, move_to_backup, set_mode, write_atomic

ADMIN_USERNAME = "admin"
WORKER_SLOTS = 6  # the number of task instances that can run concurrently

_SECRET_FIELD_BY_SERVICE = {
    "airflow": "airflow_password",
    "minio": "minio_password",
    "jupyter": "jupyter_token",
}
# SHA-256 of each helper module of an earlier release that has since been corrected.
_OUTDATED_HELPER_DIGESTS = {
    "91d692db19abfa350c570dd087af06959633b977d7f83b62e4e63a514b019421",  # lake.py up to 0.3.0
}
_DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT)


def _generate_secret() -> str:
    return secrets.token_hex(12)


def _is_private(path: Path) -> bool:
    """Return True if this user controls `path` and its mode denies access to all other users."""
    file_stat = path.stat()
    is_owner_or_root = os.geteuid() in (0, file_stat.st_uid)
    return is_owner_or_root and not file_stat.st_mode & (stat.S_IRWXG | stat.S_IRWXO)


@dataclass(frozen=True)
class StackEndpoints:
    """The ports and credentials of one stack. The DAGLAB_*_URL variables override its URLs."""

    ports: dict[str, int]
    airflow_password: str = field(default_factory=_generate_secret, repr=False)
    minio_password: str = field(default_factory=_generate_secret, repr=False)
    jupyter_token: str = field(default_factory=_generate_secret, repr=False)
    # These two fields are derived from the workspace and are not stored in connection.json.
    bucket: str = ""
    jupyter_start_path: str = "/lab"

    def get_local_url(self, service_name: str) -> str:
        """Return the loopback URL of the service `service_name`."""
        return f"http://127.0.0.1:{self.ports[service_name]}"

    @property
    def airflow_url(self) -> str:
        """The base URL at which a kernel calls the Airflow API."""
        return os.environ.get("DAGLAB_AIRFLOW_URL") or self.get_local_url("airflow")

    @property
    def browser_url(self) -> str:
        """The URL at which a browser opens the Airflow UI without the JupyterLab proxy."""
        return os.environ.get("DAGLAB_BROWSER_URL") or self.get_local_url("airflow")

    @property
    def link_base_url(self) -> str:
        """The prefix of Airflow UI links in notebook output; the proxy path inside JupyterLab."""
        configured_url = os.environ.get("DAGLAB_BROWSER_URL")
        return configured_url or os.environ.get("DAGLAB_PROXY_PATH") or self.browser_url

    @property
    def jupyter_url(self) -> str:
        """The URL that opens JupyterLab, including the login token."""
        return f"{self._jupyter_origin}{self.jupyter_start_path}?token={self.jupyter_token}"

    @property
    def proxy_url(self) -> str:
        """The URL of the Airflow UI behind the JupyterLab proxy, which needs no second login."""
        return f"{self._jupyter_origin}/airflow/"

    @property
    def codespace_host(self) -> str:
        """The host name to which GitHub forwards the JupyterLab port; "" outside a codespace."""
        codespace_name = os.environ.get("CODESPACE_NAME")
        domain = os.environ.get("GITHUB_CODESPACES_PORT_FORWARDING_DOMAIN")
        if not (codespace_name and domain):
            return ""
        return f"{codespace_name}-{self.ports['jupyter']}.{domain}"

    @property
    def _jupyter_origin(self) -> str:
        if self.codespace_host:
            return f"https://{self.codespace_host}"
        return self.get_local_url("jupyter")

    def format_airflow_login(self) -> str:
        """Return two terminal lines with the URLs of the Airflow UI and its credentials."""
        return (
            f"  Airflow   {self.proxy_url}\n"
            f"            or {self.browser_url} with user {ADMIN_USERNAME}, "
            f"password {self.airflow_password}"
        )

    def replace_ports(self, new_ports: dict[str, int]) -> StackEndpoints:
        """Return a copy with `new_ports` (by service name) and new secrets for those services.

        The readiness probes have sent the old secrets to whichever program holds the old ports.
        """
        new_secrets: dict[str, Any] = {
            _SECRET_FIELD_BY_SERVICE[service_name]: _generate_secret() for service_name in new_ports
        }
        return replace(self, ports=self.ports | new_ports, **new_secrets)

    @property
    def s3_url(self) -> SplitResult:
        """The parsed URL of the S3 server: DAGLAB_S3_URL, or else the stack's MinIO."""
        return urlsplit(os.environ.get("DAGLAB_S3_URL") or self.get_local_url("minio"))

    @property
    def s3_endpoint(self) -> str:
        """The S3 server as "host:port", without credentials."""
        return self.s3_url.netloc.rpartition("@")[2]

    @property
    def s3_credentials(self) -> tuple[str, str]:
        """The access key and the secret key of the S3 server."""
        access_key = unquote(self.s3_url.username or ADMIN_USERNAME)
        secret_key = unquote(self.s3_url.password or self.minio_password)
        return access_key, secret_key

    @property
    def minio_connection_fields(self) -> dict[str, str]:
        """The fields of the Airflow Connection `minio`, which tasks use to access the bucket."""
        access_key, secret_key = self.s3_credentials
        return {
            "conn_type": "generic",
            "host": self.s3_endpoint,
            "schema": self.s3_url.scheme,
            "login": access_key,
            "password": secret_key,
        }

    @property
    def aws_connection_fields(self) -> dict[str, str]:
        """The fields of the Connection `aws_default`, for Amazon hooks and ObjectStoragePath."""
        access_key, secret_key = self.s3_credentials
        extra = {
            "endpoint_url": f"{self.s3_url.scheme}://{self.s3_endpoint}",
            "region_name": "us-east-1",
        }
        return {
            "conn_type": "aws",
            "login": access_key,
            "password": secret_key,
            "extra": json.dumps(extra),
        }


class Workspace:
    """The course directory at `root`.

    `course` defaults to DAGLAB_COURSE, then to the course in `root`, then to the shipped course.
    """

    def __init__(self, root: Path, course: Course | None = None) -> None:
        self._course = course
        self.root = root.resolve()
        self.work = self.root / "work"
        self.dags = self.root / "dags"
        self.state_directory = self.root / ".daglab"
        # Holds progress.json and, in saved/, the text that each %%dag cell last saved.
        self.progress_directory = self.work / ".daglab"
        self._endpoints_path = self.state_directory / "connection.json"

    @cached_property
    def course(self) -> Course:
        """The course whose lessons this workspace contains."""
        if self._course:
            return self._course
        if configured_path := os.environ.get("DAGLAB_COURSE"):
            return Course(Path(configured_path))
        return Course(self.root if Course.is_course_directory(self.root) else get_shipped_root())

    @classmethod
    def find(cls) -> Workspace:
        """Return the workspace in DAGLAB_WORKSPACE, or else the one that contains the cwd."""
        if configured_path := os.environ.get("DAGLAB_WORKSPACE"):
            return cls(Path(configured_path))
        for directory in (Path.cwd(), *Path.cwd().parents):
            is_initialized = (directory / "work").is_dir() and (directory / "assets").is_dir()
            if is_initialized or Course.is_course_directory(directory):
                return cls(directory)
        raise DaglabError(
            f"{Path.cwd()} is not inside a course directory. Change to a course directory, "
            "or create one with `daglab init DIR`."
        )

    def copy_missing_files(self) -> None:
        """Copy the course's notebooks, assets and initial DAG files into the workspace.

        Each copy is atomic, so a full disk leaves no partial file. An existing file is replaced
        only if it is a truncated copy of a notebook or an unedited, outdated helper module.
        """
        for target, source in self._map_targets_to_sources().items():
            if not os.path.lexists(target) or self._is_replaceable(target, source):
                write_atomic(target, source.read_bytes())

    def _map_targets_to_sources(self) -> dict[Path, Path]:
        """Map the workspace path of each notebook, asset and initial DAG file to its source."""
        sources_by_target = {
            self.work / path.name: path for path in self.course.notebook_paths.values()
        }
        for course_root in self.course.roots:
            for path in course_root.glob("assets/**/*"):
                if path.is_file() and "__pycache__" not in path.parts:
                    sources_by_target[self.root / path.relative_to(course_root)] = path
        for file_name in self.course.settings.first_dags + self.course.settings.helpers:
            shared_path = self.course.get_shared_path(file_name)
            sources_by_target[self.dags / file_name] = shared_path
            sources_by_target[self.progress_directory / "saved" / file_name] = shared_path
        return sources_by_target

    def _is_replaceable(self, target: Path, source: Path) -> bool:
        """Return True if `target` differs from `source` but contains none of the user's work."""
        if target.is_symlink() or not target.is_file():
            return False
        if target.parent == self.work:
            is_shorter = target.stat().st_size < source.stat().st_size
            return is_shorter and source.read_bytes().startswith(target.read_bytes())
        if target.name in self.course.settings.helpers:
            content = target.read_bytes()
            digest = hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()
            return digest in _OUTDATED_HELPER_DIGESTS and content != source.read_bytes()
        return False

    def reset_lesson(self, lesson: str) -> Path | None:
        """Restore the notebook of `lesson`. Return the backup of the old copy, if there was one."""
        notebook_path = self.work / self.course.get_notebook_path(lesson).name
        backup_path = move_to_backup(notebook_path) if notebook_path.exists() else None
        self.copy_missing_files()
        return backup_path

    def delete_progress(self) -> None:
        """Delete the stored results of all exercises and questions."""
        (self.progress_directory / "progress.json").unlink(missing_ok=True)

    def ensure_state_directory(self, *parts: str) -> Path:
        """Create and return the directory `.daglab/<parts>`.

        Git ignores `.daglab/`, and it has mode 0700 if the file system supports permissions.
        """
        self.state_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        set_mode(self.state_directory, 0o700)
        self._write_state_gitignore()
        directory = self.state_directory.joinpath(*parts)
        directory.mkdir(parents=True, exist_ok=True)
        return directory

    def ensure_service_directory(self, service_name: str) -> Path:
        """Create and return the directory for the data of `service_name`.

        This is `.daglab/<service_name>` unless the file system has no owners or permissions, which
        PostgreSQL and Jupyter require. In that case it is in the user's data directory.
        """
        if _is_private(self.ensure_state_directory()):
            return self.ensure_state_directory(service_name)
        data_directory = user_data_path("daglab") / "workspaces" / compute_digest(str(self.root))
        data_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        (data_directory / service_name).mkdir(exist_ok=True)
        return data_directory / service_name

    def _write_state_gitignore(self) -> None:
        gitignore_path = self.state_directory / ".gitignore"
        if gitignore_path.exists():
            return
        try:
            write_atomic(gitignore_path, "*\n")
        except OSError as error:
            # `stop` and `reset` must work on a full disk. The next call writes the file.
            if error.errno not in _DISK_FULL_ERRNOS:
                raise

    def load_endpoints(self) -> StackEndpoints:
        """Return the stored endpoints. Raise StackError if the file is missing or corrupt."""
        try:
            stored_fields = json.loads(self._endpoints_path.read_text(encoding="utf-8"))
            return StackEndpoints(
                **stored_fields,
                bucket=self.course.settings.bucket,
                jupyter_start_path=self._get_jupyter_start_path(),
            )
        except FileNotFoundError:
            raise StackError(
                f"Airflow has not been started for the course directory {self.root}."
            ) from None
        except ValueError, TypeError:
            raise StackError(
                f"{self._endpoints_path} is corrupt. Starting the services creates a new file."
            ) from None

    def _get_jupyter_start_path(self) -> str:
        """Return the URL path that restores JupyterLab's saved layout or opens the first lesson."""
        if any(self.state_directory.glob("jupyter/config/lab/workspaces/*")):
            return "/lab"
        first_notebook = next(iter(self.course.notebook_paths.values()), None)
        return f"/lab/tree/work/{first_notebook.name}" if first_notebook else ""

    def save_endpoints(self, endpoints: StackEndpoints) -> None:
        """Write the ports and credentials of `endpoints` to `.daglab/connection.json`."""
        self.ensure_state_directory()
        stored_fields = asdict(endpoints)
        del stored_fields["bucket"], stored_fields["jupyter_start_path"]
        write_atomic(self._endpoints_path, json.dumps(stored_fields, indent=2), mode=0o600)

    def ensure_endpoints(self) -> StackEndpoints:
        """Return the stored endpoints, first generating them if they are missing or corrupt."""
        try:
            return self.load_endpoints()
        except StackError:
            # Derive the ports from the path, so that concurrent workspaces use different ports.
            base_port = 20000 + zlib.crc32(os.fsencode(self.root)) % 1000 * 10
            ports = {
                "airflow": base_port,
                "minio": base_port + 1,
                "jupyter": int(os.environ.get("DAGLAB_JUPYTER_PORT") or base_port + 2),
            }
            self.save_endpoints(StackEndpoints(ports))
            return self.load_endpoints()

"""The real constructor signatures of the Task SDK's attrs classes, such as `DAG` and `Asset`."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

INTROSPECTION_TIMEOUT_SECONDS = 60


@dataclass(frozen=True)
class ClassSignature:
    """The constructor of one class."""

    help_text: str  # the signature and the docstring
    positional_names: list[str]  # these parameters can also be passed by keyword
    keyword_only_names: list[str]


def find_sdk_signature(qualified_name: str) -> ClassSignature | None:
    """Return the signature of the class `qualified_name`, if it is an attrs class of the SDK."""
    if not qualified_name.startswith("airflow.sdk."):
        return None
    return _load_signatures().get(qualified_name)


@cache
def _load_signatures() -> dict[str, ClassSignature]:
    """Import the SDK in a subprocess, because a kernel never imports Airflow."""
    with tempfile.TemporaryDirectory(prefix="daglab-signatures-") as airflow_home:
        output_path = Path(airflow_home, "signatures.json")
        subprocess.run(
            [sys.executable, "-P", "-m", "daglab.airflow_runtime.describe_classes", output_path],
            env={**os.environ, "AIRFLOW_HOME": airflow_home},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=INTROSPECTION_TIMEOUT_SECONDS,
            check=True,
        )
        descriptions = json.loads(output_path.read_bytes())
    return {name: ClassSignature(**description) for name, description in descriptions.items()}

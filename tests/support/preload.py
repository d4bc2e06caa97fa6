"""Compiles the C libraries with which tests simulate operating system conditions."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SIMULATED_FILESYSTEM_SOURCE = Path(__file__).with_name("simulated_filesystem.c")


def compile_preload_library(source_path, output_directory):
    """Compile `source_path` and return a value for LD_PRELOAD. Skip without Linux or cc."""
    if sys.platform != "linux" or not shutil.which("cc"):
        pytest.skip("requires Linux and a C compiler")
    library_path = output_directory / f"{source_path.stem}.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library_path, source_path], check=True)
    return str(library_path)

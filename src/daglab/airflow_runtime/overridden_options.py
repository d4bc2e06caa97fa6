"""Finds the options in airflow.cfg that have no effect, because daglab sets them."""

from collections.abc import Container, Mapping
from configparser import ConfigParser
from pathlib import Path


def describe_overridden_options(
    config_path: Path, environment: Mapping[str, str], secret_options: Container[tuple[str, str]]
) -> list[str]:
    """Return a message for each option in `config_path` that has another value in `environment`.

    The messages omit the values of `secret_options`, which are (section, option) pairs.
    """
    config = ConfigParser(interpolation=None, strict=False)
    config.read(config_path, encoding="utf-8")
    messages = []
    for section in config.sections():
        for option, file_value in config.items(section):
            environment_value = environment.get(f"AIRFLOW__{section}__{option}".upper())
            if environment_value is None or _is_same_value(environment_value, file_value):
                continue
            value_suffix = (
                "" if (section.lower(), option) in secret_options else f" to {environment_value}"
            )
            messages.append(
                f"[{section}] {option} in {config_path} has no effect: "
                f"daglab sets it{value_suffix}."
            )
    return messages


def _is_same_value(first_value: str, second_value: str) -> bool:
    """Return True if the option values are equal. The case of a Boolean does not matter."""
    if first_value.lower() in ("true", "false"):
        return first_value.lower() == second_value.lower()
    return first_value == second_value

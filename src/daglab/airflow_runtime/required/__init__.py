"""Patches without which the course would hang, crash or show stale results."""

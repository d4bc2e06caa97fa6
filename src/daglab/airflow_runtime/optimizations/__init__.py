"""Patches that only save time or memory. None of them changes a result."""

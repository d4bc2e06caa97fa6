"""Task instance states, and the phrases that describe them in messages."""

# One entry per finished state. Each phrase completes a sentence that starts with a task id.
TASK_STATE_PHRASES = {
    "success": "succeeded",
    "failed": "failed",
    "skipped": "was skipped",
    "upstream_failed": "did not run because an upstream task failed",
    "removed": "was removed from the DAG",
}


def describe_task_state(state: str) -> str:
    """Return a phrase for `state` that follows a task id, such as "was skipped"."""
    return TASK_STATE_PHRASES.get(state, f"is in the state `{state}`")

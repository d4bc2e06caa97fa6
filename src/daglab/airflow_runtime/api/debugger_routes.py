"""The routes between a notebook and the debugger in a task. See required/debugger.py."""

import time
from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel

from daglab.airflow_runtime.api.polling import wait_until
from daglab.airflow_runtime.api.validation import PathSafeId
from daglab.airflow_runtime.shared_state import SharedState

_NEXT_PROMPT_TIMEOUT_SECONDS = 1


class _DebuggerCommand(BaseModel):
    task: PathSafeId  # the task instance id
    line: str | None  # None sends no command, and only tells the debugger that a user is attached


def create_router(state: SharedState) -> APIRouter:
    """Return the routes that list debugger prompts and send commands to a debugger."""
    router = APIRouter()

    def get_running_task_instance_ids() -> list[str]:
        """Return the ids of the task instances that have a process."""
        return state.last_loop_status.read().get("running_task_instance_ids", [])

    @router.post("/prompts")
    async def list_prompts(run_keys: list[tuple[str, str]]) -> list[dict[str, Any]]:
        """Return the open debugger prompts in the DAG runs `run_keys`, each (dag_id, run_id)."""
        prompts = [
            state.get_debugger_prompt_file(task_instance_id).read()
            for task_instance_id in get_running_task_instance_ids()
        ]
        return [
            prompt
            for prompt in prompts
            if prompt and (prompt["dag_id"], prompt["run_id"]) in run_keys
        ]

    @router.post("/command")
    async def send_command(command: _DebuggerCommand) -> dict[str, Any]:
        """Send `command` and return the next prompt, or {} if none appears within one second."""
        prompt_file = state.get_debugger_prompt_file(command.task)
        if command.line is not None:
            prompt_file.delete()
        state.get_debugger_command_file(command.task).write(line=command.line)
        deadline = time.monotonic() + _NEXT_PROMPT_TIMEOUT_SECONDS

        def should_stop_waiting() -> bool:
            has_exited = command.task not in get_running_task_instance_ids()
            return bool(prompt_file.read()) or has_exited or time.monotonic() > deadline

        await wait_until(should_stop_waiting, "debugger")
        return prompt_file.read()

    return router

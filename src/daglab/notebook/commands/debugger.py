"""Shows the pdb prompt of a task that has reached `breakpoint()`, and forwards the user's input."""

from IPython.core.error import StdinNotImplementedError

from daglab.airflow_client.cascade import Cascade
from daglab.airflow_client.client import DebuggerPrompt


def serve_debugger_prompts(cascade: Cascade) -> bool:
    """Run a pdb session for each stopped task of `cascade`. Return True if there was one."""
    client = cascade.client
    initial_prompts = client.get_debugger_prompts([run.key for run in cascade.runs])
    for initial_prompt in initial_prompts:
        # Attach to every task instance first, so that each waits while another is debugged.
        client.send_debugger_command(initial_prompt, None)
    for initial_prompt in initial_prompts:
        prompt: DebuggerPrompt | None = initial_prompt
        while prompt:
            prompt = client.send_debugger_command(prompt, _read_command(prompt))
    return bool(initial_prompts)


def _read_command(prompt: DebuggerPrompt) -> str:
    """Print pdb's output in `prompt`, and return the command that the user types."""
    pdb_output, _, prompt_text = prompt.output.rpartition("\n")
    if pdb_output:
        print(pdb_output)
    try:
        return input(f"{prompt.task_id} {prompt_text}")
    except StdinNotImplementedError, EOFError:  # There is no stdin, for example under papermill.
        return "continue"

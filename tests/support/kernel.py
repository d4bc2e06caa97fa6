"""Runs code in a kernel of a running JupyterLab, over the same WebSocket API as a browser."""

import json
import uuid
from contextlib import closing

import httpx
import websocket

TIMEOUT_SECONDS = 120


def run_in_kernel(jupyter_url, code):
    """Run `code` in a new kernel, and return the text that it printed and the HTML it displayed."""
    url = httpx.URL(jupyter_url)
    address = f"{url.host}:{url.port}"
    headers = {"Authorization": f"token {url.params['token']}"}
    with httpx.Client(headers=headers, trust_env=False, timeout=TIMEOUT_SECONDS) as http_client:
        kernels_url = f"http://{address}/api/kernels"
        kernel_id = (
            http_client.post(kernels_url, json={"path": "work"}).raise_for_status().json()["id"]
        )
        try:
            socket = websocket.create_connection(
                f"ws://{address}/api/kernels/{kernel_id}/channels",
                header=headers,
                timeout=TIMEOUT_SECONDS,
                http_no_proxy=[url.host],
            )
            with closing(socket):
                return "".join(_execute_code(socket, code))
        finally:
            http_client.delete(f"{kernels_url}/{kernel_id}")


def _execute_code(socket, code):
    """Send an execute request for `code`, and yield its outputs until the kernel is idle."""
    request_id = uuid.uuid4().hex
    request = {
        "header": {
            "msg_id": request_id,
            "msg_type": "execute_request",
            "session": request_id,
            "version": "5.3",
        },
        "parent_header": {},
        "metadata": {},
        "channel": "shell",
        "content": {"code": code, "silent": False},
    }
    socket.send(json.dumps(request))
    while True:
        message = json.loads(socket.recv())
        content = message["content"]
        if message["parent_header"].get("msg_id") == request_id:
            assert message["msg_type"] != "error", "\n".join(content["traceback"])
            if content.get("execution_state") == "idle":
                return
            yield content.get("text") or content.get("data", {}).get("text/html", "")

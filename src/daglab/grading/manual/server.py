"""Runs the marking page on a free loopback port."""

import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import uvicorn

from daglab.course import Course
from daglab.grading.manual.app import create_app
from daglab.grading.manual.session import MarkingSession
from daglab.grading.results.class_grades import load_class_grades
from daglab.grading.results.outputs import print_report
from daglab.stack.ports import LOOPBACK

SHUTDOWN_TIMEOUT_SECONDS = 10


@contextmanager
def serve_marking_page(course: Course, output_directory: Path) -> Iterator[str]:
    """Serve the page for the results in `output_directory`, and yield its secret URL.

    The output files are rewritten at the start, after each save and at the end. Raises
    DaglabError at once if there are no results or marking.toml is invalid.
    """
    session = MarkingSession(load_class_grades(course, output_directory))
    session.update_outputs()
    token = secrets.token_urlsafe(24)
    config = uvicorn.Config(
        create_app(session, token),
        access_log=False,  # every line would contain the token
        log_config=None,
        lifespan="off",
        timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS,
    )
    server = uvicorn.Server(config)
    # The socket is already listening, so a request that precedes the server's startup is queued.
    with socket.create_server((LOOPBACK, 0)) as listener:
        port = listener.getsockname()[1]
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield f"http://{LOOPBACK}:{port}/{token}/"
        finally:
            server.should_exit = True
            thread.join()
            print_report(session.update_outputs())

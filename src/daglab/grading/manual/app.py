"""The FastAPI application of the marking page. Every path starts with a secret token."""

import secrets
from collections.abc import Awaitable, Callable
from http import HTTPStatus

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, PlainTextResponse, RedirectResponse

from daglab.errors import DaglabError, format_os_error
from daglab.grading.manual.override_writer import EditConflictError, FieldUpdate, StaleAnswerError
from daglab.grading.manual.session import MarkingSession, SaveResponse

MAX_REQUEST_BYTES = 500_000  # enough for two comments of the maximum length, with JSON escapes
_SECURITY_HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


def create_app(session: MarkingSession, token: str) -> FastAPI:
    """Return an application that serves `session` under the path /`token`/."""
    app = FastAPI(openapi_url=None)
    app.include_router(_create_router(session), prefix=f"/{token}")
    for error_type in (DaglabError, OSError, RequestValidationError):
        app.add_exception_handler(error_type, _build_error_response)

    @app.middleware("http")
    async def validate_request(
        request: Request, call_next: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        response = _build_rejection(request, token) or await call_next(request)
        response.headers.update(_SECURITY_HEADERS)
        return response

    return app


def _create_router(session: MarkingSession) -> APIRouter:
    router = APIRouter()

    @router.get("/")
    def redirect_to_start_question() -> RedirectResponse:
        # With the question in the address, a reload stays on it after its last answer is marked.
        return RedirectResponse(session.find_start_question(), HTTPStatus.SEE_OTHER)

    @router.get("/{exercise_id}")
    def get_question_page(exercise_id: str) -> HTMLResponse:
        return HTMLResponse(session.render_question(exercise_id).encode(errors="replace"))

    @router.post("/save")
    def save_field(update: FieldUpdate) -> SaveResponse:
        return session.save_field(update)

    return router


def _build_rejection(request: Request, token: str) -> Response | None:
    """Return an error response if `request` lacks the token or is too large, or else None."""
    request_token = request.scope["path"].lstrip("/").partition("/")[0]
    if not secrets.compare_digest(request_token.encode(), token.encode()):
        message = "This address has no valid token. Open the address that `daglab mark` printed."
        return PlainTextResponse(message, HTTPStatus.FORBIDDEN)
    if request.method != "POST":
        return None
    if "content-length" not in request.headers:
        message = "The request has no Content-Length header. Save from the marking page."
        return PlainTextResponse(message, HTTPStatus.LENGTH_REQUIRED)
    byte_count = int(request.headers["content-length"])  # the HTTP server has validated it
    if byte_count > MAX_REQUEST_BYTES:
        message = (
            f"The request has {byte_count:,} bytes; the limit is {MAX_REQUEST_BYTES:,}. "
            "Shorten the comment."
        )
        return PlainTextResponse(message, HTTPStatus.CONTENT_TOO_LARGE)
    return None


def _build_error_response(request: Request, error: Exception) -> Response:
    """Convert `error` to a plain-text message, or to JSON if the page must resolve a conflict."""
    match error:
        case EditConflictError():
            conflict = {"message": str(error), "current_value": error.current_value}
            return JSONResponse(conflict, HTTPStatus.CONFLICT)
        case StaleAnswerError():
            return PlainTextResponse(str(error), HTTPStatus.GONE)
        case OSError():
            return PlainTextResponse(format_os_error(error), HTTPStatus.INTERNAL_SERVER_ERROR)
        case RequestValidationError():
            first_error = error.errors()[0]
            location = ".".join(map(str, first_error["loc"]))
            message = (
                f"The request is invalid at {location}: {first_error['msg']}. Reload the page."
            )
            return PlainTextResponse(message, HTTPStatus.BAD_REQUEST)
    return PlainTextResponse(str(error), HTTPStatus.BAD_REQUEST)

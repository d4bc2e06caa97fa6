"""A middleware that lets the Airflow UI work behind JupyterLab's proxy."""

from starlette.types import ASGIApp, Receive, Scope, Send


class ProxyPrefixMiddleware:
    """Sets the ASGI root path from the X-Forwarded-Prefix header.

    Unlike the option `[api] base_url`, this does not move the routes on Airflow's own port.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope.get("headers", ()))
        prefix = headers.get(b"x-forwarded-prefix", b"").decode("latin-1")
        if prefix.startswith("/") and not prefix.startswith("//"):
            scope = {**scope, "root_path": prefix, "path": prefix + scope["path"]}
        await self._app(scope, receive, send)

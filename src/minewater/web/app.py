"""The FastAPI application: routers, middleware, error pages and static files."""

import logging
from importlib.resources import files
from pathlib import Path

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException

from minewater.core.diagnostics import LANGUAGES, InputError, make_finding
from minewater.project.directory import ProjectDirectory
from minewater.report.html import build_block_css
from minewater.web.context import LANGUAGE_COOKIE, Context
from minewater.web.forms import Handler, create_router, reject_action
from minewater.web.layout import render_error
from minewater.web.pages import (
    datasets,
    identification,
    imports,
    manual,
    model,
    monitoring,
    projects,
    quality,
    quarterly,
    reuse,
    reuse_inputs,
    reuse_treatments,
    score,
    sources,
)
from minewater.web.security import AccessKeys, SecurityMiddleware
from minewater.web.state import AppState

_STATIC_MEDIA_TYPES = {"app.css": "text/css", "app.js": "text/javascript", "icon.svg": "image/svg+xml"}
_NOT_FOUND_CODES = ("app.not_found", "app.draft_lost", "mine.no_mine", "mine.no_answer", "mine.no_analysis")
_PAGE_MODULES = (
    datasets,
    identification,
    imports,
    manual,
    model,
    monitoring,
    projects,
    quality,
    quarterly,
    reuse,
    reuse_inputs,
    reuse_treatments,
    score,
    sources,
)

ROUTERS: list[APIRouter] = [module.router for module in _PAGE_MODULES]
_ROUTES = [route for router in ROUTERS for route in router.routes if isinstance(route, APIRoute)]
PAGE_ROUTES = {route.path: route for route in _ROUTES if route.methods == {"GET"}}


def create_app(data_directory: Path, keys: AccessKeys, language: str | None = None) -> FastAPI:
    """Return the app for the project files in `data_directory`."""
    app = FastAPI(openapi_url=None)
    state = app.state.shared = AppState(ProjectDirectory(data_directory), keys, language)
    app.state.page_routes = PAGE_ROUTES
    # The last middleware added is the outermost.
    app.middleware("http")(_handle_unexpected_errors)
    app.add_middleware(SecurityMiddleware, keys, state.path_prefix, render_error)
    app.middleware("http")(_store_language)
    app.exception_handler(InputError)(_handle_input_error)
    app.exception_handler(RequestValidationError)(_handle_validation_error)
    app.exception_handler(HTTPException)(_handle_http_error)
    app.get("/static/{name}")(_send_static_file)
    app.get(state.path_prefix + "/figure/{token}.svg")(_send_figure)
    # A page without forms of its own still accepts the actions that `FormRoute` handles.
    fallback_router = create_router("")
    for path in PAGE_ROUTES:
        fallback_router.post(path)(reject_action)
    for router in (*ROUTERS, fallback_router):
        app.include_router(router, prefix=state.path_prefix)
    return app


async def _store_language(request: Request, call_next: Handler) -> Response:
    response = await call_next(request)
    if request.query_params.get("lang") in LANGUAGES:
        response.set_cookie(LANGUAGE_COOKIE, request.query_params["lang"], max_age=365 * 86400, samesite="lax")
    return response


async def _handle_unexpected_errors(request: Request, call_next: Handler) -> Response:
    """Render the 500 page. An exception handler for it would run outside `SecurityMiddleware`."""
    try:
        return await call_next(request)
    except Exception as error:
        logging.getLogger(__name__).exception("%s request failed", request.method)
        return render_error(request, 500, make_finding("error.internal", reason=repr(error)))


def _handle_input_error(request: Request, error: InputError) -> Response:
    return render_error(request, 404 if error.finding.code in _NOT_FOUND_CODES else 409, error.finding)


def _handle_validation_error(request: Request, error: RequestValidationError) -> Response:
    is_unknown_dataset = any(detail["loc"] == ("path", "dataset") for detail in error.errors())
    return _handle_input_error(request, InputError("app.not_found" if is_unknown_dataset else "app.bad_request"))


def _handle_http_error(request: Request, error: HTTPException) -> Response:
    code = "app.not_found" if error.status_code == 404 else "app.bad_request"
    return render_error(request, error.status_code, make_finding(code))


def _send_static_file(name: str) -> Response:
    if name not in _STATIC_MEDIA_TYPES:
        raise HTTPException(404)
    text = files("minewater.web").joinpath("static", name).read_text(encoding="utf-8")
    return Response(build_block_css() + text if name == "app.css" else text, media_type=_STATIC_MEDIA_TYPES[name])


def _send_figure(context: Context, token: str) -> Response:
    if (figure := context.state.figures.get(token)) is None:
        raise HTTPException(404)
    headers = {"Content-Security-Policy": "default-src 'none'; img-src data:; style-src 'unsafe-inline'"}
    return Response(figure.svg, headers=headers, media_type="image/svg+xml")

"""The routes: the page at each view's address, and the questions that it posts to /api."""

import asyncio
import logging
import mimetypes
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import lru_cache, partial
from pathlib import Path
from urllib.parse import parse_qsl

# These modules import each other, which can fail if two threads enter at different ends. So they
# are imported before any thread needs them.
import scipy.cluster.hierarchy  # noqa: F401
import sklearn.cluster
import sklearn.manifold  # noqa: F401
from pydantic import BaseModel
from pydantic_core import to_json
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from sensebase.database import Database
from sensebase.errors import SensebaseError
from sensebase.explorer import lookup, word_page
from sensebase.explorer.contents import Data, overview, sql_help
from sensebase.explorer.labelling import Labeller
from sensebase.explorer.languages import compare_languages
from sensebase.explorer.questions import question_for, read_question
from sensebase.explorer.sandbox import Sandbox
from sensebase.explorer.sql_worker import Limits
from sensebase.explorer.wording import in_the_sql_box, on_the_page
from sensebase.messages import Message, listening
from sensebase.progress import abandoned, is_shown

logger = logging.getLogger(__name__)

VIEWS = ("/", "/lookup", "/map", "/word", "/languages", "/sql")
WRITES = "/write/"
_PAGE = Path(__file__).with_name("static") / "index.html"
_REMEMBERED = 16
_POLL_SECONDS = 0.1

Answer = Data | bytes


class Explorer:
    """Each answer sees the latest commit. Only `sandbox` takes SQL from the page."""

    def __init__(
        self, db: Database, limits: Limits | None = None, label_set: str | None = None
    ) -> None:
        self._db, self._limits, self._label_set = db, limits or Limits(), label_set
        self._labeller = None if label_set is None else Labeller(db, label_set)
        self.sandbox = Sandbox(db, self._limits)

    def app(self, port: int) -> ASGIApp:
        # Windows' registry may say otherwise, and a browser then refuses to run the page.
        mimetypes.add_type("text/javascript", ".js")
        routes = [
            *(Route(path, lambda _: FileResponse(_PAGE)) for path in VIEWS),
            Mount("/api", routes=self._api(port)),
            Mount("/static", StaticFiles(directory=_PAGE.parent)),
        ]
        return Starlette(routes=routes, exception_handlers={404: _not_found})

    def _api(self, port: int) -> list[Route]:
        # Each kind of work has its own threads, so that a slow kind never holds up a quick one.
        # Analyses change the process's number of BLAS threads, so only one may run at a time.
        quick, lookups, analyses, queries, labels = map(ThreadPoolExecutor, (4, 2, 1, 1, 1))
        db, route, labeller = self._db, self._route, self._labeller
        started_with = {"labelling": self._label_set, "port": port, "limits": asdict(self._limits)}
        routes = [
            route("/store", quick, lambda: overview(db._store.session()) | started_with),
            route("/schema", quick, lambda: sql_help(db._store.session()) | started_with),
            route("/examples", quick, partial(lookup.examples, db)),
            route("/lemmas", quick, partial(lookup.lemmas, db)),
            route("/words", quick, partial(lookup.words, db)),
            route("/use", quick, partial(lookup.stored_use, db)),
            route("/method", lookups, partial(lookup.usual_method, db)),
            route("/senses", lookups, partial(lookup.senses, db)),
            route("/neighbors", lookups, partial(lookup.neighbors, db)),
            route("/word", lookups, partial(word_page.word, db, labeller)),
            route("/map", analyses, partial(word_page.sense_map, db), remembers=True),
            route("/clusters", analyses, partial(word_page.clusters, db), remembers=True),
            route("/check", analyses, partial(word_page.to_check, db)),
            route("/unexplained", analyses, partial(word_page.unexplained, db)),
            route("/entry", analyses, partial(word_page.entry, db)),
            route("/export", analyses, partial(word_page.export, db, labeller)),
            route("/languages", analyses, partial(compare_languages, db), remembers=True),
            route("/sql", queries, self.sandbox.preview),
            route("/download", queries, self.sandbox.download),
        ]
        if labeller is not None:
            routes += [
                route(f"{WRITES}label", labels, labeller.label),
                route(f"{WRITES}rename", labels, labeller.rename),
                route(f"{WRITES}undo", labels, labeller.undo),
                route(f"{WRITES}split", analyses, labeller.split),
                route(f"{WRITES}spread", analyses, labeller.spread),
            ]
        return routes

    def _route(
        self,
        path: str,
        threads: ThreadPoolExecutor,
        answer: Callable[..., Answer],
        *,
        remembers: bool = False,
    ) -> Route:
        """One that `remembers` its answers makes going back to a layer or a page instant."""
        kind = question_for(answer)

        @lru_cache(_REMEMBERED if remembers else 0)
        def answered(asked: BaseModel, revision: object) -> Answer:
            notices: list[Message] = []
            with listening(notices.append, thread_only=True):
                result = answer(**dict(asked))
            return result if isinstance(result, bytes) else {"notices": notices} | result

        async def endpoint(request: Request) -> Response:
            word = partial(self._worded, kind, request)
            try:
                asked = await read_question(request, kind)
                result = await _while_awaited(
                    request, threads, lambda: answered(asked, remembers and self._revision(asked))
                )
            except SensebaseError as error:
                return _json({"error": word(error.message) or str(error)}, 400)
            except ClientDisconnect:
                return Response(status_code=499)
            except Exception as error:
                logger.exception("%s failed.", request.url.path)
                said = f"Unexpected {type(error).__name__}: {error}. The terminal has the details."
                return _json({"error": said}, 500)
            if isinstance(result, bytes):
                return Response(result, media_type="application/octet-stream")
            worded: Data = {
                key: list(filter(None, map(word, result.get(key, ()))))
                for key in ("notes", "notices")
            }
            return _json(result | worded)

        return Route(path, endpoint, methods=["POST" if kind.model_fields else "GET"])

    def _revision(self, asked: BaseModel) -> object:
        """Equal for as long as the answer is. A map of no label set outlasts new labels."""
        state = self._db._store.log.read()
        if dict(asked).get("labels") is not None:
            return state.version
        return frozenset(f for f in state.files if f.partition.table != "labels"), state.default

    def _worded(self, kind: type[BaseModel], request: Request, text: str) -> str:
        if "query" in kind.model_fields:
            return in_the_sql_box(text, str(self._db.path))
        # The page says which controls it shows. Only those that the question has could help.
        shown = parse_qsl(request.headers.get("controls", ""))
        controls = {name: label for name, label in shown if name in kind.model_fields}
        return on_the_page(text, str(self._db.path), controls)


async def _while_awaited(
    request: Request, threads: ThreadPoolExecutor, work: Callable[[], Answer]
) -> Answer:
    """Work off the event loop, and give up once the page no longer waits."""
    unwanted = threading.Event()

    def work_quietly() -> Answer:
        is_shown.set(False)
        abandoned.set(unwanted)
        return work()

    future = asyncio.wrap_future(threads.submit(work_quietly))
    try:
        while not future.done():
            await asyncio.wait([future], timeout=_POLL_SECONDS)
            if await request.is_disconnected():
                raise ClientDisconnect
        return future.result()
    finally:
        unwanted.set()
        future.cancel()


def _json(content: Data, status: int = 200) -> Response:
    return Response(to_json(content, inf_nan_mode="null"), status, media_type="application/json")


async def _not_found(request: Request, error: Exception) -> Response:
    if request.url.path.startswith(("/api/", "/static/")):
        return _json({"error": f"There is nothing at {request.url.path}."}, 404)
    return FileResponse(_PAGE, 404)

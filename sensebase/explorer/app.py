"""The routes: the page at each view's address, and the questions that it posts to /api."""

import logging
import mimetypes
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from functools import lru_cache, partial
from pathlib import Path
from typing import TypeVar
from urllib.parse import parse_qsl

# These modules import each other, which can fail if two threads enter at different ends. So they
# are imported before any thread needs them.
import scipy.cluster.hierarchy  # noqa: F401
import sklearn.cluster
import sklearn.manifold  # noqa: F401
from pydantic import ValidationError
from pydantic_core import to_json
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from sensebase.database import Database
from sensebase.errors import InputError, SensebaseError
from sensebase.explorer import lookup, word_page
from sensebase.explorer import questions as q
from sensebase.explorer.contents import Data, overview, sql_help, suggest_lemmas
from sensebase.explorer.labelling import Labeller
from sensebase.explorer.lanes import Lane
from sensebase.explorer.languages import compare_languages
from sensebase.explorer.sandbox import Sandbox
from sensebase.explorer.sql_worker import Limits, QueryJob
from sensebase.explorer.wording import in_the_sql_box, on_the_page
from sensebase.messages import Message, listening

logger = logging.getLogger(__name__)

Q = TypeVar("Q", bound=q.Question)

VIEWS = ("/", "/lookup", "/map", "/word", "/languages", "/sql")
WRITES = "/write/"
_PAGE = Path(__file__).with_name("static") / "index.html"
_LONGEST_BODY = 500_000
_REMEMBERED = 16
_WARM_UP = "She sat on the [bank]."


class Explorer:
    """Each answer sees the latest commit. Only `sandbox` takes SQL from the page."""

    def __init__(
        self, db: Database, limits: Limits | None = None, label_set: str | None = None
    ) -> None:
        self._db, self._limits, self._label_set = db, limits or Limits(), label_set
        self._labeller = None if label_set is None else Labeller(label_set)
        self.sandbox = Sandbox(db, self._limits)

    def warm_up(self) -> None:
        """Load the default model and all else that a first question would wait for.

        What fails here fails again, with its message, for the view that needs it.
        """
        with suppress(SensebaseError):
            suggest_lemmas(self._db._store.session())
            self._db.neighbors(_WARM_UP)
            self._db.lookup(_WARM_UP)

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
        # Analyses change the process's number of BLAS threads, so only one may run at a time.
        quick, lookups, analyses, queries, labels = Lane(4), Lane(2), Lane(1), Lane(1), Lane(1)
        route, labeller, session = self._route, self._labeller, self._db._store.session
        started_with = {"labelling": self._label_set, "port": port}
        limits = {"limits": asdict(self._limits)}

        def preview(_: Database, asked: q.Query) -> Data:
            return self.sandbox.run(QueryJob(asked.query), queries.ticket.check)

        def download(_: Database, asked: q.Download) -> bytes:
            return self.sandbox.download(
                asked.query, asked.format, asked.result, queries.ticket.check
            )

        routes = [
            route("/store", q.Question, quick, lambda *_: overview(session()) | started_with),
            route("/schema", q.Question, quick, lambda *_: sql_help(session()) | limits),
            route("/progress", q.Question, quick, lambda *_: vars(analyses.ticket)),
            route("/examples", q.Question, quick, lookup.examples),
            route("/lemmas", q.Lemmas, quick, lookup.lemmas),
            route("/words", q.Words, quick, lookup.words),
            route("/use", q.Use, quick, lookup.stored_use),
            route("/method", q.Training, lookups, lookup.usual_method),
            route("/senses", q.Senses, lookups, lookup.senses),
            route("/neighbors", q.Neighbors, lookups, lookup.neighbors),
            route("/word", q.Word, lookups, partial(word_page.word, labeller)),
            route("/map", q.SenseMap, analyses, word_page.sense_map, remembers=True),
            route("/clusters", q.Clusters, analyses, word_page.clusters, remembers=True),
            route("/check", q.ToCheck, analyses, word_page.to_check, remembers=True),
            route("/unexplained", q.Unexplained, analyses, word_page.unexplained, remembers=True),
            route("/entry", q.Entry, analyses, word_page.entry, remembers=True),
            route("/export", q.Export, analyses, partial(word_page.export, labeller)),
            route("/languages", q.Languages, analyses, compare_languages, remembers=True),
            route("/sql", q.Query, queries, preview),
            route("/download", q.Download, queries, download),
        ]
        if labeller is not None:
            routes += [
                route(f"{WRITES}label", q.Label, labels, labeller.label),
                route(f"{WRITES}rename", q.Rename, labels, labeller.rename),
                route(f"{WRITES}undo", q.Undo, labels, labeller.undo),
                route(f"{WRITES}split", q.Split, analyses, labeller.split),
                route(f"{WRITES}spread", q.Scope, analyses, labeller.spread),
            ]
        return routes

    def _route(
        self,
        path: str,
        kind: type[Q],
        lane: Lane,
        answer: Callable[[Database, Q], Data | bytes],
        *,
        remembers: bool = False,
    ) -> Route:
        """One that `remembers` its answers makes going back to a layer or a page instant."""

        @lru_cache(_REMEMBERED if remembers else 0)
        def answered(asked: Q, revision: object) -> Data | bytes:
            notices: list[Message] = []
            with listening(notices.append, thread_only=True):
                result = answer(self._db, asked)
            return result if isinstance(result, bytes) else {"notices": notices} | result

        async def endpoint(request: Request) -> Response:
            word = partial(self._worded, kind, request)
            try:
                asked = await _question(request, kind)
                result = await lane.run(
                    request, lambda: answered(asked, remembers and self._revision(asked))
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

        return Route(path, endpoint, methods=["GET" if kind is q.Question else "POST"])

    def _revision(self, asked: q.Question) -> object:
        """A value that stays equal for as long as the answer does.

        A map of no label set is not drawn again for each label that is saved.
        """
        state = self._db._store.log.read()
        if isinstance(asked, q.Word | q.ToCheck) and asked.labels is not None:
            return state.version
        return frozenset(f for f in state.files if f.partition.table != "labels"), state.default

    def _worded(self, kind: type[q.Question], request: Request, text: str) -> str:
        if issubclass(kind, q.Query):
            return in_the_sql_box(text, str(self._db.path))
        # The page says which controls it shows. Only those that the question has could help.
        shown = parse_qsl(request.headers.get("controls", ""))
        controls = {name: label for name, label in shown if name in kind.model_fields}
        return on_the_page(text, str(self._db.path), controls)


async def _question(request: Request, kind: type[Q]) -> Q:
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > _LONGEST_BODY:
            raise InputError(f"The request is over {_LONGEST_BODY:,} bytes long.")
    try:
        return kind.model_validate_json(body or b"{}")
    except ValidationError as error:
        first = error.errors()[0]
        place = first["loc"][0] if first["loc"] else "the request"
        raise InputError(f"Cannot use {place}: {first['msg']}.") from None


def _json(content: Data, status: int = 200) -> Response:
    return Response(to_json(content, inf_nan_mode="null"), status, media_type="application/json")


async def _not_found(request: Request, error: Exception) -> Response:
    if request.url.path.startswith(("/api/", "/static/")):
        return _json({"error": f"There is nothing at {request.url.path}."}, 404)
    return FileResponse(_PAGE, 404)

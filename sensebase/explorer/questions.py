"""What the page may ask. None of these fields is ever read as SQL, except `query`.

A field is named as the option of the `Database` method that it goes to. Offsets are code points.
"""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from sensebase.explorer.sql_worker import LONGEST_TEXT
from sensebase.schema.choices import Metric, Pool, Projection, Tokens, WsdMethod
from sensebase.schema.tables import ID_LIMIT

Name = Annotated[str, Field(max_length=500)]
Text = Annotated[str, Field(max_length=LONGEST_TEXT)]
TokenId = Annotated[int, Field(ge=0, lt=ID_LIMIT)]


class Question(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Words(Question):
    text: Text


class Use(Question):
    token: TokenId


class Lemmas(Question):
    prefix: Name = ""


class _InSpace(Question):
    model: Name | None = None
    layer: Annotated[int, Field(ge=-1000, le=1000)] | None = None


class Training(_InSpace):
    train: Name | None = None
    labels: Name | None = None


class _MarkedWord(_InSpace):
    text: Text
    span: tuple[int, int]
    labels: Name | None = None
    lemma: Name | None = None


class Senses(_MarkedWord, Training):
    method: WsdMethod | None = None
    inventory: Name | None = None
    pos: Name | None = None


class Neighbors(_MarkedWord):
    token: TokenId | None = None
    k: Annotated[int, Field(ge=1, le=500)] = 20
    among: Literal["all", "tagged", "others"] = "all"
    exact: bool = False
    corpus: Name | None = None


class Scope(_InSpace):
    lemma: Name
    pos: Name | None = None
    tokens: Tokens | None = None
    corpus: Name | None = None


class Word(Scope):
    labels: Name | None = None


class ToCheck(Scope):
    labels: Name


class SenseMap(Word):
    method: Projection = "tsne"
    limit: Annotated[int, Field(ge=1, le=5000)] = 1000


class Clusters(Word):
    k: Annotated[int, Field(ge=1, le=100)] | None = None


class Unexplained(Word):
    train: Name | None = None
    inventory: Name | None = None


class Entry(Clusters):
    # It is checked to be a key of meta, since `profile` would read anything else as SQL.
    by: Name | None = None
    bin: Annotated[int, Field(ge=1, le=10**9)] | None = None


class Export(Entry):
    format: Literal["md", "html", "json", "csv"]


class Undo(Question):
    lemma: Name


class Label(Undo):
    tokens: Annotated[tuple[TokenId, ...], Field(min_length=1)]
    name: Name | None
    confirms: bool = False


class Split(Scope):
    sense: Text


class Rename(Split):
    name: Text


class Languages(_InSpace):
    languages: tuple[Name, ...] | None = None
    metric: Metric = "pwcca"
    pool: Pool = "cls"
    corpus: Name | None = None


class Query(Question):
    query: Annotated[str, Field(max_length=50_000)]


class Download(Query):
    format: Literal["csv", "json", "parquet"]
    result: Name | None = None

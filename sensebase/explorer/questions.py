"""What the page may ask. A question's fields are the parameters of the function that answers it.

None of them is ever read as SQL, except `query`. Offsets are code points.
"""

from collections.abc import Callable
from typing import Annotated, Any, TypedDict

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model
from starlette.requests import Request

from sensebase.database.options import full_signature
from sensebase.errors import InputError
from sensebase.explorer.sql_worker import LONGEST_TEXT
from sensebase.schema.choices import Tokens
from sensebase.schema.tables import ID_LIMIT

_LONGEST_BODY = 500_000

Name = Annotated[str, Field(max_length=500)]
Text = Annotated[str, Field(max_length=LONGEST_TEXT)]
Query = Annotated[str, Field(max_length=50_000)]
TokenId = Annotated[int, Field(ge=0, lt=ID_LIMIT)]


class InSpace(TypedDict):
    model: Name | None
    layer: Annotated[int, Field(ge=-1000, le=1000)] | None


class Scope(InSpace):
    """Which uses of a lemma."""

    pos: Name | None
    tokens: Tokens | None
    corpus: Name | None


class Labelled(Scope):
    labels: Name | None


def question_for(answer: Callable[..., object]) -> type[BaseModel]:
    fields: dict[str, Any] = {
        name: (field.annotation, ... if field.default is field.empty else field.default)
        for name, field in full_signature(answer).parameters.items()
    }
    return create_model("Question", __config__=ConfigDict(extra="forbid", frozen=True), **fields)


async def read_question(request: Request, kind: type[BaseModel]) -> BaseModel:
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

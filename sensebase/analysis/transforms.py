"""What is done to vectors before an analysis: remove what they share, or map them to senses."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import get_args

import numpy as np

from sensebase.analysis.sense_space.finding import find_sense_space, how_to_get, sense_space
from sensebase.analysis.sense_space.mapping import SenseSpace
from sensebase.analysis.uses import Study, background_ids
from sensebase.errors import QueryError, check_choice
from sensebase.messages import warn
from sensebase.schema import choices
from sensebase.schema.arrays import Floats, Ids, Matrix, Reals, codes
from sensebase.schema.quoting import literal
from sensebase.schema.views import LEMMA
from sensebase.store.files.vectors import Vectors
from sensebase.store.log.entries import Space
from sensebase.store.sql.session import Session


class Moments:
    """Sums in float64, taken about the first row so that a large mean costs no precision.

    Without `covariance` only the mean and the variances are kept, which is much cheaper.
    """

    def __init__(self, dimension: int, *, covariance: bool = True) -> None:
        self.count = 0
        self._origin, self._sum, self._squares = np.zeros((3, dimension))
        self._products = np.zeros((dimension, dimension)) if covariance else None

    def add(self, batch: Reals) -> None:
        """Take in (rows, dimension) vectors."""
        if not len(batch):
            return
        if not self.count:
            self._origin = batch[0].astype(np.float64)
        shifted = batch - self._origin
        self.count += len(batch)
        self._sum += shifted.sum(axis=0)
        self._squares += np.einsum("ij,ij->j", shifted, shifted)
        if self._products is not None:
            self._products += shifted.T @ shifted

    @property
    def mean(self) -> Floats:
        return self._origin + self._sum / self.count

    @property
    def variances(self) -> Floats:
        """(dimension,), divided by the count."""
        return np.maximum(self._squares / self.count - (self._sum / self.count) ** 2, 0)

    @property
    def covariance(self) -> Floats:
        """(dimension, dimension), divided by the count."""
        assert self._products is not None
        offset = self._sum / self.count
        return self._products / self.count - np.outer(offset, offset)


FITTED = ("center", "standardize", "abtt", "whiten")

# Enough tokens to know each dimension's mean to within a hundredth of its deviation.
_SAMPLE = 20_000

# The relative error of a stored value. In float32 it is the model's arithmetic that sets it.
_PRECISION = {"float16": 2.0**-10, "float32": 2.0**-18}


@dataclass(frozen=True, eq=False)
class Transform:
    """The map to a sense space, or else an affine one that keeps the dimension.

    Attributes:
        mean: (dimension,), subtracted first. Without it the map is the identity.
        scale: (dimension,), multiplies each coordinate.
        removed: (dimension, components), orthonormal directions to project out.
        mixing: (dimension, dimension), multiplies from the right.
        senses: the sense space, in place of all of those.
        name: that of the option `transform`, with "auto" resolved. The identity has none.
    """

    mean: Matrix | None = None
    scale: Matrix | None = None
    removed: Matrix | None = None
    mixing: Matrix | None = None
    senses: SenseSpace | None = None
    name: str | None = None

    def has_seen(self, lemma: str) -> bool:
        """Whether it was fitted on this lemma's senses, which flatters a score on them."""
        return self.senses is not None and lemma in self.senses.lemmas

    def width(self, vectors: Vectors) -> int:
        return self.senses.width if self.senses else vectors.dimension

    def __call__(self, matrix: Matrix) -> Matrix:
        """Float32 (rows, width). The input is never changed, but may be what is returned."""
        result = np.asarray(matrix, np.float32)
        if self.senses is not None:
            return self.senses(result)
        if self.mean is None:
            return result
        result = result - self.mean
        if self.scale is not None:
            result *= self.scale
        if self.removed is not None:
            result -= (result @ self.removed) @ self.removed.T
        return result if self.mixing is None else result @ self.mixing


def transform_for(
    session: Session, space: Space, name: str | None, ids: Callable[[], Ids]
) -> Transform:
    """The transform of that name. `ids` gives the tokens to fit it on, if it needs fitting.

    "auto" is the sense space where there is one, and otherwise standardizing.
    """
    if name is not None:  # SQL's own functions take a transform too.
        check_choice("transform", name, get_args(choices.Transform))
    if name is None or name == "none":
        return Transform()
    if name == "senses" or (name == "auto" and find_sense_space(session, space)):
        return Transform(senses=sense_space(session, space), name="senses")
    return fit_transform("standardize" if name == "auto" else name, session.vectors(space), ids())


def shared_transform(
    session: Session, spaces: Sequence[Space], name: str | None
) -> tuple[str | None, list[str]]:
    """The transform that all the spaces get, with "auto" resolved, and a note that says why.

    A sense space raises scores by more than models differ, so one that only some of the compared
    spaces have would pass for a better model or layer.
    """
    if name != "auto":
        return name, []
    lacking = [space for space in spaces if not find_sense_space(session, space)]
    if not lacking:
        return "senses", []
    if len(lacking) == len(spaces):
        return "standardize", [how_to_get(session, lacking[-1])]
    return "standardize", ["Not every compared layer has a sense space, so none is used."]


def chosen_transforms(
    study: Study, default: str | None = None
) -> tuple[dict[Space, Transform], list[str]]:
    """One kind of transform for all the spaces, for an analysis of some words, and a note on it."""
    session, spaces, selection, _ = study
    name = study.transform or default
    shared, reasons = shared_transform(session, spaces, name)
    if name == "auto" and shared == "standardize":
        # On the whole corpus, so that a word's result does not depend on what else is selected.
        samples = {space: vector_sample(session, space, selection.corpus) for space in spaces}
        if any(main_share > 0.5 for _, main_share in samples.values()):
            raw = "The vectors are raw, since too few words have any to standardize them."
            return dict.fromkeys(spaces, Transform()), [f"{raw} {reasons[0]}"]
        transforms = {s: fit_transform(shared, session.vectors(s), samples[s][0]) for s in spaces}
        return transforms, [f"The vectors are standardized. {reasons[0]}"]
    background = cache(partial(background_ids, session, selection, spaces))
    transforms = {space: transform_for(session, space, shared, background) for space in spaces}
    if name in FITTED:
        fitted = f"Transform {name}, fitted on the {len(background()):,} selected tokens."
        return transforms, [fitted]
    origins = [(space, each.senses.origin) for space, each in transforms.items() if each.senses]
    return transforms, [f"In the sense space of {space}, {origin}." for space, origin in origins]


def vector_sample(session: Session, space: Space, corpus: str | None) -> tuple[Ids, float]:
    """A fixed sample of the tokens that have a vector, and the share of its commonest lemma."""
    narrowed = "" if corpus is None else f" AND corpus = {literal(corpus)}"
    sample = session.query(
        f"SELECT token_id, {LEMMA} AS lemma FROM embeddings"
        f" WHERE model = {literal(space.stored.model)} AND layer = {space.layer}{narrowed}"
        # Multiplying modulo a prime scatters the ids, in the same way on every machine.
        f" ORDER BY token_id % 1000003 * 618031 % 1000003, token_id LIMIT {_SAMPLE}"
    )
    sample = sample.filter(session.vectors(space).has(sample["token_id"].to_numpy()))
    share = np.bincount(codes(sample["lemma"]), minlength=1).max() / max(len(sample), 1)
    return np.sort(sample["token_id"].to_numpy()), float(share)


def fit_transform(name: str, vectors: Vectors, ids: Ids) -> Transform:
    """Fit a transform to the vectors of `ids`, in one pass.

    All subtract the mean. Then `standardize` gives each dimension variance 1, `abtt` ("all but
    the top") removes one principal component per 100 dimensions, and `whiten` gives every
    direction variance 1 (ZCA).
    """
    check_choice("transform", name, FITTED)
    moments = Moments(vectors.dimension, covariance=name in ("abtt", "whiten"))
    for _, batch in vectors.scan(ids):
        moments.add(batch)
    if moments.count < 2:
        raise QueryError(
            f"The transform {name} needs at least 2 vectors from {vectors.space} to be fitted on, "
            f"and has {moments.count}. Select more tokens."
        )
    mean = moments.mean.astype(np.float32)
    if name == "center":
        return Transform(mean, name=name)
    if name == "standardize":
        deviations = np.sqrt(moments.variances)
        scale = 1 / np.where(deviations, deviations, 1)
        return Transform(mean, scale=scale.astype(np.float32), name=name)

    precision = max(_PRECISION[file.dtype or "float32"] for file in vectors.files)
    variances, axes = _principal_axes(moments, precision)
    if name == "abtt":
        top = max(1, vectors.dimension // 100)
        if len(variances) <= top:
            raise QueryError(
                f"The transform abtt would leave nothing of these {moments.count:,} vectors from "
                f"{vectors.space}: it removes {top} directions, and they vary in {len(variances)}. "
                "Select more tokens."
            )
        return Transform(mean, removed=axes[:, :top].astype(np.float32), name=name)
    if moments.count <= vectors.dimension + 1:
        warn(
            f"Whitening is fitted on only {moments.count:,} vectors of {vectors.dimension:,} "
            "dimensions, which makes them all about equally far apart. Select more tokens, or use "
            "another transform."
        )
    mixing = (axes / np.sqrt(variances)) @ axes.T
    return Transform(mean, mixing=mixing.astype(np.float32), name=name)


def _principal_axes(moments: Moments, precision: float) -> tuple[Floats, Floats]:
    """Variances (k,), descending, and their axes (dimension, k), without the null directions.

    Layer norm leaves a direction that holds only rounding error, which whitening would magnify.
    Each axis is judged by the size of its own coordinates: GPT-2's differ a thousandfold.
    """
    variances, axes = np.linalg.eigh(moments.covariance)
    rounding = precision**2 * (moments.variances + moments.mean**2) @ axes**2
    arithmetic = variances[-1] * len(variances) * np.finfo(np.float64).eps
    real = np.flatnonzero(variances > np.maximum(rounding, arithmetic))[::-1]
    return variances[real], axes[:, real]

"""Score settings of `induce --method auto` in a sense space, on the words that may choose them.

    python benchmarks/induction_auto.py STORE --corpus dwug_en
    python benchmarks/induction_auto.py STORE --corpus semcor

It uses the store's default model and layer, and only words that the space was not fitted on. In
SemCor it keeps to the lemmas whose SHA-256 starts with an even byte: the others are for reporting.
"""

import argparse
from itertools import product

import numpy as np

import sensebase
from sensebase.analysis.induction.auto import Cut, Surface, auto
from sensebase.analysis.induction.methods import sample_rows
from sensebase.analysis.induction.scores import MIN_USES, agreement
from sensebase.analysis.induction.words import USE_COLUMNS, generator, group_words, with_vectors
from sensebase.analysis.sense_space.finding import sense_space
from sensebase.analysis.uses import select_uses
from sensebase.schema.arrays import codes
from sensebase.store.sql.selection import Selection

TUNING = "(corpus <> 'semcor' OR contains('02468ace', sha256(lemma_key(lemma))[2]))"
MOST_USES = 200


def tuning_words(session, corpus):
    """The unit rows, surface and senses of each word."""
    space = session.state.space()
    mapped, selection = sense_space(session, space), Selection(corpus, f"sense <> '' AND {TUNING}")
    uses, _ = select_uses(session, selection, [space], USE_COLUMNS)
    surface, senses = Surface.of(uses), codes(uses["sense"])
    words = group_words(session, uses)
    words = [w for w in words if len(w.rows) >= MIN_USES and w.lemma not in mapped.lemmas]
    for word, raw in with_vectors(session.vectors(space), uses["token_id"].to_numpy(), words):
        sample = sample_rows(len(raw), MOST_USES, generator(0, word.lemma))
        yield mapped(raw[sample]), surface.take(word.rows[sample]), senses[word.rows[sample]]


def report(words, cut):
    scores = [agreement(senses, auto(units, surface, cut)) for units, surface, senses in words]
    whole = np.mean([agreement(senses, 0 * senses).accuracy for *_, senses in words])
    print(
        f"{cut}: ARI {np.mean([s.ari for s in scores]):.3f}, "
        f"if ambiguous {np.mean([s.ari for s in scores if s.senses > 1]):.3f}, "
        f"accuracy over one cluster {np.mean([s.accuracy for s in scores]) - whole:+.1f}, "
        f"clusters {np.mean([s.clusters for s in scores]):.1f}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("store")
    parser.add_argument("--corpus", required=True)
    for name in ("base", "per_cosine", "per_log_uses", "slack", "gap"):
        flag = "--" + name.replace("_", "-")
        parser.add_argument(flag, type=float, nargs="+", default=[getattr(Cut, name)])
    given = parser.parse_args()
    words = list(tuning_words(sensebase.open(given.store)._store.session(), given.corpus))
    grid = given.base, given.per_cosine, given.per_log_uses, given.slack, given.gap
    for *height, gap in product(*grid):
        report(words, Cut(*height, gap=gap))

"""Fit the weights by which `tag` reads raw text, or measure it.

    python benchmarks/tagging.py fit STORE             rewrites tagging/reading_weights.json
    python benchmarks/tagging.py tuning STORE          scores the text that it is fitted on
    python benchmarks/tagging.py score STORE           ALL's sentences as plain strings
    python benchmarks/tagging.py capitals STORE        SemEval-2007's, written as headlines
    python benchmarks/tagging.py function-words STORE en_ewt-ud-test.conllu
    python benchmarks/tagging.py speed STORE           against `embed`, on ALL's sentences
    python benchmarks/tagging.py agreement STORE OTHER en_pud.conllu fr_pud.conllu fr [SENTENCES]

STORE is made by `prepare english`, and has ALL as the corpus `all`. `fit` reads only SemCor.
On a store with vectors only for SemCor's targets, it fits the weights "from counts" instead.
In `agreement`, STORE tags the English. OTHER is prepared with a multilingual model, and has a
wordnet of the language.
"""

import argparse
import json
import random
import string
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from scipy.optimize import minimize

import sensebase
from sensebase.analysis.wsd.lemmas import is_grammatical
from sensebase.analysis.wsd.lexicon import Training, first_sense
from sensebase.analysis.wsd.methods import Resources
from sensebase.ingest.readers.sources import open_sources
from sensebase.ingest.records import ReadOptions
from sensebase.store.sql.selection import Selection
from sensebase.tagging import readings
from sensebase.tagging.inputs import string_texts
from sensebase.tagging.tagger import tagger_for
from sensebase.tagging.usage import APART, CONTENT, classified_tokens, read_probe

# The five of benchmarks/wsd_best.py, and ten more of as many genres.
SENSE_DOCUMENTS = "('br-c01', 'br-e30', 'br-f43', 'br-j07', 'br-k21')"
HELD_OUT = (
    f"(document IN {SENSE_DOCUMENTS} OR document IN ('br-a02', 'br-a12', 'br-b13', 'br-d02',"
    " 'br-f10', 'br-g15', 'br-h12', 'br-j55', 'br-l12', 'br-r06'))"
)
FUNCTION_TAGS = {"AUX", "DET", "ADP", "PRON", "PART", "CCONJ", "SCONJ"}


def gold_sentences(db, where):
    """Each sentence's text, and its tokens by their span."""
    rows = db.sql(
        "SELECT text, list((char_start, char_end, token_id, senses, dataset, pos)) FROM occurrences"
        f" WHERE {where} GROUP BY sentence_id, text ORDER BY sentence_id"
    ).fetchall()
    return [text for text, _ in rows], [{t[:2]: t[2:] for t in tokens} for _, tokens in rows]


def choices(db):
    """For each setting, a (features, is gold) for every word or multiword of the held-out text."""
    session = db._store.session()
    tagger = tagger_for(session, Resources("semcor", f"NOT {HELD_OUT}", language="en"))
    held = Training(session, Selection("semcor", HELD_OUT), tagger.training.spaces)
    known = {
        row["token_id"]: (row["lemma"], row["class"])
        for row in classified_tokens(held).to_pylist()
        if row["class"] in CONTENT
    }
    strings, gold = gold_sentences(db, f"corpus = 'semcor' AND {HELD_OUT}")
    texts = list(string_texts(strings, "en", split=False))
    settings, classifier, vectors = defaultdict(list), tagger.classifier, tagger.vectors(texts)[0]
    # The store's own probe and counts, and those that a store without a corpus would have.
    no_corpus = Training(session, None, held.spaces)
    situations = [(classifier.probe, classifier.counts), (read_probe(no_corpus), {})]
    if classifier.knows_function_words:
        situations.insert(1, (classifier.probe, {}))
    for classifier.probe, classifier.counts in situations:
        answers = dict(gold_readings(texts, tagger.candidates(texts, vectors), gold, known))
        for uses in readings.by_form(answers):
            if classifier.is_ruled_out(uses[0].form):
                continue
            features = classifier.features(uses)
            if classifier.setting == " in another language":
                del features["misfit"]
            shape = len(uses), len(uses[0].readings)
            block = np.stack([np.broadcast_to(f, shape) for f in features.values()], axis=-1)
            for use, values in zip(uses, block, strict=True):
                right = np.array([answers[use] == reading[:2] for reading in use.readings])
                if answers[use] is None or right.any():
                    setting = use.kind + classifier.setting
                    settings[setting, tuple(features)].append((values, right))
    return settings


def gold_readings(texts, candidates, gold, known):
    """Each candidate that can be judged, with its lemma and POS, or None if it has no sense."""
    for text, in_text, tokens in zip(texts, candidates, gold, strict=True):
        for use in in_text:
            start, end = text.words[use.places[0]].start, text.words[use.places[-1]].end
            around = [known.get(t[0]) for (a, b), t in tokens.items() if a <= start and end <= b]
            # How the parts of a true multiword would be read alone, nobody has said.
            if (start, end) in tokens or not any(around) or use.kind == "multiword":
                yield use, known.get(tokens.get((start, end), [None])[0])


def fitted(names, problems):
    """Maximise the likelihood, with a unit ridge. Having no sense scores 0."""
    rows = np.vstack([features for features, _ in problems])
    gold = np.concatenate([right for _, right in problems])
    sizes = np.array([len(right) for _, right in problems])
    starts = np.cumsum(sizes) - sizes

    def loss(weights):
        scores = rows @ weights
        totals = np.logaddexp(0, np.logaddexp.reduceat(scores, starts))
        slope = rows.T @ (np.exp(scores - totals.repeat(sizes)) - gold)
        return weights @ weights / 2 + totals.sum() - scores[gold].sum(), weights + slope

    best = minimize(loss, np.zeros(len(names)), jac=True, method="BFGS", tol=1e-2)
    print(f"{len(problems):,} choices, {best.fun / len(problems):.3f} nats each")
    return {name: round(float(weight), 3) for name, weight in zip(names, best.x, strict=True)}


def fit(db):
    path = Path(readings.__file__).with_name("reading_weights.json")
    weights = json.loads(path.read_text(encoding="utf-8"))
    for (setting, names), problems in choices(db).items():
        weights[setting] = fitted(names, problems)
    path.write_text(json.dumps(weights, indent=2) + "\n", encoding="utf-8")


def commonest(db, strings):
    """The baseline, which needs no model: each form gets what SemCor most often gave it.

    That may be no sense. A form that SemCor lacks gets a first sense, and the longest form wins.
    """
    tagger = tagger_for(db._store.session(), Resources("semcor", language="en"))
    counts, texts = tagger.classifier.counts, list(string_texts(strings, "en"))
    dimension = db._store.log.read().model().dimension
    blank = [np.zeros((len(text.words), dimension), np.float32) for text in texts]
    for text, candidates in zip(texts, tagger.candidates(texts, blank), strict=True):
        taken = set()
        for c in sorted(candidates, key=lambda c: -len(c.places)):
            seen, reading = max(
                ((counts.get((c.form, r.lemma, r.pos), 0), r) for r in c.readings),
                key=lambda pair: (pair[0], len(pair[1].senses)),
            )
            passed = [(c.form, "", "other"), (c.form, "", "name"), (reading.lemma, "", APART)]
            if taken.intersection(c.places) or seen < sum(counts.get(key, 0) for key in passed):
                continue
            taken.update(c.places)
            if not is_grammatical(*reading[:2]):
                sense = first_sense(reading.senses) or reading.senses[0]
                start, end = text.given_span(c.places)
                yield {
                    "sentence": text.number,
                    "char_start": start,
                    "char_end": end,
                    "lemma": sense.lemma,
                    "pos": sense.pos,
                    "sense": sense.name,
                }


def scored(db, where, *, baseline=False, written=str, **options):
    strings, gold = gold_sentences(db, where)
    if baseline:
        tags = list(commonest(db, strings))
    else:
        tags = db.tag(map(written, strings), train="semcor", language="en", **options).to_pylist()
    at = {(t["sentence"], t["char_start"], t["char_end"]): t for t in tags}
    covered = {(n, c) for n, start, end in at for c in range(start, end)}
    outcomes, by_set, judged = Counter(), defaultdict(list), {}
    for n, tokens in enumerate(gold):
        for (start, end), (_, senses, dataset, pos) in tokens.items():
            if not senses or (
                senses[0].partition("%")[0] in ("person", "group", "location")
                and (dataset.startswith("brown") and strings[n][start].isupper())
            ):
                continue
            tag, lemma = at.get((n, start, end)), senses[0].partition("%")[0]
            if tag is None:
                outcome = "another span" if (n, start) in covered else "left alone"
                if outcome == "left alone":
                    is_name = strings[n][start].isupper()
                    outcome += ": be, not" if lemma in ("be", "not") else ": capital" * is_name
            elif tag["sense"] in senses:
                outcome = "right"
            else:
                is_read = (tag["lemma"], tag["pos"]) == (lemma, pos)
                outcome = "another sense" if is_read else "another lemma or POS"
            outcomes[outcome] += 1
            by_set[dataset].append(outcome == "right")
            judged |= {(n, c): ((start, end), senses) for c in range(start, end)}
    total = outcomes.total()
    print(f"{total:,} instances, {len(tags):,} tags")
    for outcome, count in outcomes.most_common():
        print(f"  {outcome}: {count:,}, {count / total:.2%}")
    print("  " + ", ".join(f"{name} {np.mean(right):.1%}" for name, right in by_set.items()))
    if baseline:
        return
    # A tag is judged if it overlaps a gold instance, and is wrong if its span is another.
    rows = []
    for (n, start, end), tag in at.items():
        if met := [judged[n, c] for c in range(start, end) if (n, c) in judged]:
            rows.append(
                (tag["confidence"], met[0][0] == (start, end) and tag["sense"] in met[0][1])
            )
    confidence, right = np.array(rows).T
    for low, high in ((0, 0.5), (0.5, 0.7), (0.7, 0.9), (0.9, 1.01), (0, 1.01)):
        own = (low <= confidence) & (confidence < high)
        shares = f"{confidence[own].mean():.1%} | {right[own].mean():.1%}"
        print(f"  {low} to {min(high, 1)} | {own.sum():,} | {shares}")


def tuning(db):
    scored(
        db, f"corpus = 'semcor' AND document IN {SENSE_DOCUMENTS}", train_where=f"NOT {HELD_OUT}"
    )
    scored(db, "corpus = 'all' AND dataset = 'semeval2007'")


def score(db):
    scored(db, "corpus = 'all'")
    print("The baseline")
    scored(db, "corpus = 'all'", baseline=True)


def capitals(db):
    for written in (str.upper, string.capwords):
        print(written.__name__)
        scored(db, "corpus = 'all' AND dataset = 'semeval2007'", written=written)


def read_treebank(path):
    with open_sources(path, ReadOptions()) as (source,):
        return list(source.read())


def function_words(db, path):
    """Only which words get a tag matters here, so their senses are not chosen."""
    sentences = read_treebank(path)
    tagger = tagger_for(db._store.session(), Resources("semcor", language="en"))
    texts = list(string_texts([sentence.text for sentence in sentences], "en"))
    counts, forms, tagged = Counter(), Counter(), set()
    for read in tagger._read(texts, min_words=1):
        number = read.text.number
        for c in read.chosen:
            start, end = read.text.given_span(c.places)
            own = [t for t in sentences[number].tokens if t.char_start < end and start < t.char_end]
            tagged |= {(number, t.char_start) for t in own}
            counts["tags"] += 1
            counts["on function words only"] += (only := all(t.pos in FUNCTION_TAGS for t in own))
            counts["starting at one"] += own[0].pos in FUNCTION_TAGS
            counts["with one among its words"] += any(t.pos in FUNCTION_TAGS for t in own)
            counts["on names only"] += all(t.pos == "PROPN" for t in own)
            forms[c.form] += only
    for name, count in counts.items():
        print(f"{name}: {count:,}, {count / counts['tags']:.2%}")
    print(forms.most_common(12))
    for pos in (*CONTENT, "PROPN"):
        own = [
            (n, t.char_start) in tagged
            for n, s in enumerate(sentences)
            for t in s.tokens
            if t.pos == pos
        ]
        print(f"{pos}: {np.mean(own):.1%} of {len(own):,} are in a tag")


def speed(db, sentences="100000"):
    """With the model loaded, and all of the tagger's start. `score` must have kept the glosses."""
    strings = gold_sentences(db, "corpus = 'all'")[0][: int(sentences)]
    model = db._store.log.read().model()
    layers = db._store.log.read().stored_layers(model.name)
    with tempfile.TemporaryDirectory() as folder:
        other = sensebase.open(Path(folder, "store"), create=True)
        other._lazy_models = db._lazy_models
        options = {"layers": layers, "index": False, "progress": False}
        options["fast"] = model.options.get("fast")
        other.ingest([{"text": "To load it."}], corpus="first", model=model.source, **options)
        other.ingest([{"text": text} for text in strings], corpus="text", language="en")
        start = time.perf_counter()
        other.embed(model.source, corpus="text", **options)
        embedding = time.perf_counter() - start
    print(f"embed: {embedding:.1f} s", flush=True)
    for turn in ("first", "second"):
        start = time.perf_counter()
        db.tag(strings, train="semcor", language="en", progress=False)
        tagging = time.perf_counter() - start
        print(f"tag, {turn} call: {tagging:.1f} s, {embedding / tagging:.0%} of that", flush=True)


def agreement(db, store, english, other, language, sentences="1000"):
    """Of the words that could have a synset that the English sentence was given, how many do."""
    pairs = list(zip(read_treebank(english), read_treebank(other), strict=True))
    pairs = random.Random(0).sample(pairs, int(sentences))
    synsets, theirs = dict(db.sql("SELECT sense, synset FROM senses").fetchall()), defaultdict(set)
    for tag in db.tag([pair[0].text for pair in pairs], train="semcor", language="en"):
        theirs[tag["sentence"]].add(synsets[tag["sense"]])
    foreign, listed = sensebase.open(store), defaultdict(list)
    # The baseline takes the synset that SemCor has most often, in all of it.
    uses = dict(
        db.sql(
            "SELECT synset, count(*) FROM tokens JOIN senses USING (sense)"
            " WHERE corpus = 'semcor' GROUP BY synset"
        ).fetchall()
    )
    for lemma, pos, synset in foreign.sql(
        "SELECT lemma, pos, synset FROM senses"
        " WHERE inventory IN (SELECT inventory FROM synsets WHERE language = ?) ORDER BY rank",
        [language],
    ).fetchall():
        listed[lemma.lower(), pos].append(synset)
    rows, tags = [], foreign.tag([pair[1].text for pair in pairs], language=language)
    for tag in tags:
        options, wanted = listed[tag["lemma"].lower(), tag["pos"]], theirs[tag["sentence"]]
        if len(options) > 1 and wanted.intersection(options):
            frequent = max(options, key=lambda synset: uses.get(synset, 0))
            chance = np.mean([synset in wanted for synset in options])
            rows.append((tag["sense"] in wanted, frequent in wanted, chance))
    agreed, frequent, chance = np.mean(rows, axis=0)
    shared = np.mean([tag["sense"] in theirs[tag["sentence"]] for tag in tags])
    print(f"{len(tags):,} tags, {shared:.1%} with a synset that the English sentence has")
    margin = 1.96 * np.sqrt(agreed * (1 - agreed) / len(rows))
    print(
        f"{len(rows):,} are ambiguous and could agree: {agreed:.1%} ± {margin:.1%} do, the "
        f"commonest synset {frequent:.1%}, chance {chance:.1%}"
    )


if __name__ == "__main__":
    actions = (fit, tuning, score, capitals, function_words, speed, agreement)
    by_name = {action.__name__.replace("_", "-"): action for action in actions}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("action", choices=by_name)
    parser.add_argument("store")
    parser.add_argument("more", nargs="*")
    arguments = parser.parse_args()
    by_name[arguments.action](sensebase.open(arguments.store), *arguments.more)

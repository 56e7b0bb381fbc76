"""Checks of staged text against the rest of its corpus, made before it is committed."""

from collections import defaultdict

from sensebase.errors import InputError
from sensebase.ingest.staging import StagedText
from sensebase.messages import abridged, option, warn
from sensebase.schema.quoting import literal, literal_list
from sensebase.store.log.entries import StoredSource, merged
from sensebase.store.maintenance.replacing import Replacement
from sensebase.store.sql.session import Session

# Looking for repeats among so many keys takes up to 2 GB.
_KEYS_AT_ONCE = 10_000_000


def check_against_corpus(preview: Session, staged: StagedText) -> None:
    if staged.changed:
        _refuse_repeats(preview, staged, "occurrences", "instance_id", "dataset")
        if any(source.options.get("parallel") for source in staged.changed):
            _refuse_repeats(preview, staged, "sentences", "parallel_id", "language")
            _refuse_unequal_lengths(preview, staged)
        if staged.corpus in staged.state.corpora:
            _warn_of_repeated_text(preview, staged)
        _warn_of_unused_words(preview, staged)
    if staged.replaced:
        replacement = Replacement(preview, staged.replaced, staged.state.next_ids.sentence)
        for label_set, count in replacement.lost_labels().items():
            warn(f"Replacing loses {count:,} labels of {label_set}, whose sentences have changed.")


def _warn_of_unused_words(preview: Session, staged: StagedText) -> None:
    options = staged.changed[0].options
    words = options.get("lemmas") or ([options["lemma"]] if options.get("lemma") else [])
    if words and not any(source.targets for source in staged.sources):
        listed = abridged([*map(repr, words)], 5)
        warn(f"No use of {listed} was found, so no word is a target. Check {option('lemma')}.")
    elif len(words) > 1:
        unused = preview.query(f"""
            SELECT word FROM unnest({literal_list(words)}) t(word) ANTI JOIN (
                SELECT DISTINCT lemma FROM {_live_rows(staged, "tokens")} AND is_target
            ) ON spelling_key(word) = spelling_key(lemma) ORDER BY word
        """)[0].to_pylist()
        if unused:
            warn(f"No use was found of {abridged([*map(repr, unused)], 10)}.")


def _live_rows(staged: StagedText, view: str) -> str:
    """SQL for the corpus's rows, less those being replaced, which the preview still holds."""
    outdated = merged([ids for source in staged.replaced for ids in source.sentences])
    gaps = "".join(f" AND sentence_id NOT BETWEEN {start} AND {end - 1}" for start, end in outdated)
    return f"{view} WHERE corpus = {literal(staged.corpus)}{gaps}"


def _refuse_repeats(preview: Session, staged: StagedText, view: str, key: str, scope: str) -> None:
    """A test instance from two files would be scored twice, and a translation paired twice."""
    rows = f"{_live_rows(staged, view)} AND {key} IS NOT NULL AND {scope} IS NOT NULL"
    # Hashes go first, since grouping ten million rows by their strings takes gigabytes.
    hashed = f"hash({scope}, language, {key})"
    sources = preview.state.corpora[staged.corpus]
    keys = sum(source.targets if view == "occurrences" else source.units for source in sources)
    shares = 1 + keys // _KEYS_AT_ONCE
    for share in range(shares):
        repeats = preview.query(f"""
            SELECT {key} AS id, min(source) AS first, max(source) AS second
            FROM {rows} AND {hashed} IN (
                SELECT {hashed} FROM {rows} AND {hashed} % {shares} = {share}
                GROUP BY 1 HAVING count(*) > 1
            )
            GROUP BY {scope}, language, {key}
            HAVING count(*) > 1 AND max(sentence_id) >= {staged.state.next_ids.sentence}
            ORDER BY ALL LIMIT 1
        """)
        for row in repeats.to_pylist():
            first, second = row["first"], row["second"]
            places = f"twice in {first}" if first == second else f"in both {first} and {second}"
            raise InputError(
                f"The {key} {row['id']} is {places}, and would count twice in the corpus "
                f"{staged.corpus}. Leave one out, give it another {option('corpus')}, or take the "
                f"ids from another column or none, with {option('columns', {key: ''})}."
            )


def _refuse_unequal_lengths(preview: Session, staged: StagedText) -> None:
    """Compare new parallel files with stored ones. The reader compares those given together."""
    last_ids = preview.query(f"""
        SELECT source, arg_max(parallel_id, sentence_id) AS id
        FROM {_live_rows(staged, "sentences")} AND parallel_id IS NOT NULL GROUP BY source
    """)
    records = {source.name: source for source in preview.state.corpora[staged.corpus]}
    groups: dict[str, list[StoredSource]] = defaultdict(list)
    for row in last_ids.to_pylist():
        record, (prefix, _, number) = records[row["source"]], row["id"].rpartition(":")
        if record.complete and number == str(record.units):
            groups[prefix].append(record)
    given = {source.name for source in staged.sources}
    for group in groups.values():
        by_length = sorted(group, key=lambda source: source.units)
        ours = [source for source in by_length if source.name in given]
        others = [source for source in by_length if source.name not in given]
        if ours and others and ours[-1].units not in {source.units for source in others}:
            raise InputError(
                f"Parallel files must have the same number of rows, but {ours[-1].name} has "
                f"{ours[-1].units:,} and the stored {others[-1].name} has {others[-1].units:,}. "
                "If the last translations are only blank, give both files in one command."
            )


def _warn_of_repeated_text(preview: Session, staged: StagedText) -> None:
    """The same corpus in another format has other names and hashes, but the same sentences."""
    rows, first_new = _live_rows(staged, "sentences"), staged.state.next_ids.sentence
    (counts,) = preview.query(f"""
        SELECT count(*) AS new, count(*) FILTER (
            hash(text) IN (SELECT hash(text) FROM {rows} AND sentence_id < {first_new})
        ) AS repeated
        FROM {rows} AND sentence_id >= {first_new}
    """).to_pylist()
    if counts["repeated"] * 2 > counts["new"]:
        warn(
            f"{counts['repeated']:,} of the {counts['new']:,} new sentences are in the corpus "
            f"{staged.corpus} already, and will count twice."
        )

"""A word usage graph (Schlechtweg et al. 2021): a word's uses, with its gold clusters as senses."""

from collections.abc import Iterator

from sensebase.errors import InputError
from sensebase.ingest.readers.files import InputFile
from sensebase.ingest.readers.gold import gold_file
from sensebase.ingest.readers.lines import read_lines
from sensebase.ingest.readers.tables.corpus import read_table
from sensebase.ingest.records import ReadOptions, Sentence

# The annotators could not judge the uses in this cluster.
_NOISE = "-1"


def read_dwug(file: InputFile, options: ReadOptions) -> Iterator[Sentence]:
    """The cluster 2 of plane_nn is the sense `plane_nn.2`. A use that is noise has no sense."""
    gold = gold_file(file, "dwug")
    clusters = _read_clusters(gold, options.encoding) if gold else {}
    for sentence in read_table(file, options):
        for token in sentence.tokens:
            if (cluster := clusters.pop(token.instance_id or "", _NOISE)) != _NOISE:
                token.senses = (f"{sentence.dataset}.{cluster}",)
        yield sentence
    if gold and clusters and not options.skip_faulty:
        raise InputError(
            f"{gold.label} has clusters for {len(clusters):,} uses that {file.label} lacks, such "
            f"as {next(iter(clusters))!r}. Take both files from the same release."
        )


def _read_clusters(file: InputFile, encoding: str | None) -> dict[str, str]:
    clusters: dict[str, str] = {}
    for number, line in read_lines(file, encoding):
        if not line.strip() or line.split() == ["identifier", "cluster"]:
            continue
        name, _, cluster = (part.strip() for part in line.partition("\t"))
        if not cluster.removeprefix("-").isdecimal() or name in clusters:
            raise InputError(
                f"{file.at(number)}: expected a use's identifier, a tab and its cluster's number, "
                "once for each use. Mend the line, or fetch the file again."
            )
        clusters[name] = cluster
    return clusters

"""Which reader a file needs, and which files of a folder are no part of the corpus."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from sensebase.errors import InputError
from sensebase.ingest.readers.conllu import read_conllu
from sensebase.ingest.readers.files import InputFile
from sensebase.ingest.readers.gold import gold_file
from sensebase.ingest.readers.judged import dwug, lexical_samples, wic
from sensebase.ingest.readers.languages import named_language
from sensebase.ingest.readers.lines import read_head
from sensebase.ingest.readers.plugins import installed_readers, read_with_plugin
from sensebase.ingest.readers.prose import NotProseError, check_prose
from sensebase.ingest.readers.raganato import read_raganato, repeated_files
from sensebase.ingest.readers.semcor import read_semcor
from sensebase.ingest.readers.tables.columns import CORPUS_ROLES, Roles, plain_name
from sensebase.ingest.readers.tables.corpus import (
    NoTextColumnError,
    corpus_roles,
    corpus_tables,
    has_text,
    read_table,
)
from sensebase.ingest.readers.tables.grids import (
    TABLE_FORMATS,
    Header,
    Table,
    find_header,
    read_tables,
)
from sensebase.ingest.readers.tei import TEI_ROOT, read_tei
from sensebase.ingest.readers.text import read_sentence_lines, read_text
from sensebase.ingest.readers.vertical import is_vertical, read_vertical
from sensebase.ingest.records import ReadOptions, Sentence
from sensebase.messages import abridged, call, option, warn

_Reader = Callable[[InputFile, ReadOptions], Iterator[Sentence]]

_ANNOTATED: dict[str, _Reader] = {
    "semcor": read_semcor,
    "raganato": read_raganato,
    "conllu": read_conllu,
    "vertical": read_vertical,
    "tei": read_tei,
    "dwug": dwug.read_dwug,
    "wic": wic.read_wic,
    "mcl-wic": wic.read_mcl_wic,
    "senseval": lexical_samples.read_senseval,
    "semeval2010": lexical_samples.read_semeval2010,
}
_PLAIN: dict[str, _Reader] = {"text": read_text, "lines": read_sentence_lines}
READERS = _ANNOTATED | _PLAIN | dict.fromkeys(TABLE_FORMATS, read_table)
# A package's reader cannot take the name of one of ours.
READERS |= {name: read_with_plugin for name in installed_readers() if name not in READERS}
_ENDINGS = {
    ".csv": "csv", ".tsv": "tsv", ".tab": "tsv",
    ".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl",
    ".parquet": "parquet", ".pq": "parquet", ".arrow": "arrow", ".feather": "arrow",
    ".vrt": "vertical", ".vert": "vertical", ".vertical": "vertical", ".tei": "tei",
    ".xlsx": "xlsx", ".xlsm": "xlsx", ".xls": "xlsx", ".ods": "xlsx",
    ".conllu": "conllu", ".conllup": "conllu", ".cupt": "conllu", ".conllulex": "conllu",
}  # fmt: skip
_ENDINGS = {f".{name}": name for name in READERS if READERS[name] is read_with_plugin} | _ENDINGS
_TEXT_ENDINGS = {"", ".txt", ".text", ".dev", ".devtest", ".test", ".train", ".tok"}
# These endings are also language codes, but a file that has one is a script or a note.
_NOT_LANGUAGES = {".md", ".sh", ".py", ".rs", ".ts", ".so", ".ps", ".bak", ".bin", ".bib"}
_SIDE_FILE = re.compile(
    r"(readme|licen[cs]e|copying)([-_. ].*)?"
    r"|(copyright|install|changelog|changes|notice|authors|contributing|citation|manifest"
    r"|makefile|version|requirements|md5sums|sha\d+sums|checksums)(\.\w+)?"
    # What Hugging Face's `datasets` saves beside its rows. A cache repeats them.
    r"|(dataset_info|dataset_infos|dataset_dict|state)\.json|cache-\w+\.arrow"
    r"|.*\.key(\.txt)?",
    re.IGNORECASE,
)
_CONLLU_WORD = re.compile(
    r"^# ?global\.columns ?=|^\d+(?:-\d+)?(?:\t[^\t\n]+){5}\t(?:\d+|_)(?:\t[^\t\n]+){3}",
    re.MULTILINE,
)
_XML = re.compile(
    r"<\?xml|<!doctype|<html|<corpus[\s>]|<contextfile|<!--|<(doc|tei|text)\s", re.IGNORECASE
)
_BINARY = ("%PDF", "PK\x03\x04", "{\\rtf", "\x1f\ufffd\x08")


def assign_readers(
    arguments: Sequence[Sequence[InputFile]], options: ReadOptions
) -> dict[InputFile, str]:
    """The reader of each file that is to be read. One notice names the others."""
    readers: dict[InputFile, str] = {}
    refusals: list[InputError] = []
    for files in arguments:
        detected = {file: reader for file in files if (reader := _reader(file, options, refusals))}
        if _ANNOTATED.keys() & detected.values():
            # Plain text beside an annotated corpus is its raw text or its makers' notes, and
            # the other tables beside DWUG's are statistics.
            extras = {*_PLAIN, *(TABLE_FORMATS if "dwug" in detected.values() else ())}
            detected = {file: reader for file, reader in detected.items() if reader not in extras}
        readers |= detected
    xml = [file for file, reader in readers.items() if reader == "raganato"]
    keys = {gold.path for file, reader in readers.items() if (gold := gold_file(file, reader))}
    readers = {
        file: reader
        for file, reader in readers.items()
        if file.path not in keys and _may_be_read(file, reader, options, refusals)
    }
    others = [f for files in arguments for f in files if f not in readers and f.path not in keys]
    names = abridged(list(dict.fromkeys(file.path.name for file in others)), 8)
    if any(file.path.name == "index.sense" for file in others):
        raise InputError(
            f"That is WordNet, a dictionary. Add it with {call('add_inventory', path='PATH')}."
        )
    if not readers:
        if refusals:
            raise refusals[0]
        raise InputError(
            f"There is no corpus text here: found {f'only {names}' if others else 'no files'}. "
            "Give a folder that holds a corpus, or name its files one by one."
        )
    if others:
        reasons = [f" {r.message.quoted}" for r in refusals if isinstance(r, NotProseError)]
        warn(f"Passed over, as not corpus text: {names}.{''.join(reasons[:1])}")
    for file in repeated_files(xml, options):
        del readers[file]
    return readers


def tables_in(files: Sequence[InputFile], roles: Roles, encoding: str | None) -> list[Table]:
    """For input that must be tables. A file that the user named needs no known ending."""
    tables = []
    for file in files:
        reader = _evident_format(file) or ("tsv" if file.named else "")
        if reader in TABLE_FORMATS:
            tables += read_tables(file, reader, roles, encoding)
    return tables


def _evident_format(file: InputFile) -> str | None:
    """The format that a file's name or first bytes show."""
    with file.path.open("rb") as stream:
        is_parquet = stream.read(5) == b"PAR1\x15"
    return "parquet" if is_parquet else _ENDINGS.get(file.path.suffix.lower())


def _reader(file: InputFile, options: ReadOptions, refusals: list[InputError]) -> str | None:
    if not file.named and _SIDE_FILE.fullmatch(file.path.name):
        return None
    detected = _detect(file, options)
    if file.named:
        reader = options.reader or detected or _as_text(file, options)
    elif options.reader is None or detected == options.reader:
        reader = detected
    elif options.reader in _ANNOTATED or _is_foreign(file, options):
        reader = None
    else:
        reader = options.reader
    if reader in TABLE_FORMATS and not file.named:
        try:
            corpus_tables(file, replace(options, reader=reader))
        except NoTextColumnError as refusal:
            refusals.append(refusal)
            return None
    return "lines" if reader == "text" and options.parallel else reader


def _may_be_read(
    file: InputFile, reader: str, options: ReadOptions, refusals: list[InputError]
) -> bool:
    """Unless the user asks for it, only prose is read as plain text."""
    if options.reader is None and reader in _PLAIN:
        try:
            check_prose(file, options.encoding, has_known_ending=_has_text_ending(file))
        except NotProseError as refusal:
            if file.named or options.parallel:
                raise
            refusals.append(refusal)
            return False
    return True


def _has_text_ending(file: InputFile) -> bool:
    suffix = file.path.suffix.lower()
    is_language = suffix not in _NOT_LANGUAGES and named_language(file.path.suffix[1:])
    return suffix in _TEXT_ENDINGS or bool(is_language) or suffix[1:].isdigit()


def _detect(file: InputFile, options: ReadOptions) -> str | None:
    """By the file's ending, unless corpora of other formats have that ending too."""
    by_name, suffix = _evident_format(file), file.path.suffix.lower()
    if by_name not in (None, "csv", "tsv", "jsonl"):
        return by_name
    head = re.sub(r"\r\n?", "\n", read_head(file, options.encoding).lstrip())
    roles = corpus_roles(options)
    if not roles.are_numbers and (judged := _judged_format(file, head)):
        return judged
    if by_name == "jsonl":
        # In a folder, a .json file is usually some tool's settings.
        keys = re.findall(r'"([^"\n]{1,50})"\s*:', head)
        return by_name if file.named or suffix != ".json" or has_text(roles.find(keys)) else None
    if by_name is None:
        return _detect_by_content(file, head, options)
    header = find_header(head, "," if by_name == "csv" else "\t", roles)
    if _is_dwug(header):
        return "dwug"
    return "vertical" if by_name == "tsv" and is_vertical(head) else by_name


def _detect_by_content(file: InputFile, head: str, options: ReadOptions) -> str | None:
    suffix, roles = file.path.suffix.lower(), corpus_roles(options)
    if _XML.match(head) or suffix == ".xml" or TEI_ROOT.match(head):
        return _markup_format(file, head)
    if head.startswith(_BINARY) or not (_has_text_ending(file) or file.named or suffix == ".conll"):
        return None
    if not roles.are_numbers and _CONLLU_WORD.search(head) and re.match(r"#|1[\t-]", head):
        return "conllu"
    if is_vertical(head):
        return "vertical"
    if roles.are_numbers:
        return "tsv" if "\t" in head else "csv"
    if re.match(r'\{\s*"[^"\n]*"\s*:', head):
        return "jsonl"
    header = find_header(head, "\t", roles)
    if _is_dwug(header):
        return "dwug"
    if _heads_table(header, options):
        return "tsv" if header.delimiter == "\t" else "csv"
    return "text" if _has_text_ending(file) and (suffix or "\0" not in head) else None


def _judged_format(file: InputFile, head: str) -> str | None:
    if head.startswith("<"):
        if re.search(r"<lexelt\s", head):
            return "senseval"
        return "semeval2010" if lexical_samples.SEMEVAL_ROOT.search(head[:500]) else None
    if head.startswith("[") and ".data" in file.path.name:
        return "mcl-wic" if re.search(r'"(start|ranges)2"\s*:', head) else None
    return "wic" if wic.WIC_ROW.fullmatch(head.partition("\n")[0]) else None


def _markup_format(file: InputFile, head: str) -> str | None:
    if TEI_ROOT.search(head):
        return "tei"
    if "<contextfile" in head:
        return "semcor"
    is_raganato = "<corpus" in head and re.search(r"<(\w+:)?(wf|instance)[\s>]|<!ENTITY", head)
    if is_raganato or file.name.endswith(".data.xml"):
        return "raganato"
    return "vertical" if is_vertical(head) else None


def _is_dwug(header: Header) -> bool:
    return "indexestargettoken" in map(plain_name, header.names)


def _heads_table(header: Header, options: ReadOptions) -> bool:
    """Excel saves tables as .txt too, but a line of prose split at its commas is no header."""
    columns = corpus_roles(options).find(header.names)
    if not has_text(columns) or len(header.names) < 2:
        return False
    if "kwic" in columns or "concordanceline" in map(plain_name, header.names):
        return True
    if header.delimiter == "\t":
        return header.is_first or len(columns) > 1
    named = [role for role in columns if role in CORPUS_ROLES]
    if options.columns or header.names[0] == "Reference":
        return True
    return header.is_first and len(named) > max(1, len(header.names) / 3)


def _is_foreign(file: InputFile, options: ReadOptions) -> bool:
    head = read_head(file, options.encoding).lstrip()
    return bool(_XML.match(head)) or head.startswith(_BINARY) or "\0" in head


def _as_text(file: InputFile, options: ReadOptions) -> str | None:
    """A file that the user named is plain text, unless it is plainly something else."""
    if _SIDE_FILE.fullmatch(file.path.name) and ".key" in file.path.suffixes:
        return None
    if file.path.stat().st_size == 0:
        raise InputError(f"{file.label} is empty. Give a file with text in it.")
    if _is_foreign(file, options) or file.name.endswith(".xml"):
        raise InputError(
            f"{file.label} is in no format that can be read. Save it as plain text or a table, or "
            f"name its format with {option('reader')}: {', '.join(READERS)}."
        )
    return "text"

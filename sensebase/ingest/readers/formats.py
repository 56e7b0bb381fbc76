"""Which reader a file needs, and which files of a folder are no part of the corpus."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from importlib.metadata import entry_points
from pathlib import Path

from sensebase.errors import InputError
from sensebase.ingest.readers import conllu, lexical_samples, sense_tagged, tei, text, vertical, wic
from sensebase.ingest.readers.files import InputFile
from sensebase.ingest.readers.gold import gold_file
from sensebase.ingest.readers.languages import named_language
from sensebase.ingest.readers.prose import NotProseError, check_prose
from sensebase.ingest.readers.tables import corpus
from sensebase.ingest.readers.tables.columns import corpus_roles, plain_name
from sensebase.ingest.readers.tables.delimited import find_delimiter
from sensebase.ingest.readers.tables.grids import TABLE_FORMATS, table_format
from sensebase.ingest.readers.words import with_all_words
from sensebase.ingest.records import Sentence
from sensebase.messages import abridged, call, option, warn
from sensebase.schema.tags import checked_language, universal_pos

# By name, which is also the ending of their files. None is imported until it is used.
PLUGINS = {entry.name: entry for entry in entry_points(group="sensebase.readers")}


def read_with_plugin(file: InputFile) -> Iterator[Sentence]:
    entry = PLUGINS[str(file.options.reader)]
    try:
        read = entry.load()
    except (ImportError, AttributeError) as error:
        reason = f"The reader {entry.name!r} cannot be loaded from {entry.value} ({error})."
        raise InputError(f"{reason} Install its package again.") from None
    try:
        for number, given in enumerate(read(file.path, file.encoding()), 1):
            where = f"{file.label}, sentence {number} from the reader {entry.name!r}"
            if (sentence := with_all_words(_checked(given, file, where))).tokens:
                yield sentence
    except UnicodeDecodeError:
        raise file.undecodable(0) from None


def _checked(sentence: object, file: InputFile, where: str) -> Sentence:
    """As our own readers would give it. A wrong offset would give a word another's vector."""
    if not isinstance(sentence, Sentence):
        raise InputError(f"{where} is {repr(sentence)[:60]}. Yield a sensebase.Sentence.")
    texts, previous_end, tokens = {0: sentence.text, 1: sentence.text_pair or ""}, (0, 0), []
    for token in sentence.tokens:
        written = texts.get(token.segment, "")[token.char_start : token.char_end]
        if (token.segment, token.char_start) < previous_end or not token.form == written != "":
            raise InputError(
                f"{where}: {token.form!r} is not at {token.char_start}:{token.char_end}, after the "
                "tokens before it. Give tokens in order, with offsets into their sentence."
            )
        if isinstance(token.senses, str):
            raise InputError(f"{where}: give senses as a tuple, such as ({token.senses!r},).")
        pos = universal_pos(token.pos or "")
        if token.pos and not pos:
            raise InputError(f"{where}: {token.pos!r} is not a Universal or Penn tag. Convert it.")
        senses = tuple(str(sense) for sense in token.senses if sense not in ("", None))
        tokens.append(replace(token, lemma=token.lemma or None, pos=pos, senses=senses))
        previous_end = token.segment, token.char_end
    language = sentence.language and checked_language(sentence.language, where)
    return replace(
        sentence,
        tokens=tokens,
        document=file.name if sentence.document in ("", None) else str(sentence.document),
        parallel_id=None if sentence.parallel_id is None else str(sentence.parallel_id),
        language=language or file.options.language,
        meta={str(key): str(value) for key, value in sentence.meta.items() if value is not None},
    )


_Reader = Callable[[InputFile], Iterator[Sentence]]

_ANNOTATED: dict[str, _Reader] = {
    "semcor": sense_tagged.read_semcor,
    "raganato": sense_tagged.read_raganato,
    "conllu": conllu.read_conllu,
    "vertical": vertical.read_vertical,
    "tei": tei.read_tei,
    "dwug": corpus.read_dwug,
    "wic": wic.read_wic,
    "mcl-wic": wic.read_mcl_wic,
    "senseval": lexical_samples.read_senseval,
    "semeval2010": lexical_samples.read_semeval2010,
}
_PLAIN: dict[str, _Reader] = {"text": text.read_text, "lines": text.read_sentence_lines}
READERS = _ANNOTATED | _PLAIN | dict.fromkeys(TABLE_FORMATS, corpus.read_table)
# A package's reader cannot take the name of one of ours.
READERS |= {name: read_with_plugin for name in PLUGINS if name not in READERS}
_ENDINGS = {
    **{f".{name}": name for name in READERS if READERS[name] is read_with_plugin},
    **dict.fromkeys([".conllu", ".conllup", ".cupt", ".conllulex"], "conllu"),
    **dict.fromkeys([".vrt", ".vert", ".vertical"], "vertical"),
    ".tei": "tei",
}
_TEXT_ENDINGS = {"", ".txt", ".text", ".dev", ".devtest", ".test", ".train", ".tok"}
# These endings are also language codes, but a file that has one is a script or a note.
_NOT_LANGUAGES = {".md", ".sh", ".py", ".rs", ".ts", ".so", ".ps", ".bak", ".bin", ".bib"}
_SIDE_FILE = re.compile(
    r"(readme|licen[cs]e|copying)([-_. ].*)?"
    r"|(copyright|install|changelog|changes|notice|authors|contributing|citation|manifest"
    r"|makefile|version|requirements|md5sums|sha\d+sums|checksums)(\.\w+)?"
    # What Hugging Face's `datasets` saves beside its rows. A cache repeats them.
    r"|(dataset_info|dataset_infos|dataset_dict|state)\.json|cache-\w+\.arrow",
    re.IGNORECASE,
)
_KEY_FILE = re.compile(r".*\.key(\.txt)?", re.IGNORECASE)
# What shows the kind of a file that starts with a tag.
_MARKUP_SIGNS = {
    "senseval": r"<lexelt\s",
    "semeval2010": lexical_samples.SEMEVAL_ROOT.pattern,
    "tei": r"<(\w+:)?(TEI|TEI\.2|teiCorpus|bncDoc)[\s>]",
    "semcor": r"<contextfile",
    "raganato": r"(?s)\A(?=.*<corpus).*(<(\w+:)?(wf|instance)[\s>]|<!ENTITY)",
}
_MARKUP = re.compile(r"<(\?xml|!doctype|html|corpus[\s>]|contextfile|!--|(doc|tei|text)\s)", re.I)
_BINARY = ("%PDF", "PK\x03\x04", "{\\rtf", "\x1f\ufffd\x08")


def assign_readers(arguments: Sequence[Sequence[InputFile]]) -> list[InputFile]:
    """The files that are to be read, each with its reader. One notice names the others."""
    chosen: list[InputFile] = []
    refusals: dict[Path, InputError] = {}
    for files in arguments:
        detected = []
        for file in files:
            try:
                detected += [file.with_reader(reader)] if (reader := _reader(file)) else []
            except (NotProseError, corpus.NoTextColumnError) as refusal:
                refusals[file.path] = refusal
        # Plain text beside an annotated corpus is its raw text or its makers' notes, and the
        # other tables beside DWUG's are statistics.
        annotated = _ANNOTATED.keys() & {file.options.reader for file in detected}
        extras = {*_PLAIN, *(TABLE_FORMATS if "dwug" in annotated else ())} if annotated else ()
        chosen += [file for file in detected if file.options.reader not in extras]
    keys = {gold.path for file in chosen if (gold := gold_file(file))}
    used = keys | {file.path for file in chosen}
    _pass_over([f for files in arguments for f in files if f.path not in used], refusals, not used)
    return sense_tagged.without_repeats([file for file in chosen if file.path not in keys])


def _pass_over(files: list[InputFile], refusals: dict[Path, InputError], are_all: bool) -> None:
    """Names the files that are not read, or refuses the input if it cannot do without them."""
    names = abridged(list(dict.fromkeys(file.path.name for file in files)), 8)
    if any(file.path.name == "index.sense" for file in files):
        remedy = call("add_inventory", path="PATH")
        raise InputError(f"That is WordNet, a dictionary. Add it with {remedy}.")
    reason = ""
    for file in (file for file in files if file.path in refusals):
        is_structured = isinstance(refusal := refusals[file.path], NotProseError)
        if are_all or file.named or (is_structured and file.options.parallel):
            raise refusal
        reason = reason or (f" {refusal.message.quoted}" if is_structured else "")
    if are_all:
        raise InputError(
            f"There is no corpus text here: found {f'only {names}' if files else 'no files'}. "
            "Give a folder that holds a corpus, or name its files one by one."
        )
    if files:
        warn(f"Passed over, as not corpus text: {names}.{reason}")


def _reader(file: InputFile) -> str | None:
    """None for a file that is passed over with no more to say."""
    asked, name = file.options.reader, file.path.name
    if file.unit == "record":
        return "jsonl"
    if asked and file.named:
        reader: str | None = asked
    elif _KEY_FILE.fullmatch(name) or (_SIDE_FILE.fullmatch(name) and not file.named):
        return None
    elif (reader := _detect(file)) != asked and asked:
        reader = None if asked in _ANNOTATED or _is_foreign(file.head().lstrip()) else asked
    if reader is None and file.named:
        raise InputError(
            f"{file.label} is in no format that can be read. Save it as plain text or a table, or "
            f"name its format with {option('reader')}: {', '.join(READERS)}."
        )
    if reader in TABLE_FORMATS and not file.named:
        corpus.corpus_tables(file.with_reader(reader))
    if reader == "text" and not asked:
        check_prose(file, has_known_ending=_has_text_ending(file))
    return "lines" if reader == "text" and file.options.parallel else reader


def _detect(file: InputFile) -> str | None:
    """By the file's ending, unless corpora of other formats have that ending too."""
    suffix, roles = file.path.suffix.lower(), corpus_roles(file.options)
    by_name = table_format(file) or _ENDINGS.get(suffix)
    if by_name not in (None, "csv", "tsv", "jsonl"):
        return by_name
    head, may_be_text = file.head().lstrip(), file.named or _has_text_ending(file)
    if not roles.are_numbers and (pairs := wic.wic_format(file.path.name, head)):
        return pairs
    if by_name == "jsonl":
        # In a folder, a .json file is usually some tool's settings.
        has_text = corpus.has_text(roles.find(re.findall(r'"([^"\n]{1,50})"\s*:', head)))
        return by_name if file.named or suffix != ".json" or has_text else None
    if by_name is None:
        signs = _MARKUP_SIGNS.items() if head.startswith("<") else ()
        if marked := next((reader for reader, sign in signs if re.search(sign, head)), None):
            return marked
        if file.name.endswith(".data.xml"):
            return "raganato"
        if _MARKUP.match(head) or suffix == ".xml":
            return "vertical" if vertical.is_vertical(head) else None
        if head.startswith(_BINARY) or not (may_be_text or suffix == ".conll"):
            return None
        if not roles.are_numbers and conllu.CONLLU_START.match(head):
            return "conllu"
        if re.match(r'\{\s*"[^"\n]*"\s*:', head):
            return "jsonl"
    delimiter, header = find_delimiter(head, "," if by_name == "csv" else "\t", roles)
    if "indexestargettoken" in map(plain_name, header.names):
        return "dwug"
    if by_name != "csv" and vertical.is_vertical(head):
        return "vertical"
    if by_name or roles.are_numbers or corpus.heads_table(header, delimiter, roles):
        return by_name or ("tsv" if delimiter == "\t" else "csv")
    is_binary = "\0" in head and not (suffix and _has_text_ending(file))
    return "text" if may_be_text and not is_binary else None


def _has_text_ending(file: InputFile) -> bool:
    suffix = file.path.suffix.lower()
    if suffix in _TEXT_ENDINGS or suffix[1:].isdigit():
        return True
    return suffix not in _NOT_LANGUAGES and bool(named_language(file.path.suffix[1:]))


def _is_foreign(head: str) -> bool:
    return bool(_MARKUP.match(head)) or head.startswith(_BINARY) or "\0" in head

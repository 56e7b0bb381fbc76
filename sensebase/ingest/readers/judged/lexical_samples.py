"""Many uses of a few words: Senseval's lexical samples, and SemEval-2010's sense induction task.

An instance is a document whose sentences are stored apart, so the model sees the target's own
sentence, and those around it only under `context`. The published files are often not well-formed
XML (a bare `&`, tags such as `<@>`), so they are read with patterns and not with a parser.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

from sensebase.errors import InputError
from sensebase.ingest.readers.files import InputFile
from sensebase.ingest.readers.gold import gold_file, read_keys
from sensebase.ingest.readers.lines import read_whole
from sensebase.ingest.readers.markup import declared_encoding, tag_attributes
from sensebase.ingest.readers.text import sentence_spans
from sensebase.ingest.readers.tidying import without_entities
from sensebase.ingest.readers.words import as_lemma, split_words
from sensebase.ingest.records import ReadOptions, Sentence, Span, Token
from sensebase.messages import abridged, warn
from sensebase.schema.lemmas import guess_lemma
from sensebase.schema.tags import key_pos, language_code, universal_pos

SEMEVAL_ROOT = re.compile(r"<([^\s<>]+\.[nv])\.(?:test|train)>")

_ITEM = re.compile(r"(.+)[.-]([nvarj])")
_SENSEVAL_TAG = re.compile(r"<(/?)(lexelt|instance)\b([^<>]*)>")
_HEAD = re.compile(r"<head\b[^<>]*>(.*?)</head>", re.DOTALL)
_SENTENCE_TAG = re.compile(r"</?s(?:\s[^<>]*)?>")
_WRAPPED_TEXT = re.compile(r"<\{([^<>{}]*)\}>|<([~^]|&\w+;)>")
_TAG = re.compile(r"<[^\s<>][^<>]*>")
# Senseval's answers for a proper name and for a use that no sense fits.
_NOT_SENSES = {"P", "U", "UNASSIGNABLE"}
# A dictionary without parts of speech takes these for other words.
_IRREGULAR = {"lie": ("lay", "lain", "lying"), "lay": ("laid",)}


def read_senseval(file: InputFile, options: ReadOptions) -> Iterator[Sentence]:
    """The first `<head>` of an instance is its target, and its `<answer>`s or key its senses."""
    text = read_whole(file, options.encoding or declared_encoding(file))
    keys = read_keys(gold_file(file, "senseval"), options.encoding, has_items=True)
    corpus = re.search(r"<corpus\b([^<>]*)>", text)
    # Senseval-2 writes `english`, and other tasks a code.
    stated = _attribute(corpus[1], "lang").lower().replace("english", "en") if corpus else ""
    language = options.language or language_code(stated)
    count = keyed = 0
    for item, name, body, line in _instances(text, file):
        context = re.search(r"<context\b[^<>]*>(.*)</context>", body, re.DOTALL)
        head = _HEAD.search(context[1]) if context else None
        if not (context and head and _plain(head[1])):
            raise InputError(
                f"{file.at(line)}: the instance {name!r} has no <head> word in a <context>. "
                "Mark its target, or remove it."
            )
        answers = [_attribute(tag, "senseid") for tag in re.findall(r"<answer\b([^<>]*)>", body)]
        answers = answers or list(keys.get(name, ()))
        senses = tuple(dict.fromkeys(a for a in answers if a and a not in _NOT_SENSES))
        count, keyed = count + 1, keyed + bool(answers)
        before, after = context[1][: head.start()], context[1][head.end() :]
        sentences, place, span = _sentences_around(before, head[1], after, language)
        yield from _document(sentences, place, span, item, name, senses, language)
    if not count:
        raise InputError(f"{file.label} has no <instance>. Give a Senseval lexical sample.")
    _mention_unkeyed(file, count, keyed)


def read_semeval2010(file: InputFile, options: ReadOptions) -> Iterator[Sentence]:
    """The task marks the target's sentence but not its word, which is found by its lemma.

    Where instances repeat a sentence, they take its uses of the word in turn.
    """
    text = read_whole(file, options.encoding or declared_encoding(file))
    root = SEMEVAL_ROOT.search(text)
    if root is None or f"</{root[0][1:]}" not in text:
        raise InputError(
            f"{file.label} is not inside an element such as <access.n.test>. Give a file of "
            "SemEval-2010's task 14, or fetch it again if it was cut short."
        )
    item, is_test = root[1], ".test" in root[0]
    gold = gold_file(file, "semeval2010") if is_test else None
    keys = read_keys(gold, options.encoding, has_items=True)
    seen: Counter[str] = Counter()
    lost, names = [], []
    for name, body in re.findall(rf"<({re.escape(item)}\.\d+)>(.*?)</\1>", text, re.DOTALL):
        parts = [_plain(part) for part in re.split("</?TargetSentence>", body)]
        place = 1 if len(parts) == 3 else 0
        spans = _uses(parts[place], item)
        span = spans[seen[parts[place]] % len(spans)] if spans else None
        seen[parts[place]] += 1
        names.append(name)
        if span is None:
            lost.append(name)
        yield from _document(parts, place, span, item, name, keys.get(name, ()), "en")
    if lost:
        warn(f"{file.label}: the word was not found in {abridged(lost, 3)}, so it has no target.")
    if is_test:
        _mention_unkeyed(file, len(names), sum(name in keys for name in names))


def _instances(text: str, file: InputFile) -> Iterator[tuple[str, str, str, int]]:
    """The item, id, content and line of each instance."""
    item, line, counted = "", 1, 0
    opened: tuple[str, int, int] | None = None
    for tag in _SENSEVAL_TAG.finditer(text):
        line, counted = line + text.count("\n", counted, tag.start()), tag.start()
        is_end = tag[1] + tag[2] == "/instance"
        if opened and is_end:
            yield item, opened[0], text[opened[1] : tag.start()], opened[2]
            opened = None
        elif opened:
            break
        elif tag[2] == "lexelt":
            item = _attribute(tag[3], "item")
        elif is_end or not item or not _attribute(tag[3], "id"):
            raise InputError(
                f"{file.at(line)}: expected <instance id=…> inside <lexelt item=…>. Mend it there."
            )
        else:
            opened = (_attribute(tag[3], "id"), tag.end(), line)
    if opened:
        raise InputError(
            f"{file.at(opened[2])}: the instance {opened[0]!r} is never closed. Mend it there, or "
            "fetch the file again if it was cut short."
        )


def _sentences_around(
    before: str, head: str, after: str, language: str | None
) -> tuple[list[str], int, Span]:
    """A context's sentences, which of them has the head, and where."""
    # Text never holds a NUL, so one can stand for the head while the context is split.
    marked = f"{before}\0{after}"
    sentences = [_plain(part) for part in _SENTENCE_TAG.split(marked)]
    if len(sentences) == 1:
        stand_in = re.sub(r"\S", "x", _plain(head)).capitalize()
        whole = sentences[0].replace("\0", stand_in)
        start = sentences[0].index("\0")
        ends = (end for _, end in sentence_spans(whole, language))
        cuts = [0, *(at if at <= start else max(at - len(stand_in) + 1, start + 1) for at in ends)]
        sentences = [sentences[0][a:b].strip() for a, b in pairwise([*cuts, len(whole)])]
    place = next(place for place, sentence in enumerate(sentences) if "\0" in sentence)
    start, word = sentences[place].index("\0"), _plain(head)
    sentences[place] = sentences[place].replace("\0", word)
    return sentences, place, (start, start + len(word))


def _document(
    sentences: Sequence[str],
    place: int,
    span: Span | None,
    item: str,
    name: str,
    senses: tuple[str, ...],
    language: str | None,
) -> Iterator[Sentence]:
    tagged = _ITEM.fullmatch(item)
    pos = universal_pos(tagged[2]) if tagged else key_pos(senses[0]) if senses else None
    lemma = as_lemma(tagged[1] if tagged else item)
    for number, text in enumerate(sentences):
        targets = []
        if span and number == place:
            targets = [Token(text[span[0] : span[1]], *span, 0, lemma, pos, senses, True, name)]
        if tokens := split_words(text, language, around=targets):
            yield Sentence(text, tokens, dataset=item, document=name, language=language)


def _uses(text: str, item: str) -> list[Span]:
    """The forms of an item such as `lie.v`, or failing those the words that begin as it does."""
    lemma, _, pos = item.rpartition(".")
    stem = re.sub("(e|y|is)$", "", lemma)
    endings = "s|es|ies" if pos == "n" else "s|es|ies|ed|ied|ing|ying|.ed|.ing"
    regular = re.compile(f"{re.escape(lemma)}|{re.escape(stem)}(?:{endings}|e|ys|yed)")
    words = [(word[0].lower(), word.span()) for word in re.finditer(r"[^\W\d_]+", text)]
    inflected = [
        span
        for form, span in words
        if regular.fullmatch(form)
        or (pos == "v" and (form in _IRREGULAR.get(lemma, ()) or guess_lemma(form, "en") == lemma))
    ]
    return inflected or [span for form, span in words if form.startswith(stem)]


def _plain(markup: str) -> str:
    text = _TAG.sub("", _WRAPPED_TEXT.sub(r"\1\2", markup.replace("</wf>", " ")))
    return " ".join(without_entities(text).text.split())


def _attribute(attributes: str, name: str) -> str:
    return tag_attributes(attributes).get(name, "")


def _mention_unkeyed(file: InputFile, count: int, keyed: int) -> None:
    if keyed < count:
        warn(
            f"{file.label}: {count - keyed:,} of {count:,} instances have no answer in it or in a "
            "key file. They are targets without a sense."
        )

"""Many uses of a few words: Senseval's lexical samples, and SemEval-2010's sense induction task.

An instance is a document whose sentences are stored apart, so the model sees the target's own
sentence, and those around it only under `context`. The published files are often not well-formed
XML (a bare `&`, tags such as `<@>`), so they are read with patterns and not with a parser.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from sensebase.ingest.readers.files import InputFile
from sensebase.ingest.readers.gold import AnswerKey
from sensebase.ingest.readers.markup import tag_attributes
from sensebase.ingest.readers.text import sentence_spans
from sensebase.ingest.readers.tidying import without_entities
from sensebase.ingest.readers.words import as_lemma, split_words
from sensebase.ingest.records import Sentence, Span, Token
from sensebase.messages import abridged
from sensebase.schema.lemmas import guess_lemma
from sensebase.schema.tags import key_pos, language_code, universal_pos

SEMEVAL_ROOT = re.compile(r"<([^\s<>]+\.[nv])\.(?:test|train)>")

_ITEM = re.compile(r"(.+)[.-]([nvarj])")
_SENSEVAL_TAG = re.compile(r"<(corpus|lexelt|instance)\b([^<>]*)>")
_CONTEXT = re.compile(r"<context\b[^<>]*>(.*?)<head\b[^<>]*>(.*?)</head>(.*)</context>", re.DOTALL)
_SENTENCE_TAG = re.compile(r"</?s(?:\s[^<>]*)?>")
_WRAPPED_TEXT = re.compile(r"<\{([^<>{}]*)\}>|<([~^]|&\w+;)>")
_TAG = re.compile(r"<[^\s<>][^<>]*>")
# Senseval's answers for a proper name and for a use that no sense fits.
_NOT_SENSES = {"P", "U", "UNASSIGNABLE"}
# A dictionary without parts of speech takes these for other words.
_IRREGULAR = {"lie.v": ("lay", "lain", "lying"), "lay.v": ("laid",)}

# The sentences of an instance, each with the span of the target if it has it.
_Sentences = Iterable[tuple[str, list[Span]]]


def read_senseval(file: InputFile) -> Iterator[Sentence]:
    """The first `<head>` of an instance is its target, and its `<answer>`s or key its senses."""
    key, item, language, line = AnswerKey(file), "", file.options.language, 1
    mention_unanswered = file.final_check(key.mention_unanswered)
    before, *parts = _SENSEVAL_TAG.split(file.text())
    for tag, markup, content in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        attributes = tag_attributes(markup)
        line, before = line + before.count("\n"), markup + content
        if tag == "corpus":
            # Senseval-2 writes `english`, and other tasks a code.
            stated = attributes.get("lang", "").lower().replace("english", "en")
            language = file.options.language or language_code(stated)
        elif tag == "lexelt":
            item = attributes.get("item", "")
        elif not (item and (name := attributes.get("id", ""))):
            raise file.error("expected <instance id=…> inside <lexelt item=…>. Mend it.", line)
        elif "</instance>" not in content:
            raise file.error(f"the instance {name!r} is never closed. Is the file cut short?", line)
        elif not ((context := _CONTEXT.search(content)) and (form := _plain(context[2]))):
            raise file.error(f"the instance {name!r} has no <head> in a <context>. Add one.", line)
        else:
            answers = map(tag_attributes, re.findall(r"<answer\b([^<>]*)>", content))
            labels = key.answers(name, tuple(answer.get("senseid", "") for answer in answers))
            senses = tuple(dict.fromkeys(s for s in labels if s and s not in _NOT_SENSES))
            sentences = _sentences_around(context[1], form, context[3], language)
            yield from _document(sentences, item, name, senses, language)
    if not key.asked:
        raise file.error("it has no <instance>. Give a Senseval lexical sample.")
    mention_unanswered()


def read_semeval2010(file: InputFile) -> Iterator[Sentence]:
    """The task marks the target's sentence but not its word, which is found by its lemma.

    Where instances repeat a sentence, they take its uses of the word in turn.
    """
    root = SEMEVAL_ROOT.search(text := file.text())
    if root is None or f"</{root[0][1:]}" not in text:
        raise file.error("it is not inside an element such as <access.n.test>. Is it cut short?")
    item, key = root[1], AnswerKey(file) if ".test" in root[0] else None
    repeats, lost = Counter[str](), list[str]()

    @file.final_check
    def mention_gaps() -> None:
        if lost:
            file.warn(f"the word was not found in {abridged(lost, 3)}, so it has no target.")
        if key:
            key.mention_unanswered()

    for name, body in re.findall(rf"<({re.escape(item)}\.\d+)>(.*?)</\1>", text, re.DOTALL):
        parts = [_plain(part) for part in re.split("</?TargetSentence>", body)]
        place = 1 if len(parts) == 3 else 0
        if spans := _uses(parts[place], item):
            spans = [spans[repeats[parts[place]] % len(spans)]]
        else:
            lost.append(name)
        repeats[parts[place]] += 1
        sentences = [(part, spans if at == place else []) for at, part in enumerate(parts)]
        yield from _document(sentences, item, name, key.answers(name) if key else (), "en")
    mention_gaps()


def _sentences_around(before: str, form: str, after: str, language: str | None) -> _Sentences:
    # Text never holds a NUL, so a run of them can stand for the head while the context is split.
    blank = "\0" * len(form)
    sentences = [_plain(part) for part in _SENTENCE_TAG.split(before + blank + after)]
    if len(sentences) == 1:
        spans = sentence_spans(sentences[0].replace(blank, "X".ljust(len(form), "x")), language)
        sentences = [sentences[0][start:end] for start, end in spans]
    for sentence in sentences:
        start = sentence.find(blank)
        yield sentence.replace(blank, form), [(start, start + len(form))] if start >= 0 else []


def _document(
    sentences: _Sentences, item: str, name: str, senses: tuple[str, ...], language: str | None
) -> Iterator[Sentence]:
    tagged = _ITEM.fullmatch(item)
    pos = universal_pos(tagged[2]) if tagged else key_pos(senses[0]) if senses else None
    lemma = as_lemma(tagged[1] if tagged else item)
    for text, spans in sentences:
        targets = [Token(text[a:b], a, b, 0, lemma, pos, senses, True, name) for a, b in spans]
        if tokens := split_words(text, language, around=targets):
            yield Sentence(text, tokens, dataset=item, document=name, language=language)


def _uses(text: str, item: str) -> list[Span]:
    """The forms of an item such as `lie.v`, or failing those the words that begin as it does."""
    lemma, _, pos = item.rpartition(".")
    stem = re.sub("(e|y|is)$", "", lemma)
    endings = "s|es|ies" if pos == "n" else "s|es|ies|ed|ied|ing|ying|.ed|.ing"
    regular = re.compile(f"{re.escape(lemma)}|{re.escape(stem)}(?:{endings}|e|ys|yed)")
    words = [(word[0].lower(), word.span()) for word in re.finditer(r"[^\W\d_]+", text)]
    forms = {form for form, _ in words if pos == "v" and guess_lemma(form, "en") == lemma}
    forms.update(_IRREGULAR.get(item, ()))
    inflected = [span for form, span in words if form in forms or regular.fullmatch(form)]
    return inflected or [span for form, span in words if form.startswith(stem)]


def _plain(markup: str) -> str:
    text = _TAG.sub("", _WRAPPED_TEXT.sub(r"\1\2", markup.replace("</wf>", " ")))
    return " ".join(without_entities(text).text.split())

"""Writing small inputs and reading them back, for the readers' tests."""

import pytest

from sensebase.errors import InputError
from sensebase.ingest.readers import inventories
from sensebase.ingest.readers.sources import open_sources
from sensebase.ingest.records import ReadOptions


def write(path, content, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
    return path


def read(data, **options):
    with open_sources(data, ReadOptions(**options)) as sources:
        return [sentence for source in sources for sentence in source.read()]


def read_inventory(data, **options):
    return inventories.read_inventory(data, ReadOptions(**options), known_synsets=dict)


def identities(data, **options):
    with open_sources(data, ReadOptions(**options)) as sources:
        return [(source.name, source.content_hash, source.options) for source in sources]


def refusal(data, **options):
    with pytest.raises(InputError) as raised:
        read(data, **options)
    return str(raised.value)


def targets(sentences):
    return [token for sentence in sentences for token in sentence.tokens if token.is_target]


def texts(sentences):
    return [sentence.text for sentence in sentences]


def forms(sentence):
    return [token.form for token in sentence.tokens]


def assert_well_formed(sentence):
    """Tokens are slices of their segment, in order, with a lemma, and leave out no letter."""
    for segment, text in enumerate([sentence.text, sentence.text_pair or ""]):
        end = 0
        for token in (token for token in sentence.tokens if token.segment == segment):
            assert token.form == text[token.char_start : token.char_end] == token.form.strip() != ""
            assert token.char_start >= end
            assert not any(character.isalnum() for character in text[end : token.char_start])
            assert token.lemma
            end = token.char_end
        assert not any(character.isalnum() for character in text[end:])

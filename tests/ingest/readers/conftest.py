import pytest


@pytest.fixture
def no_guessed_lemmas(monkeypatch):
    """For tests that read many words or languages, where guessing would take most of the time."""
    monkeypatch.setattr("sensebase.ingest.readers.words.with_lemmas", lambda s, language: s)

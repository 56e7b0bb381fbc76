"""Public datasets by name."""

from pathlib import Path


def download(name: str, *, progress: bool = True) -> Path:
    """Fetch semcor, wsd-eval, wordnet, xnli-extension or ntrex into the cache; give its path."""
    from sensebase.ingest.downloads import fetch

    return fetch(name, progress=progress)

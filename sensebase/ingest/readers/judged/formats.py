"""How each judged set is recognised and read, and where its answers lie."""

from __future__ import annotations

import re

from sensebase.ingest.readers.files import InputFile
from sensebase.ingest.readers.judged import dwug, lexical_samples, wic

JUDGED_READERS = {
    "dwug": dwug.read_dwug,
    "wic": wic.read_wic,
    "mcl-wic": wic.read_mcl_wic,
    "senseval": lexical_samples.read_senseval,
    "semeval2010": lexical_samples.read_semeval2010,
}
GOLD_FILES = {
    "dwug": dwug.gold_clusters,
    "wic": wic.gold_judgments,
    "mcl-wic": wic.gold_judgments,
    "senseval": lexical_samples.senseval_key,
    "semeval2010": lexical_samples.semeval_key,
}


def judged_format(file: InputFile, head: str) -> str | None:
    """The format that a file's first lines show. DWUG's is told by its header, as a table."""
    if head.startswith("<"):
        if re.search(r"<lexelt\s", head):
            return "senseval"
        return "semeval2010" if lexical_samples.SEMEVAL_ROOT.search(head[:500]) else None
    if head.startswith("[") and ".data" in file.path.name:
        return "mcl-wic" if re.search(r'"(start|ranges)2"\s*:', head) else None
    return "wic" if wic.WIC_ROW.fullmatch(head.partition("\n")[0]) else None

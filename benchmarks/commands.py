"""Everyday commands, start-up included: python -m benchmarks commands --store STORE

The store holds SemCor as `semcor`, the test sets as `all`, and WordNet.
"""

from benchmarks.processes import measure

# Quick commands are run several times, and their median is given.
COMMANDS = {
    "info": 5,
    "sql \"SELECT sense, count(*) FROM tokens WHERE lemma = 'bank' GROUP BY ALL\"": 3,
    "neighbors --token-id 1000": 3,
    "neighbors --token-id 1000 --exact": 3,
    'lookup "She sat on the [bank]." --train semcor': 3,
    "wsd --train semcor --test all": 1,
    "geometry --corpus semcor": 1,
    "induce --corpus semcor --method kmeans": 1,
    "induce --corpus semcor --method dominant-sets": 1,
    "induce --corpus semcor --method auto": 1,
}


def run(store: str) -> list[dict]:
    rows = []
    for command, repeats in COMMANDS.items():
        seconds, memory = sorted(measure(command, store) for _ in range(repeats))[repeats // 2]
        rows.append({"command": command, "seconds": seconds, "GB": memory})
    return rows

"""The public datasets that can be downloaded: their makers, addresses and expected contents."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

# The bytes that occur once for each unit that is counted.
MARKERS = {"lines": b"\n", "tabs": b"\t", "sentences": b"<s snum=", "instances": b"<instance "}


class Tally(NamedTuple):
    """How many of a unit a file must hold, or together the `members` whose paths end so.

    Makers publish counts but no checksums, and counts survive repacking and other line ends.
    """

    total: int
    unit: str = "lines"
    members: str = "*"
    at_least: bool = False


class Dataset(NamedTuple):
    """`files` has the tallies of each address. It is `parallel` if each file is one language.

    `subfolder` is the only one wanted from a zip that holds more, and its tallies name its files.
    """

    makers: str
    licence: str
    files: Mapping[str, Sequence[Tally]]
    parallel: bool = False
    subfolder: str | None = None


_SEMCOR_SENTENCES = {"brown1": 11_182, "brown2": 8_956, "brownv": 17_038}
_WSD_INSTANCES = {"senseval2": 2_282, "senseval3": 1_850, "semeval2007": 455}
_WSD_INSTANCES |= {"semeval2013": 1_644, "semeval2015": 1_022, "ALL": 7_253}
_WORDNET_SYNSETS = {"noun": 82_115, "verb": 13_767, "adj": 18_156, "adv": 3_621}
_GITHUB = "https://raw.githubusercontent.com"
_XNLI = f"{_GITHUB}/salesforce/xnli_extension/996bd1954ce73442e378f97051c1e49403191b95/data"
_XNLI_TALLIES = {
    "ar az cs da de en es et fi fr hu lt lv nl no pl sv sw tr ur uz vi zh": Tally(15_002),
    # The length of these six is unconfirmed. The parallel reader refuses files of unequal length.
    "bg el hi kk ru th": Tally(1_000, "tabs", at_least=True),
}
_NTREX = f"{_GITHUB}/MicrosoftTranslator/NTREX/8561f6a622db9edad1217683e5c83daefd8bb2bf/NTREX-128"
_NTREX_TRANSLATIONS = (
    "arb aze-Latn bul ces dan deu ell est fin fra hin hun kaz lav lit nld nob pol rus spa swa swe "
    "tha tur ukr urd uzb vie zho-CN"
)

DATASETS = {
    "semcor": Dataset(
        "Princeton University (Miller et al. 1993), mapped to WordNet 3.0 by Rada Mihalcea",
        "WordNet licence",
        {
            "https://web.eecs.umich.edu/~mihalcea/downloads/semcor/semcor3.0.tar.gz": [
                Tally(count, "sentences", f"{part}/tagfiles/br-???")
                for part, count in _SEMCOR_SENTENCES.items()
            ]
        },
    ),
    "wsd-eval": Dataset(
        "the Senseval and SemEval organisers, unified by Raganato et al. 2017",
        "none stated",
        {
            "http://lcl.uniroma1.it/wsdeval/data/WSD_Evaluation_Framework.zip": [
                Tally(count, unit, f"Evaluation_Datasets/{name}/{name}.{ending}")
                for name, count in _WSD_INSTANCES.items()
                for ending, unit in (("data.xml", "instances"), ("gold.key.txt", "lines"))
            ]
        },
        subfolder="Evaluation_Datasets",
    ),
    "wordnet": Dataset(
        "Princeton University",
        "WordNet licence",
        {
            "https://wordnetcode.princeton.edu/3.0/WordNet-3.0.tar.gz": [
                Tally(206_941, members="dict/index.sense"),
                # A data file has a line for each synset, after 29 lines of licence.
                *(Tally(n + 29, members=f"dict/data.{pos}") for pos, n in _WORDNET_SYNSETS.items()),
            ]
        },
    ),
    "xnli-extension": Dataset(
        "Singh et al. 2019, from the work of MultiNLI's crowd workers",
        "BSD-3-Clause, with the parts from XNLI under CC BY-NC (no commercial use)",
        {
            f"{_XNLI}/multinli.train.{language}.tsv": [tally]
            for languages, tally in _XNLI_TALLIES.items()
            for language in languages.split()
        },
        parallel=True,
    ),
    "ntrex": Dataset(
        "Federmann et al. 2022",
        "CC BY-SA 4.0",
        {
            f"{_NTREX}/newstest2019-{version}.txt": [Tally(1_997)]
            for version in ("src.eng", *(f"ref.{code}" for code in _NTREX_TRANSLATIONS.split()))
        },
        parallel=True,
    ),
}

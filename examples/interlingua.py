"""Reproduce the figures of Singh et al. (2019), "BERT is Not an Interlingua".

    python examples/interlingua.py --pairs 3000 --checkpoints nli       # every part
    python examples/interlingua.py depth --pairs 3000 --against de      # one part, smaller

Each part downloads, stores and embeds only what the store lacks, then writes its pictures and
its numbers to --out. The checkpoints come from finetune_nli.py, whose --skip should be at least
--pairs: otherwise they are analysed on rows that they were trained on.
"""

import argparse
from collections import defaultdict
from pathlib import Path
from statistics import mean

import pyarrow as pa
from pyarrow import csv

import sensebase
from sensebase.analysis.languages.phylogeny import quartet_distance, read_newick
from sensebase.output import figures

GLOTTOLOG = Path(__file__).with_name("glottolog.nwk")
MBERT = "google-bert/bert-base-multilingual-uncased"
DISTILBERT = "distilbert/distilbert-base-uncased"
DISTILBERT_SST = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
UNITS = ("subword", "word", "char")


class Study:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.db = sensebase.open(options.store, create=True)
        self.out = options.out
        self.out.mkdir(parents=True, exist_ok=True)
        self.against = options.against.split(",")
        self.english_pairs = [("en", language) for language in self.against]
        self.ntrex = {"corpus": "ntrex", "languages": options.languages}

    def depth(self) -> None:
        """Figure 3 on XNLI, with mean pooling and CKA beside the paper's [CLS] and PWCCA."""
        rows = self.xnli_rows(self.against)
        self.embed(self.options.model, "mbert", "xnli", rows)
        self.by_depth(f"depth-{self.options.pairs}", ["mbert"], "xnli", rows)

    def news(self) -> None:
        """Figure 3 on NTREX, whose translations were made by people."""
        self.embed_ntrex(["en", *self.against])
        self.by_depth("depth-ntrex", ["mbert"], "ntrex", None)

    def matrix(self) -> None:
        """Figure 6: every language against every other, at layer 1."""
        self.embed_ntrex(self.options.languages)
        result = self.db.similarity(
            model="mbert", layer=1, plot=self.out / "languages.png", **self.ntrex
        )
        self.save("languages", result.to_pylist(), show=False)

    def tree(self) -> None:
        """Figure 1: the tree at one layer, from [CLS] and from mean pooling."""
        self.embed_ntrex(self.options.languages)
        rows = []
        for pool in ("cls", "mean"):
            rows += self.db.tree(
                model="mbert",
                layer=self.options.tree_layer,
                pool=pool,
                reference=GLOTTOLOG,
                bootstrap=self.options.bootstrap,
                plot=self.out / f"tree-{pool}.png",
                **self.ntrex,
            )
        self.save("tree", rows)

    def overlap(self) -> None:
        """Figure 7: trees from shared vocabulary."""
        rows = []
        for unit in UNITS:
            rows += self.overlap_tree(unit, plot=self.out / f"overlap-{unit}.png")
            rows += self.overlap_tree(unit, metric="count")
        self.save("overlap", rows)

    def layers(self) -> None:
        """Section 3.4: each layer's tree against Glottolog's, and against the vocabulary trees."""
        self.embed_ntrex(self.options.languages)
        vocabulary = {unit: self.overlap_tree(unit)[0] for unit in UNITS}
        rows = self.db.tree(
            model="mbert", layers=self.options.layers, reference=GLOTTOLOG, **self.ntrex
        ).to_pylist()
        rows = [row for row in rows if row["newick"]]
        for row in rows:
            for unit, other in vocabulary.items():
                trees = (read_newick(found["newick"], unit) for found in (row, other))
                row[f"to_{unit}_tree"] = quartet_distance(*trees)
        self.save("tree-layers", rows)

        figure, (known, shared) = figures.panel_grid(2)
        depths = [row["layer"] for row in rows]
        known.plot(depths, [row["quartet_distance"] for row in rows], "o-", color="black", ms=4)
        for number, (unit, other) in enumerate(vocabulary.items()):
            colour = figures.colour(number)
            known.axhline(other["quartet_distance"], color=colour, linestyle="--")
            distances = [row[f"to_{unit}_tree"] for row in rows]
            shared.plot(depths, distances, "o-", color=colour, ms=4)
        for panel, target in ((known, "Glottolog"), (shared, "each overlap tree")):
            panel.set(xlabel="layer", ylabel=f"quartet distance to {target}", xticks=depths)
            panel.set_ylim(0, max(2 / 3, panel.get_ylim()[1]))
        names = ["[CLS]", *(f"{unit} overlap" for unit in UNITS)]
        figures.add_legend(figure, dict(zip(names, known.lines, strict=False)))
        figures.save_figure(figure, self.out / "tree-layers.png")

    def finetuning(self) -> None:
        """Figures 4 and 5: depth after fine-tuning, and which layers fine-tuning moves."""
        folder = self.options.checkpoints
        sources = {
            "mbert": self.options.model,
            "quarter": folder / "quarter",
            "end": folder / "end",
        }
        english, everyone = self.xnli_rows([]), self.xnli_rows(self.against)
        for name, source in sources.items():
            self.embed(source, name, "xnli", english, first_word=True)
            if name != "quarter":
                self.embed(source, name, "xnli", everyone)
        self.by_depth("depth-finetuned", ["mbert", "end"], "xnli", everyone)
        panels = [
            ("mbert", "mbert", None),
            ("mbert", "end", None),
            ("mbert", "end", "first"),
            ("quarter", "end", None),
        ]
        self.layer_against_layer("finetuning", panels, english)

    def distilbert(self) -> None:
        """Figure 5 for a model that others fine-tuned to convergence, on SST-2."""
        english = self.xnli_rows([])
        for name, source in (("distilbert", DISTILBERT), ("sst2", DISTILBERT_SST)):
            self.embed(source, name, "xnli", english, first_word=True)
        panels = [("distilbert", "sst2", None), ("distilbert", "sst2", "first")]
        self.layer_against_layer("distilbert", panels, english)

    def by_depth(self, name: str, models: list[str], corpus: str, where: str | None) -> None:
        """English against each other language: a panel for each measure and pooling."""
        views = [(metric, pool) for metric in ("pwcca", "cka") for pool in ("cls", "mean")]
        figure, panels = figures.panel_grid(len(views), size=(3.6, 2.4))
        everything = []
        for panel, (metric, pool) in zip(panels, views, strict=True):
            result = self.db.similarity(
                pairs=self.english_pairs,
                metric=metric,
                pool=pool,
                model=models,
                layers=self.options.layers if corpus == "ntrex" else "all",
                corpus=corpus,
                where=where,
            )
            rows = [row for row in result if row["a"] == "en" and row["score"] is not None]
            everything += rows
            lines, chance = defaultdict(dict), defaultdict(list)
            for row in rows:
                label = f"en→{row['b']}" + (f", {row['model']}" if len(models) > 1 else "")
                lines[label][row["layer"]] = row["score"]
                chance[row["layer"]].append(row["baseline"])
            for number, line in enumerate(lines.values()):
                model, pair = divmod(number, len(self.against))
                style = "o-" if model == len(models) - 1 else "o--"
                panel.plot(list(line), list(line.values()), style, c=figures.colour(pair), ms=3)
            # A line for the baseline would flatten the others.
            shuffled = mean(map(mean, chance.values()))
            title = f"{metric.upper()}, {pool}; {rows[0]['n']:,} rows, shuffled {shuffled:.2f}"
            panel.set_title(title, fontsize=figures.FONT_SIZE, loc="left")
            panel.set(xlabel="layer", xticks=range(max(chance) + 1), xlim=(-0.5, max(chance) + 0.5))
        for left, right in zip(panels[::2], panels[1::2], strict=True):
            right.sharey(left)
            left.autoscale(axis="y")
        figures.add_legend(figure, dict(zip(lines, panels[-1].lines, strict=False)))
        figures.save_figure(figure, self.out / f"{name}.png")
        self.save(name, everything)

    def layer_against_layer(self, name: str, panels: list[tuple], where: str) -> None:
        """A heat map for each (model, model, tokens), and a table of their diagonals."""
        diagonals = []
        for a, b, tokens in panels:
            plot = self.out / f"{a}-{b}-{tokens or 'cls'}.png"
            result = self.db.compare(a, b, tokens=tokens, corpus="xnli", where=where, plot=plot)
            diagonals += [row for row in result if row["layer_a"] == row["layer_b"]]
        self.save(name, diagonals)

    def overlap_tree(self, unit: str, metric: str = "jaccard", plot: Path | None = None):
        self.store_ntrex()
        return self.db.tree(
            overlap=unit,
            metric=metric,
            model="mbert" if self.has("models", "model = 'mbert'") else self.options.model,
            reference=GLOTTOLOG,
            bootstrap=self.options.bootstrap if plot else 0,
            plot=plot,
            **self.ntrex,
        )

    def xnli_rows(self, others: list[str]) -> str:
        """Store XNLI in English and these languages, and give a condition for the rows to use."""
        languages = ["en", *others]
        for language in languages:
            if not self.has("sentences", f"corpus = 'xnli' AND language = '{language}'"):
                folder = self.options.xnli or sensebase.download("xnli-extension")
                file = Path(folder) / f"multinli.train.{language}.tsv"
                self.db.ingest(file, corpus="xnli", parallel=True)
        rows = f"split_part(parallel_id, ':', 2)::INT <= {self.options.pairs}"
        if self.options.shortest:
            rows = f"""parallel_id IN (
                SELECT parallel_id FROM sentences WHERE corpus = 'xnli' AND language = 'en'
                AND {rows} ORDER BY length(text || text_pair), sentence_id
                LIMIT {self.options.shortest})"""
        return f"language IN {languages} AND {rows}"

    def store_ntrex(self) -> None:
        if not self.has("sentences", "corpus = 'ntrex'"):
            self.db.ingest(self.options.ntrex or "ntrex", corpus="ntrex", parallel=True)

    def embed_ntrex(self, languages: list[str]) -> None:
        self.store_ntrex()
        where = f"language IN {languages}"
        self.embed(self.options.model, "mbert", "ntrex", where, layers=self.options.layers)

    def embed(self, source, name, corpus, where, *, layers="all", first_word=False) -> None:
        self.db.embed(
            source,
            name=name,
            corpus=corpus,
            where=f"position = 0 AND {where}" if first_word else where,
            layers=layers,
            tokens="all" if first_word else "none",
            pool="cls,mean",
            dtype="float32",
        )

    def has(self, view: str, condition: str) -> bool:
        return bool(self.db.sql(f"FROM {view} WHERE {condition} LIMIT 1").fetchall())

    def save(self, name: str, rows: list[dict], *, show: bool = True) -> None:
        csv.write_csv(pa.Table.from_pylist(rows), self.out / f"{name}.csv")
        if show:
            brief = [{key: row[key] for key in row if key != "newick"} for row in rows]
            print(f"\n{name}\n{sensebase.Result(pa.Table.from_pylist(brief))!r}", flush=True)


PARTS = ("depth", "news", "matrix", "tree", "overlap", "layers", "finetuning", "distilbert")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="\n".join(f"{part:12}{getattr(Study, part).__doc__}" for part in PARTS),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help="of those below; by default, all")
    add("--store", help="by default $SENSEBASE_STORE, or ./sensebase-store")
    add("--out", type=Path, default=Path("figures"), help="the folder for pictures and numbers")
    add("--pairs", type=int, default=15_000, help="use the first so many rows of XNLI")
    add("--shortest", type=int, help="and of those, only so many of the shortest")
    add("--against", default="de,fr,tr,ar,zh", help="the languages to set against English")
    add(
        "--languages",
        type=lambda codes: codes.split(","),
        default=read_newick(GLOTTOLOG.read_text("utf-8"), str(GLOTTOLOG)).leaves,
        help="the languages of the trees; by default, the reference's 28",
    )
    add("--layers", default="1-12", help="the layers to embed and use for NTREX")
    add("--tree-layer", type=int, default=6, help="the one of them for figure 1")
    add("--bootstrap", type=int, default=0, help="resamples, for the support of clades")
    add("--checkpoints", type=Path, help="the folder that finetune_nli.py wrote")
    add("--model", default=MBERT, help="the model to store as mbert")
    add("--xnli", type=Path, help="a folder of multinli.train.*.tsv, in place of a download")
    add("--ntrex", type=Path, help="a folder of NTREX's files, in place of a download")
    options = parser.parse_args(arguments)
    if unknown := [part for part in options.parts if part not in PARTS]:
        parser.error(f"There is no part {unknown[0]!r}. Choose from: {', '.join(PARTS)}.")
    parts = options.parts or PARTS
    if "finetuning" in parts and options.checkpoints is None:
        parser.error("The part finetuning needs --checkpoints. Give them, or name other parts.")
    try:
        study = Study(options)
        for part in parts:
            getattr(study, part)()
    except sensebase.SensebaseError as error:
        raise SystemExit(f"Error: {error}") from None


if __name__ == "__main__":
    main()

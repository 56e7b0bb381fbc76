// A word in a sentence: its senses, and its nearest stored uses.

import { change, pick } from "../address.js";
import { bracketed, sentence } from "../concordance.js";
import {
  chip, chooseSpace, corpusMenu, labelsMenu, menu, optional, posMenu, spaceControls, withUsualLabels,
} from "../controls.js";
import { count, h, update } from "../dom.js";
import { ask, Latest } from "../server.js";
import { command, empty, failure, Panel, waiting } from "../states.js";
import { markSenses, neighborList, senseList } from "./lookup_results.js";
import { parseMarked, sentenceBox } from "./sentence.js";

const EXAMPLES = [
  "She sat on the [bank] of the river.",
  "Two [banks] raised their rates.",
  "He is the [brightest] child in his class.",
];
const AMONG = [["", "any word"], ["tagged", "words with a sense"]];
const FIRST_TIME = "The first lookup waits for the model to load.";
const NO_WORD = { token: undefined, start: undefined, end: undefined, lemma: undefined, pos: undefined };

export function lookupView(store) {
  const models = store.models.filter((model) => model.layers.length);
  if (!models.length) return withoutWordVectors(store);
  const tagged = store.corpora.filter((corpus) => corpus.tagged);
  const [senses, neighbors, finding] = [new Panel("senses", store), new Panel("neighbors", store), new Latest()];
  const [controls, senseControls, neighborControls] = [1, 2, 3].map(() => h("div", { class: "controls" }));
  const start = new Panel("start");
  let ranked = [];
  const box = sentenceBox({
    onchoose: (word) => change({ ...NO_WORD, ...word }),
    // Typing is one step of the history, however many letters it has.
    ontype: (text) => change({ ...NO_WORD, text }, { replace: results.hidden }),
  });
  const results = h("div", { class: "lookup-results", hidden: true },
    h("section", { class: "card" }, h("h2", null, "Senses"), senseControls, senses.element),
    h("section", { class: "card" }, h("h2", null, "Nearest uses"), neighborControls, neighbors.element));

  function showNothing(...instead) {
    results.hidden = true;
    senses.set();
    neighbors.set();
    start.set(instead);
  }

  async function show(given) {
    const values = withUsualLabels(store, given);
    const space = chooseSpace(store, models, values);
    const signal = finding.next();
    // If the server cannot say, the question about senses will fail too, and show why.
    values.method ??= await ask("method", { ...pick(values, "train", "labels"), model: space.model }, { signal })
      .then((answer) => answer.method, () => "centroid");
    if (signal.aborted) return;
    update(controls, spaceControls(values.method === "best" ? withSum(space, values) : space), labelsMenu(store, values));
    let use = values;
    try {
      if (values.token) use = await ask("use", { token: values.token }, { signal });
    } catch (error) {
      if (!signal.aborted) showNothing(failure(error));
      return;
    }
    const text = use.text ?? "";
    const span = text && use.start !== undefined && use.end ? [Number(use.start), Number(use.end)] : null;
    box.show(text, span);
    if (!text) box.input.focus();
    if (!span) {
      showNothing();
      if (text) return;
      return start.load("examples", null, (own) => ask("examples", undefined, { signal: own }), (answer) => introduction(answer.examples));
    }
    results.hidden = false;
    start.set();
    const word = { text, span, labels: values.labels, model: space.model, layer: space.layer };
    // Either answer may come first, and the uses take their marks from the senses.
    const mark = () => markSenses(neighbors.element, senses.element.querySelector(".senses") ? ranked : []);
    showSenses(values, word, values.token ? use : {}).then(mark);
    showNeighbors(values, word).then(mark);
  }

  /** A `stored` use is looked up as the word that it is stored as, unless another is chosen. */
  async function showSenses(values, word, stored) {
    const { method } = values;
    const trainable = (values.labels ? store.corpora : tagged).map((corpus) => corpus.name);
    update(senseControls,
      optional("Train", "train", "choose", trainable, values.train),
      menu("Method", "method", ["centroid", "knn", ...(store.inventories.length ? ["best"] : [])], method),
      optional("Inventory", "inventory", "any", store.inventories, values.inventory),
      posMenu(values, (!values.lemma && stored.pos) || undefined),
      lemmaBox(values, stored));
    if (tagged.length > 1 && !values.train && !values.labels) return senses.set(askForTrain(tagged));
    const question = { ...word, ...pick(values, "train", "inventory", "lemma", "pos"), method };
    if (!values.lemma) Object.assign(question, { lemma: stored.lemma ?? undefined, pos: values.pos ?? stored.pos ?? undefined });
    // Unless one is chosen, `best` sums the top layers.
    if (method === "best") question.layer = values.layer;
    await senses.load(question, waiting("Ranking senses…", h("small", null, FIRST_TIME)),
      (signal) => ask("senses", question, { signal }),
      (answer) => {
        ranked = answer.senses;
        return senseList(store, question, answer);
      });
  }

  async function showNeighbors(values, word) {
    update(neighborControls,
      menu("Among", "among", AMONG, values.among),
      corpusMenu(store, values),
      menu("Show", "k", [20, 50, 200], values.k ?? 20),
      menu("Search", "exact", [["", "quick"], ["true", "exact"]], values.exact));
    const question = { ...word, ...pick(values, "token", "among", "corpus", "exact"), k: values.k ?? 20 };
    await neighbors.load(question, waiting("Searching…", h("small", null, FIRST_TIME)),
      (signal) => ask("neighbors", question, { signal }),
      (answer) => neighborList(store, question, answer));
  }

  const element = h("div", { class: "view" },
    h("section", { class: "card asking" }, box.element, controls), start.element, results);
  const leave = () => {
    finding.cancel();
    showNothing();
  };
  return { element, show, leave, storeChanged: show };
}

/** Unless a layer is chosen, `best` sums the top ones, so that is a choice of its own. */
function withSum(space, values) {
  if (space.layers.length < 2) return space;
  return { ...space, layer: values.layer ?? "", layers: [...space.layers, ["", "top layers summed"]] };
}

export function withoutWordVectors(store) {
  const element = store.corpora.length
    ? empty("This store has no word vectors",
      `Add some for its text: ${command(store, "embed", null, { model: "NAME" })}`)
    : empty("This store is empty",
      `Add text and its vectors: ${command(store, "ingest", "FILE", { corpus: "NAME", model: "NAME" })}`);
  return { element, show() {}, leave() {} };
}

/** The store's own sentences, unless it knows the senses that ours are about. */
function introduction(stored) {
  const examples = stored.length
    ? stored.map((use) => chip(sentence(use), () => change({ ...NO_WORD, token: use.token_id })))
    : EXAMPLES.map((marked) => chip(bracketed(marked), () => change({ ...NO_WORD, ...parseMarked(marked) })));
  return empty("What does a word mean here?",
    "Type a sentence and click a word, for its senses and the stored uses that are nearest to it.",
    h("div", { class: "chips" }, examples));
}

function askForTrain(corpora) {
  const choices = corpora.map(({ name, tagged }) =>
    chip([h("bdi", null, name), h("small", null, count(tagged, "tagged word"))], () => change({ train: name })));
  return empty("Learn senses from which corpus?",
    "Several have senses, and a test set's answers should stay out of a lookup.",
    h("div", { class: "chips" }, choices));
}

function lemmaBox(values, stored) {
  const onchange = (event) => change({ lemma: event.target.value.trim() });
  return h("label", { class: "control" }, h("span", null, "Lemma"),
    h("input", {
      type: "text", dir: "auto", placeholder: stored.lemma ?? "guessed", value: values.lemma, onchange,
      "data-key": "lemma", "data-control": "lemma", "aria-label": "Lemma",
    }));
}

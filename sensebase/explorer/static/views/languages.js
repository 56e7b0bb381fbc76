// How alike a model finds the translations of a parallel corpus, at one layer.

import { change, pick } from "../address.js";
import { chip, chooseSpace, menu, optional, spaceControls, switcher } from "../controls.js";
import { count, h, refill, update } from "../dom.js";
import { ask } from "../server.js";
import { command, copyable, empty, notes, notices, Panel, smallPrint, waiting } from "../states.js";
import { heatMap, languageName } from "./heat_map.js";

const METRICS = [
  ["pwcca", "PWCCA"], ["cca", "CCA"], ["svcca", "SVCCA"], ["cka", "CKA"],
  ["debiased-cka", "debiased CKA"], ["retrieval", "retrieval"],
];

export function languagesView(store) {
  const models = store.models.filter((model) => Object.keys(model.pools).length);
  if (!store.parallel.length || !models.length) return { element: lacking(store), show() {}, leave() {} };
  const panel = new Panel("languages");
  const controls = h("div", { class: "controls" });
  const choices = h("div", { class: "chips", role: "group", "aria-label": "Languages" });

  function show(values) {
    const poolOf = (model) => values.pool ?? Object.keys(model.pools)[0];
    const space = chooseSpace(store, models, values, (model) => model.pools[poolOf(model)]);
    const model = models.find(({ name }) => name === space.model) ?? models[0];
    const corpora = store.parallel.filter(({ name }) => (values.corpus ?? name) === name);
    // PWCCA needs more rows than dimensions.
    const rows = corpora.reduce((sum, corpus) => sum + corpus.rows, 0);
    const [pool, metric] = [poolOf(model), values.metric ?? (rows > model.dimension ? "pwcca" : "debiased-cka")];
    const stored = [...new Set(corpora.flatMap((corpus) => corpus.languages))];
    const chosen = values.languages?.split(",").filter(Boolean);
    update(controls,
      spaceControls(space, { pool: undefined }),
      switcher("Pool", "pool", Object.keys(model.pools), pool),
      menu("Metric", "metric", METRICS, metric),
      optional("Corpus", "corpus", "all corpora", store.parallel.map(({ name }) => name), values.corpus));
    refill(choices, languageChips(stored, chosen));
    if (chosen?.length < 2) return panel.set(empty("Choose two languages or more", "Or all of them."));
    const question = { ...pick(space, "model", "layer"), pool, metric, corpus: values.corpus, languages: chosen };
    panel.load(question, waiting("Comparing languages…"), (signal) => ask("languages", question, { signal }),
      (answer) => result(store, question, answer));
  }

  const element = h("div", { class: "view" }, h("section", { class: "card" }, choices, controls), panel.element);
  return { element, show, leave: () => panel.set() };
}

function lacking(store) {
  const vectors = { model: "NAME", tokens: "none", pool: "mean", layers: "all" };
  return store.parallel.length
    ? empty("The parallel text has no sentence vectors",
      `Add them: ${command(store, "embed", null, vectors)}`)
    : empty("This store has no parallel text",
      "This view compares the translations of the same sentences. Add some: " +
      command(store, "ingest", "FILES", { corpus: "NAME", parallel: true, ...vectors }));
}

/** While all are compared, a click starts a choice of one's own. */
function languageChips(stored, chosen) {
  const toggled = (code) => {
    const next = chosen?.includes(code) ? chosen.filter((other) => other !== code) : [...(chosen ?? []), code];
    return next.sort().join(",");
  };
  const codes = [...new Set([...stored, ...(chosen ?? [])])];
  codes.sort((a, b) => languageName(a).localeCompare(languageName(b)));
  return [
    chip("All languages", () => change({ languages: undefined }), { "data-key": "all", "aria-pressed": String(!chosen) }),
    codes.map((code) => chip(languageName(code), () => change({ languages: toggled(code) }),
      { "data-key": `language=${code}`, title: code, "aria-pressed": String(chosen?.includes(code) ?? false) })),
  ];
}

function result(store, question, answer) {
  const options = { ...question, languages: question.languages?.join(",") };
  const isScored = answer.scores.flat().some((score) => score !== null);
  if (!isScored) return [notices(answer), empty("No scores at this layer", "Choose another.", notes(answer))];
  const caption = [
    `${count(answer.n, "sentence")} a language. ${answer.model}, layer ${answer.layer}. `,
    "A cell scores its row's language against its column's. ",
    answer.tree && "The tree is UPGMA on the mean of both directions.",
  ];
  return [
    notices(answer),
    h("section", { class: "card" },
      heatMap(answer),
      smallPrint(caption, notes(answer),
        answer.newick && copyable("The tree in Newick", answer.newick),
        copyable("As a command", command(store, "similarity", null, options), command(store, "tree", null, options)))),
  ];
}

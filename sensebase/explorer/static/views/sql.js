// A query over the store's views, with examples, the schema, and the result to download.

import { change, recalled, remember } from "../address.js";
import { chip } from "../controls.js";
import { count, fill, h, number } from "../dom.js";
import { ask, Latest, saveFile } from "../server.js";
import { empty, failure, notes, notices, Panel, waiting } from "../states.js";

const FORMATS = { csv: "CSV", json: "JSON", parquet: "Parquet" };
const FUNCTIONS = {
  "kwic(token_id)": "the word in its sentence",
  "cosine(a, b)": "of two vectors",
  "centroid(list(vector))": "a group's mean vector",
  "embed('a [word] in context')": "the marked word's vector",
  "neighbors(vector, 10)": "a table of the nearest tokens",
  "nearest_senses(vector, 10)": "a table of the nearest senses",
};

/** A list of texts that outlasts another view and a reload. */
function keptList(name) {
  const all = () => JSON.parse(sessionStorage.getItem(name)) ?? [];
  const remove = (text, ...instead) => sessionStorage.setItem(name, JSON.stringify([...all().filter((other) => other !== text && !instead.includes(other)), ...instead].slice(-MOST_KEPT)));
  return { all, remove, add: (text) => remove(text, text) };
}

const MOST_KEPT = 8;
// What was typed and has not been run, and the queries that were begun and have not ended well.
const [drafts, unfinished] = [keptList("sql-drafts"), keptList("sql-unfinished")];
const LAST_TYPED = "sql-last-typed";
const AT_A_LIMIT = /run it without limits/;

export function sqlView() {
  const [panel, schema, downloading] = [new Panel("result"), new Panel("schema"), new Latest()];
  const [examples, limits] = [h("div", { class: "chips", id: "examples" }), h("span", { class: "hint" })];
  // Counted, so that the same query runs again when it is asked for again.
  let runs = 0;
  let shownQuery;
  // The editor's text before the latest keystroke.
  let edited = "";
  const restore = h("span", { class: "chips", id: "drafts" });

  const run = (query) => {
    runs += 1;
    drafts.remove(query);
    unfinished.remove(query.trim());
    sessionStorage.removeItem(LAST_TYPED);
    if (recalled().typed === query) remember({ typed: undefined });
    change({ query: query.trim() });
    put(query);
  };
  /** A draft is replaced only by a later state of itself, and never by an edited example. */
  const keepDraft = () => {
    drafts.remove(edited, ...(editor.value.trim() ? [editor.value] : []));
    sessionStorage.setItem(LAST_TYPED, JSON.stringify({ over: shownQuery, text: editor.value }));
    remember({ typed: editor.value });
    edited = editor.value;
  };
  const put = (text) => {
    if (editor.value !== text) editor.value = text;
    edited = text;
    const back = (draft) => () => {
      put(draft);
      keepDraft();
      editor.focus();
    };
    fill(restore, drafts.all().filter((draft) => draft !== text).reverse().map((draft) =>
      chip(["Back to your draft", h("small", null, [...draft].slice(0, 30).join(""))], back(draft), { title: draft })));
  };
  const editor = h("textarea", {
    id: "query", rows: 8, spellcheck: "false", autocapitalize: "off", "aria-label": "SQL query",
    placeholder: "SELECT * FROM tokens LIMIT 10",
    oninput: keepDraft,
    onkeydown: (event) => {
      if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
      event.preventDefault();
      run(editor.value);
    },
  });

  function insert(text) {
    editor.setRangeText(text, editor.selectionStart, editor.selectionEnd, "end");
    keepDraft();
    editor.focus();
  }

  function showSchema(answer) {
    fill(examples, answer.examples.map(({ title, query }) => chip(title, () => run(query))));
    const { seconds, memory } = answer.limits;
    fill(limits, `Ctrl+Enter. Read-only, and stopped at ${seconds} s or ${memory / 1e9} GB.`);
    const entry = (text, about) =>
      h("li", null, h("button", { type: "button", title: "Insert", onclick: () => insert(text) }, text), h("span", null, about));
    return [
      h("h2", null, "Views"),
      answer.views.map(({ name, columns }) => h("details", null,
        h("summary", null, name), h("ul", null, columns.map((column) => entry(column.name, column.type))))),
      h("h2", null, "Functions"),
      h("ul", { class: "functions" }, Object.entries(FUNCTIONS).map((pair) => entry(...pair))),
      h("h2", null, "Analyses, as tables"),
      h("ul", { class: "functions", id: "analyses" }, Object.entries(answer.analyses).map((pair) => entry(...pair))),
    ];
  }

  function show({ query }) {
    downloading.cancel();
    const kept = JSON.parse(sessionStorage.getItem(LAST_TYPED));
    // On coming back from another view, the draft is where it was left.
    const left = shownQuery === undefined && kept?.over === (query ?? "") ? kept.text : undefined;
    put(recalled().typed ?? left ?? query ?? "");
    shownQuery = query ?? "";
    schema.load("once", waiting("Reading the schema…"), (signal) => ask("schema", undefined, { signal }), showSchema);
    if (!query) {
      editor.focus();
      return panel.set(empty("Ask the store anything", "Write a query in DuckDB's SQL, or start from an example."));
    }
    const stopped = () => panel.set(empty("The query was stopped", "Run starts it again."));
    if (unfinished.all().includes(query)) return stopped();
    const work = async (signal) => {
      unfinished.add(query);
      const answer = await ask("sql", { query }, { signal }).catch((error) => {
        // A mistake shows again at no cost. A query that met a limit would take as long again.
        if (error.refused && !AT_A_LIMIT.test(error.message)) unfinished.remove(query);
        throw error;
      });
      unfinished.remove(query);
      return answer;
    };
    panel.load([query, runs], waiting("Running…", h("button", { type: "button", onclick: stopped }, "Stop")), work,
      (answer) => result(query, answer, downloading));
  }

  const element = h("div", { class: "view sql" },
    h("div", { class: "view" },
      h("section", { class: "card" }, examples, editor,
        h("div", { class: "actions" },
          h("button", { type: "button", class: "primary", onclick: () => run(editor.value) }, "Run"), restore, limits)),
      panel.element),
    h("aside", { class: "card" }, schema.element));
  const leave = () => {
    downloading.cancel();
    panel.set();
    schema.set();
  };
  return { element, show, leave };
}

async function download(question, signal, status) {
  fill(status, waiting("Preparing the file…"));
  try {
    await saveFile(`result.${question.format}`, "download", question, { signal });
    fill(status);
  } catch (error) {
    if (!signal.aborted) fill(status, failure(error));
  }
}

function result(query, answer, downloading) {
  const { columns, rows, more, seconds } = answer;
  const status = h("div");
  const buttons = Object.entries(FORMATS).map(([format, label]) =>
    h("button", { type: "button", onclick: () => download({ query, format, result: answer.result }, downloading.next(), status) }, label));
  const cell = (value, place) => value === null
    ? h("td", { class: columns[place].numeric ? "null number" : "null" }, "null")
    : h("td", columns[place].numeric ? { class: "number" } : { dir: "auto", class: value.length > 60 && "long" }, value);
  if (answer.plan) return [notices(answer), h("section", { class: "card" }, h("pre", { class: "plan" }, answer.plan))];
  const amount = more ? `The first ${number(rows.length)} rows` : count(rows.length, "row");
  return [
    notices(answer),
    h("section", { class: "card" },
      h("div", { class: "actions" },
        h("strong", { id: "amount" }, amount),
        h("span", { class: "hint" }, `in ${seconds.toFixed(2)} s`),
        h("span", { class: "downloads" }, h("span", { class: "hint" }, "Download all as"), buttons)),
      status,
      h("div", { class: "rows", tabindex: 0 }, h("table", null,
        h("thead", null, h("tr", null, columns.map(({ name, numeric }) => h("th", { class: numeric && "number" }, name)))),
        h("tbody", null, rows.map((row) => h("tr", null, row.map(cell)))))),
      notes(answer)),
  ];
}

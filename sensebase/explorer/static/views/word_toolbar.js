// What can be done to a word's selected uses. A step shows as saved once the server has committed it.

import { parameters, pick } from "../address.js";
import { chip } from "../controls.js";
import { count, fill, h } from "../dom.js";
import { swatch } from "../marks.js";
import { ask, saveFile } from "../server.js";
import { failure } from "../states.js";

const FORMATS = { md: "Entry as Markdown", html: "Entry as HTML", json: "Entry as JSON", csv: "Lines as CSV" };

/** `reload` shows the word again, at the store's new version. */
export function toolbar(store, selection, reload) {
  let word = null;
  // Steps are sent one after the other, in the order of the clicks.
  let queue = Promise.resolve();
  const [selected, senses] = [h("strong", { id: "selected" }), h("span", { class: "chips" })];
  const status = h("div", { id: "saved", role: "status" });
  const button = (label, onclick, more) => h("button", { type: "button", onclick, ...more }, label);

  function send(path, question, then) {
    queue = queue.then(async () => {
      fill(status, "Saving…");
      try {
        const answer = await ask(`write/${path}`, question);
        store.version = answer.version;
        fill(status, answer.said);
        then?.();
      } catch (error) {
        const doubt = error.refused ? "Not saved." : "This step may not have been saved.";
        fill(status, failure({ message: `${doubt} ${error.message}` }));
      }
      if (element.isConnected) reload();
    });
  }

  const write = (path, fields) => send(path, { ...word.scope, ...fields });

  /** What is selected or typed while this is being saved belongs to the next step, and stays. */
  function label(uses, sense) {
    const question = { lemma: word.scope.lemma, tokens: uses.map((use) => use.token_id), name: sense };
    send("label", question, () => {
      if (name.value === sense) name.value = "";
      if (selection.isExactly(uses)) selection.replace([]);
    });
  }

  async function save(event) {
    const format = event.target.value;
    event.target.value = "";
    const question = { ...word.scope, ...pick(parameters(), "by", "bin"), labels: word.senses.length || format === "csv" ? word.labels : undefined };
    await saveFile(`${word.scope.lemma}.${format}`, "export", { ...question, format }).catch((error) => fill(status, failure(error)));
  }

  const labelSelected = (sense) => selection.tokens.size && label(selection.of(word.uses), sense);
  const name = h("input", {
    type: "text", dir: "auto", placeholder: "Name a sense", "aria-label": "Name of the sense", maxlength: 500,
    onkeydown: (event) => event.key === "Enter" && !event.isComposing && labelSelected(name.value),
  });
  const clear = button("Select none", () => selection.replace([]));
  const give = button("Label", () => labelSelected(name.value), { class: "primary" });
  const remove = button("Remove label", () => labelSelected(null));
  const spread = button("Spread", () => write("spread"), { title: "Guess the unlabelled uses, and the earlier guesses again. Your labels stay." });
  const undo = button("Undo", () => send("undo", pick(word.scope, "lemma")));
  const exports = h("select", { "aria-label": "Export", onchange: save },
    h("option", { value: "" }, "Export…"), Object.entries(FORMATS).map(([value, text]) => h("option", { value }, text)));
  const element = h("section", { class: "card toolbar", hidden: true },
    h("div", { class: "actions" }, selected, clear, store.labelling && [name, give, remove],
      h("span", { class: "downloads" }, store.labelling && [spread, undo], exports)),
    h("div", { class: "actions" }, store.labelling && senses, status));

  function enable() {
    fill(selected, `${count(selection.tokens.size, "use")} selected`);
    for (const own of [clear, give, remove, ...senses.children]) own.disabled = !selection.tokens.size;
  }

  function show(shown) {
    word = shown;
    element.hidden = false;
    fill(senses, word.senses.map((sense) =>
      chip([swatch(sense.rank), " ", h("bdi", null, sense.name)], () => labelSelected(sense.name), { title: "Give the selected uses this label" })));
    spread.disabled = !word.senses.length;
    Object.assign(undo, { disabled: !word.undo, title: word.undo ? `Undo: ${word.undo}` : "" });
    enable();
  }

  function reset() {
    element.hidden = true;
    fill(status, store.labelling && `Labels are saved at once, in the set ${store.labelling}.`);
  }

  selection.watch("toolbar", enable);
  return { element, show, reset, write, label };
}

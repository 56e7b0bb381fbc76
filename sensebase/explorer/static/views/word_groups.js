// A word's senses or clusters as a list. A click selects one's uses.

import { company } from "../concordance.js";
import { fill, h, number } from "../dom.js";
import { swatch } from "../marks.js";

function amount({ uses }, isSense) {
  const guessed = isSense ? uses.filter((use) => use.isGuess).length : 0;
  return guessed ? `${number(uses.length - guessed)} + ${number(guessed)} guessed` : number(uses.length);
}

/** With `tools`, the groups are senses that can be changed. */
export function groupList(id, groups, selection, { marked, tools }) {
  const buttons = groups.map((group) =>
    h("button", {
      type: "button", class: "group-name", title: "Select its uses",
      onclick: () => selection.replace(selection.isExactly(group.uses) ? [] : group.uses),
    },
    marked ? swatch(group.rank) : h("span", { class: "swatch" }), h("bdi", { class: "key" }, group.label),
    h("span", { class: "amount" }, amount(group, id === "senses")),
    group.gloss && h("p", { dir: "auto" }, group.gloss), company(group)));
  selection.watch(id, () =>
    buttons.forEach((button, place) => (button.ariaPressed = String(selection.isExactly(groups[place].uses)))));
  return h("ul", { id, class: "legend" },
    groups.map((group, place) => h("li", null, buttons[place], tools && actions(group, groups, tools))));
}

function actions({ name }, senses, tools) {
  const row = h("div", { class: "sense-actions" });
  const quiet = (label, onclick) => h("button", { type: "button", class: "quiet", onclick }, label);
  const others = senses.filter((other) => other.name !== name);

  function offer() {
    fill(row, quiet("Rename", rename), quiet("Split", () => tools.write("split", { sense: name })),
      others.length > 0 && h("select", {
        "aria-label": `Merge ${name} into`,
        onchange: (event) => tools.write("rename", { sense: name, name: event.target.value }),
      }, h("option", { value: "" }, "Merge into…"), others.map((other) => h("option", { value: other.name }, other.name))));
  }

  function rename() {
    const save = () => tools.write("rename", { sense: name, name: input.value });
    const input = h("input", {
      type: "text", dir: "auto", value: name, "aria-label": `New name of ${name}`,
      onkeydown: (event) => {
        if (event.key === "Escape") offer();
        if (event.key === "Enter" && !event.isComposing) save();
      },
    });
    fill(row, input, quiet("Save", save), quiet("Cancel", offer));
    input.focus();
    input.select();
  }

  offer();
  return row;
}

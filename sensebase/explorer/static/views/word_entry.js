// A word's draft entry, and the shares of its senses in each period.

import { company, sentence } from "../concordance.js";
import { optional } from "../controls.js";
import { count, h, number } from "../dom.js";
import { markOf, swatch } from "../marks.js";

const MOST_PERIODS = 200;
const percent = (share) => `${Math.round(100 * share)}%`;

function example({ text, start, end, guessed }) {
  const piece = (...ends) => [...text].slice(...ends).join("");
  const line = sentence({ before: piece(0, start), word: piece(start, end), after: piece(end) });
  if (guessed) line.append(" ", h("small", { class: "hint" }, "(guessed)"));
  return line;
}

function timeline({ senses, periods, by }, rankOf) {
  if (periods.length > MOST_PERIODS) return h("p", { class: "hint" }, `${number(periods.length)} periods are too many to draw. Choose a bin.`);
  // Numbers that leap must not look like neighbours. Names give NaN, and so no gaps.
  const steps = periods.map((period, place) => period - periods[place - 1]);
  const usual = Math.min(...steps.slice(1));
  const column = (period, place) => {
    const total = senses.reduce((sum, sense) => sum + sense.timeline[period], 0);
    const parts = senses.filter((sense) => sense.timeline[period]).map((sense) => {
      const { fill, stroke } = markOf(rankOf(sense)).style;
      const uses = sense.timeline[period];
      return h("div", { title: `${period}: ${sense.sense}, ${percent(uses / total)} (${count(uses, "use")})`, style: { flex: uses, background: stroke ?? fill } });
    });
    const gap = steps[place] > 1.5 * usual && "after-gap";
    return h("li", { class: gap }, h("small", null, number(total)), h("div", { class: "stack" }, parts), h("bdi", null, period));
  };
  return h("ol", { class: "timeline", "aria-label": `Shares by ${by}, under the number of uses` }, periods.map(column));
}

export function entry(answer, word, values) {
  const rankOf = (row) => word.senses.find((sense) => sense.name === row.sense)?.rank ?? answer.senses.indexOf(row);
  const senses = answer.senses.map((row) => h("li", null,
    h("h3", null, swatch(rankOf(row)), " ", h("bdi", null, row.sense), h("span", { class: "hint" }, `${percent(row.share)}, ${count(row.n, "use")}`)),
    row.gloss && h("p", { dir: "auto" }, row.gloss), company(row), row.examples.map(example)));
  return h("div", { class: "entry" },
    h("ol", null, senses),
    h("div", null,
      h("div", { class: "controls" },
        optional("Timeline by", "by", values.by || !answer.by ? "auto" : answer.by, answer.keys, values.by, 1),
        answer.by && optional("Bin", "bin", "auto", [1, 5, 10, 20, 50, 100], values.bin)),
      answer.by && timeline(answer, rankOf)));
}

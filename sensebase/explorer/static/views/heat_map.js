// Languages against languages, with their tree drawn beside the rows.

import { fill, h, svg } from "../dom.js";

const [TREE, NAMES, TOP] = [190, 128, 34];
// The picture shrinks to this share of its size, and then scrolls.
const SMALLEST = 0.7;
const PAGE_MARGINS = 48;
const RAMP = [[253, 248, 225], [168, 219, 184], [66, 168, 190], [35, 98, 166], [16, 36, 96]];
const NAMED = new Intl.DisplayNames(["en"], { type: "language", fallback: "code" });

export function languageName(code) {
  try {
    return NAMED.of(code);
  } catch {
    return code;
  }
}

function shade(share) {
  const place = share * (RAMP.length - 1);
  const [low, high] = [RAMP[Math.floor(place)], RAMP[Math.ceil(place)]];
  return `rgb(${low.map((value, channel) => Math.round(value + (high[channel] - value) * (place % 1)))})`;
}

function range(matrix) {
  const values = matrix.flat().filter((value) => value !== null);
  return [Math.min(...values), Math.max(...values)];
}

function closestJoin(node) {
  return node.children.length ? Math.min(node.distance, ...node.children.map(closestJoin)) : Infinity;
}

/** The axis spans only the scores at which clades join, which often lie close together. */
function dendrogram(tree, rowOf, foot, scoreAt) {
  const [root, closest] = [tree.distance, closestJoin(tree)];
  const across = ({ distance }) => 20 + (TREE - 44) * (root > closest ? (root - distance) / (root - closest) : 1);
  const end = (node) => (node.children.length ? across(node) : TREE);
  const lines = [];
  const draw = (node) => {
    if (!node.children.length) return rowOf(node.name);
    const rows = node.children.map(draw);
    node.children.forEach((child, place) => lines.push(`M${across(node)},${rows[place]}H${end(child)}`));
    lines.push(`M${across(node)},${rows[0]}V${rows.at(-1)}`);
    return (rows[0] + rows.at(-1)) / 2;
  };
  draw(tree);
  const ticks = [...new Set([root, closest])].map((distance) => [across({ distance }), scoreAt(distance)]);
  return [
    svg("path", { class: "tree", d: lines.join("") }),
    svg("path", { class: "ruler", d: `M${ticks[0][0]},${foot}v-4H${ticks.at(-1)[0]}v4` }),
    ticks.map(([x, score]) => svg("text", { class: "code", x, y: foot + 10 }, score)),
    svg("text", { class: "code", x: TREE / 2 - 2, y: foot + 10 }, "joins at"),
  ];
}

/** The colours' range, on an axis that reaches to the baseline, so that the two can be compared. */
function scale([low, high], chance, written) {
  const [from, to] = [Math.min(low, chance[0]), Math.max(high, chance[1])];
  const share = (value) => 100 * (value - from) / (to - from || 1);
  const between = ([a, b]) => ({ left: `${share(a)}%`, width: `${share(b) - share(a)}%` });
  const span = (ends) => [...new Set(ends.map((end) => written(end)))].join(" to ");
  const background = `linear-gradient(to right, ${RAMP.map((colour) => `rgb(${colour})`)})`;
  return h("div", { class: "scale" },
    h("div", { class: "axis" },
      h("div", { class: "ramp", style: { ...between([low, high]), background } }),
      h("div", { class: "chance", style: between(chance) })),
    h("p", null,
      h("span", { id: "baseline" }, h("i", { class: "chance" }), `Shuffled baseline ${span(chance)}`),
      h("span", null, h("i", { style: { background } }), `Scores ${span([low, high])}`)));
}

export function heatMap({ languages, scores, baselines, tree, best }) {
  const size = languages.length;
  const left = (tree ? TREE : 0) + NAMES;
  const room = Math.min(760, (innerWidth - PAGE_MARGINS) / SMALLEST - left);
  const cell = Math.max(18, Math.min(56, Math.floor(room / size)));
  const [width, height] = [left + size * cell, TOP + size * cell + 26];
  const middle = (place) => (place + 0.5) * cell;
  const [low, high] = range(scores);
  const written = (value, more = 1) => value.toFixed((best > 1 ? 0 : 2) + more);
  const readout = h("p", { id: "readout", role: "status" },
    h("span", { class: "hint" }, "Point at a cell, or use the arrow keys."));
  const frame = svg("rect", { class: "frame", width: cell, height: cell, visibility: "hidden" });
  let at = [0, 0];

  function read(row, column) {
    at = [row, column].map((place) => Math.max(0, Math.min(size - 1, place)));
    const [a, b] = at;
    frame.setAttribute("transform", `translate(${left + b * cell} ${TOP + a * cell})`);
    frame.setAttribute("visibility", "visible");
    fill(readout, `${languageName(languages[a])} → ${languageName(languages[b])}: `,
      scores[a][b] === null
        ? "not scored"
        : [h("strong", null, written(scores[a][b])), `, against ${written(baselines[a][b])} when shuffled`]);
  }

  function onkeydown(event) {
    const step = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] }[event.key];
    if (!step) return;
    event.preventDefault();
    read(at[0] + step[0], at[1] + step[1]);
  }

  const cells = scores.map((row, a) => row.map((score, b) => {
    const share = high > low ? (score - low) / (high - low) : 0.5;
    const [x, y] = [left + b * cell, TOP + a * cell];
    return [
      svg("rect", {
        class: score === null ? "cell blank" : "cell", x, y, width: cell, height: cell,
        fill: score !== null && shade(share), onpointerenter: () => read(a, b),
      }),
      score !== null && cell >= 34 && svg("text",
        { class: "value", x: x + cell / 2, y: y + cell / 2, fill: share > 0.58 ? "#fff" : "#14202b" },
        written(score, 0)),
    ];
  }));
  const labels = languages.map((code, place) => {
    const name = languageName(code);
    return [
      svg("text", { class: "name", x: left - NAMES + 6, y: TOP + middle(place) }, name.length > 14 ? `${name.slice(0, 13)}…` : name),
      svg("text", { class: "code row", x: left - 6, y: TOP + middle(place) }, code),
      svg("text", { class: "code", x: left + middle(place), y: TOP - 12 }, code),
    ];
  });
  const foot = TOP + size * cell + 6;
  const picture = svg("svg", {
    viewBox: `0 0 ${width} ${height}`, tabindex: 0, role: "application", onkeydown,
    "aria-label": "Heat map of the languages. Arrow keys move between its cells.",
    style: { "max-width": `${width}px`, "min-width": `${Math.round(SMALLEST * width)}px` },
  },
  tree && dendrogram(tree, (code) => TOP + middle(languages.indexOf(code)), foot, (distance) => written(best * (1 - distance))),
  cells, labels, frame);
  return [
    h("div", { class: "heat-key" }, readout, scale([low, high], range(baselines), written)),
    h("div", { class: "heat-map" }, picture),
  ];
}

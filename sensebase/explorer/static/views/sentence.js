// The box in which a sentence is typed, and its words to click. Offsets are code points.

import { direction } from "../concordance.js";
import { debounced, fill, h, update } from "../dom.js";
import { ask, Latest } from "../server.js";
import { failure } from "../states.js";

const ONE_MARKED = /^([^[\]]*)\[([^[\]\s](?:[^[\]]*[^[\]\s])?)\]([^[\]]*)$/;

/** "She sat on the [bank]." as a text and the span of that word, or null if none is marked. */
export function parseMarked(marked) {
  const [, before, word, after] = marked.match(ONE_MARKED) ?? [];
  if (!word) return null;
  const start = [...before].length;
  return { text: before + word + after, start, end: start + [...word].length };
}

/** `onchoose` gets { text, start, end } for a word, and `ontype` the text once it has changed. */
export function sentenceBox({ onchoose, ontype }) {
  const splitting = new Latest();
  let shown = { text: "", words: [] };
  let span = null;
  let unsent = false;

  const send = () => {
    if (!unsent || !input.isConnected) return;
    unsent = false;
    ontype(input.value);
  };
  const sendSoon = debounced(send, 150);
  const input = h("input", {
    id: "sentence", type: "text", dir: "auto", maxlength: 10000, autocomplete: "off", spellcheck: "false",
    placeholder: "Type or paste a sentence", "aria-label": "Sentence",
    oninput: () => {
      unsent = true;
      sendSoon();
    },
    onkeydown: (event) => {
      if (event.key !== "Enter" || event.isComposing) return;
      const marked = parseMarked(input.value);
      if (!marked) return words.querySelector("[role=button]")?.focus();
      unsent = false;
      onchoose(marked);
    },
  });
  const words = h("p", { id: "words" });
  const hint = h("p", { class: "hint" });

  function choose(start, end, event) {
    const phrase = event.shiftKey && span;
    const chosen = {
      text: shown.text,
      start: phrase ? Math.min(start, span[0]) : start,
      end: phrase ? Math.max(end, span[1]) : end,
    };
    // Brackets around the clicked word are its mark, as with Enter. Others are the sentence's own.
    const marked = parseMarked(shown.text);
    onchoose(marked && marked.start < start && end <= marked.end + 1 ? marked : chosen);
  }

  function draw() {
    const characters = [...shown.text];
    const piece = (start, end) => characters.slice(start, end).join("");
    const buttons = shown.words.map(([start, end], place) => [
      piece(shown.words[place - 1]?.[1] ?? 0, start),
      // A button is a box of its own, which would put mixed scripts out of order.
      h("span", {
        role: "button", tabindex: 0, "data-key": start,
        "aria-pressed": String(span !== null && start < span[1] && span[0] < end),
        onclick: (event) => choose(start, end, event),
        onkeydown: (event) => {
          if (event.key !== "Enter" && event.key !== " ") return;
          event.preventDefault();
          choose(start, end, event);
        },
      }, piece(start, end)),
    ]);
    words.dir = direction(shown.text);
    update(words, buttons, piece(shown.words.at(-1)?.[1] ?? 0));
    fill(hint, shown.words.length > 0 && (span ? "Shift-click another word to look up a phrase." : "Click a word."));
  }

  async function show(text, chosen) {
    if (!unsent && input.value !== text) input.value = text;
    span = chosen;
    const signal = splitting.next();
    try {
      if (text !== shown.text) shown = { text, words: (await ask("words", { text }, { signal })).words };
      draw();
    } catch (error) {
      if (signal.aborted) return;
      fill(words);
      fill(hint, failure(error, () => show(text, chosen)));
    }
  }

  return { element: h("div", { class: "sentence-box" }, input, words, hint), input, show };
}

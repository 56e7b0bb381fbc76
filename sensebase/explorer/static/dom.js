// Building elements. A string is only ever a text node, so stored text cannot become markup.

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (value === null || value === undefined || value === false) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    // The content security policy allows styles through the object model only.
    else if (name === "style") for (const pair of Object.entries(value)) element.style.setProperty(...pair);
    else element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

export function h(tag, attributes, ...children) {
  return build(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** Replace an element's content. Arrays are flattened, and null, undefined and false left out. */
export function fill(element, ...children) {
  const kept = children.flat(Infinity).filter((child) => (child ?? false) !== false);
  element.replaceChildren(...kept);
  return element;
}

/** Like `fill`, but the focus stays on the control of the same `data-key`. */
export function refill(element, ...children) {
  const key = element.contains(document.activeElement) && document.activeElement.dataset.key;
  fill(element, children);
  if (key) element.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
}

/**
 * Like `refill`, but a child that would come out the same is left as it is. A click that is under
 * way on it still lands, and an open menu stays open. Its handlers must follow from its markup.
 */
export function update(element, ...children) {
  const [wanted, present] = [[...h("div", null, children).childNodes], [...element.childNodes]];
  if (wanted.length !== present.length) return refill(element, wanted);
  const key = element.contains(document.activeElement) && document.activeElement.dataset.key;
  present.forEach((child, place) => child.isEqualNode(wanted[place]) || child.replaceWith(wanted[place]));
  if (key) element.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
}

export function number(value) {
  return value.toLocaleString("en");
}

export function count(value, noun) {
  return `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
}

export function debounced(action, milliseconds) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(action, milliseconds);
  };
}

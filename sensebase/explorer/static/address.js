// The address holds a view's whole state, so bookmarks need nothing more.

export function parameters() {
  return Object.fromEntries([...new URLSearchParams(location.search)].filter(([, value]) => value));
}

export function addressOf(path, values) {
  const given = Object.entries(values).filter(([, value]) => (value ?? "") !== "");
  return path + (given.length ? `?${new URLSearchParams(given)}` : "");
}

export function visit(address, { replace = false } = {}) {
  const same = address === location.pathname + location.search;
  if (replace || same) history.replaceState(history.state, "", address);
  else history.pushState(null, "", address);
  dispatchEvent(new Event("addresschange"));
}

/** Change some of the current view's parameters. An undefined one is taken away. */
export function change(values, options) {
  visit(addressOf(location.pathname, { ...parameters(), ...values }), options);
}

/** Keep something with this step of the history, which back and reload then find in `recalled`. */
export function remember(values) {
  history.replaceState({ ...history.state, ...values }, "");
}

export function recalled() {
  return history.state ?? {};
}

/** Only those of `names`, as a question for the server. */
export function pick(values, ...names) {
  return Object.fromEntries(names.map((name) => [name, values[name]]));
}

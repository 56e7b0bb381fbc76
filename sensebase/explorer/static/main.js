// Shows the view that the address names.

import { parameters, visit } from "./address.js";
import { fill } from "./dom.js";
import { ask, Latest } from "./server.js";
import { empty, failure, waiting } from "./states.js";
import { languagesView } from "./views/languages.js";
import { lookupView } from "./views/lookup.js";
import { mapView } from "./views/map.js";
import { sqlView } from "./views/sql.js";

// A view is made from the store's overview, and has `element`, `show(parameters)` and `leave()`.
const VIEWS = { "/lookup": lookupView, "/map": mapView, "/languages": languagesView, "/sql": sqlView };

const main = document.querySelector("main");
const tabs = [...document.querySelectorAll("nav a")];
const opening = new Latest();
let current = null;

/** The first view that this store has something for. Lookup tells how to fill an empty one. */
function home(store) {
  if (!store.corpora.length || store.models.some((model) => model.layers.length && model.embeds)) return "/lookup";
  if (store.models.some((model) => model.layers.length)) return "/map";
  return store.parallel.length && store.models.length ? "/languages" : "/sql";
}

async function open(path) {
  current?.view.leave();
  current = null;
  const signal = opening.next();
  fill(main, waiting("Opening the store…"));
  try {
    // Asked for each view anew, since an ingest may be adding to the store.
    const store = await ask("store", undefined, { signal });
    Object.assign(document.querySelector("#store"), { textContent: store.name, title: store.path });
    if (path === "/") return visit(home(store), { replace: true });
    if (!VIEWS[path]) return fill(main, empty("No such page", "Choose a view above."));
    current = { path, view: VIEWS[path](store) };
    fill(main, current.view.element);
    current.view.show(parameters());
  } catch (error) {
    if (!signal.aborted) fill(main, failure(error, route));
  }
}

function route() {
  const path = location.pathname;
  const tab = tabs.find((link) => link.pathname === path);
  for (const link of tabs) link.ariaCurrent = link === tab ? "page" : null;
  // A tab leads back to where its view was left.
  if (tab) tab.search = location.search;
  document.title = [parameters().lemma, tab?.textContent, "sensebase"].filter(Boolean).join(" · ");
  if (current?.path === path) current.view.show(parameters());
  else open(path);
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='/'], nav a");
  if (!link || event.button || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  visit(link.pathname + link.search);
  scrollTo(0, 0);
});
addEventListener("popstate", route);
addEventListener("addresschange", route);
route();

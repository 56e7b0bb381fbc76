// Asking the server.

const UNREACHABLE = "The explorer does not answer. Start it again: sensebase explore";

async function request(path, question, { signal, ticket } = {}) {
  const headers = { "Content-Type": "application/json", ...(ticket && { Ticket: ticket }) };
  const posting = question && { method: "POST", body: JSON.stringify(question), headers };
  let response;
  try {
    response = await fetch(`/api/${path}`, { signal, ...posting });
  } catch (error) {
    throw signal?.aborted ? error : new Error(UNREACHABLE);
  }
  if (response.ok) return response;
  const isJson = response.headers.get("Content-Type")?.includes("json");
  const message = isJson ? (await response.json()).error : await response.text();
  throw Object.assign(new Error(message), { refused: response.status < 500 });
}

/** Fields that are undefined are left to their defaults. */
export async function ask(path, question, options) {
  return (await request(path, question, options)).json();
}

/** Have the browser keep the answer as a file. */
export async function saveFile(name, path, question, options) {
  const href = URL.createObjectURL(await (await request(path, question, options)).blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** A series of requests in which each cancels the one before, so a late answer never shows. */
export class Latest {
  #controller;

  next() {
    this.cancel();
    this.#controller = new AbortController();
    return this.#controller.signal;
  }

  cancel() {
    this.#controller?.abort();
  }
}

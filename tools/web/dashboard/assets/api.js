// The server's API. The key is kept for this tab and this port alone.

class Refusal extends Error {
  constructor(status, body) {
    super(body.error);
    this.status = status;
    this.body = body;
  }
}

export const hasKey = () => sessionStorage.getItem("key") !== null;
export const setKey = (key) => sessionStorage.setItem("key", key);

// Under this name the server remembers the diff that this page has shown, and applies nothing else.
const reviewer = crypto.getRandomValues(new Uint32Array(2)).join("-");

async function send(path, { headers, ...options } = {}) {
  const authorization = `Bearer ${sessionStorage.getItem("key")}`;
  const response = await fetch(path, { ...options, headers: { ...headers, authorization, "sandbox-reviewer": reviewer } }).catch(() => {
    throw new Error("The server does not answer.");
  });
  if (response.ok) return response;
  throw new Refusal(response.status, await response.json().catch(() => ({ error: `The server answered ${response.status}.` })));
}

export const get = async (path) => (await send(path)).json();
export const post = async (path, body, headers) => (await send(path, { method: "POST", headers, body: JSON.stringify(body) })).json();

/** Calls a tool and waits for its outcome. Most tools start a stopped sandbox, so never poll one that takes a sandbox. */
export const tool = (name, args = {}, headers) => post(`/v1/tools/${name}?wait=true`, args, headers);

/** Reads a view, which is safe to poll. */
export const view = (name, args = {}) => get(`/v1/views/${name}?${new URLSearchParams(args)}`);

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/**
 * Passes each audit event to onEvent until signal aborts, resuming after any
 * break. A hidden tab lets go of the stream, since a browser opens few to one server.
 */
export async function follow(query, signal, onEvent, onOpen) {
  const headers = {};
  for (; !signal.aborted; await sleep(1000)) {
    if (document.hidden) continue;
    const attempt = new AbortController();
    document.addEventListener("visibilitychange", () => attempt.abort(), { signal: attempt.signal });
    try {
      const response = await send(`/v1/events?${new URLSearchParams(query)}`, { headers, signal: AbortSignal.any([signal, attempt.signal]) });
      onOpen();
      for await (const message of messages(response)) {
        const [, id, data] = /^id: (\d+)\ndata: ([^\n]*)$/.exec(message) ?? [];
        if (!id) continue;
        headers["last-event-id"] = id;
        onEvent(JSON.parse(data), id);
      }
    } catch {
      // The overview's polling meets the same failure, and shows it.
    }
    attempt.abort();
  }
}

async function* messages(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", read; !(read = await reader.read()).done; ) {
    const parts = (rest + read.value).split("\n\n");
    rest = parts.pop();
    yield* parts;
  }
}

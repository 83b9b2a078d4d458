// Requests to the server, with the token, and errors in words that a user can act on.

/** The server sends a comment every 15 s, so a stream that is silent for longer has lost its connection. */
const SILENCE_MS = 40_000;
const REQUEST_MS = 120_000;

/** The server's tokens are printable ASCII, and `fetch` throws on a header that is not. */
export const isToken = (text) => /^[!-~]+$/.test(text);

export const threadPath = (id) => `threads/${encodeURIComponent(id)}`;

const failure = (message, details) => Object.assign(new Error(message), details);

export async function api(path, { body, method = body ? "POST" : "GET", headers, signal, token = localStorage.token } = {}) {
  const authorization = token && isToken(token) ? { authorization: `Bearer ${token}` } : {};
  const response = await fetch(path, {
    method,
    body: JSON.stringify(body),
    headers: { "content-type": "application/json", ...authorization, ...headers },
    signal: signal ?? AbortSignal.timeout(REQUEST_MS),
  }).catch((cause) => {
    throw failure("The server cannot be reached.", { cause, mayPass: true });
  });
  const { ok, status } = response;
  if (ok) return response;
  if (status === 401) dispatchEvent(new Event("unauthorized"));
  if (status === 413) throw failure("That is too large to send.", { status });
  // The server explains itself in plain text. Anything else is from a proxy.
  const isOwn = status < 500 && response.headers.get("content-type")?.startsWith("text/plain");
  if (isOwn) throw failure(await response.text(), { status });
  throw failure(`The server is not available (HTTP ${status}).`, { status, mayPass: true });
}

export const getJson = async (path, options) => (await api(path, options)).json();

let lastWrite = Promise.resolve();

/** Posts after every earlier post has been answered, so that a message and a change of mode keep their order. */
export function post(path, body) {
  const posted = lastWrite.then(() => api(path, { body })).then((response) => response.body?.cancel());
  lastWrite = posted.catch(() => {});
  return posted;
}

/** Yields `[number, event]` until the stream ends. `EventSource` would do, but it cannot send a token. */
export async function* events(thread, after, signal) {
  const headers = { "last-event-id": after };
  const response = await api(`${threadPath(thread)}/events`, { headers, signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", number; ;) {
    const watchdog = setTimeout(() => reader.cancel(), SILENCE_MS);
    const { done, value } = await reader.read().finally(() => clearTimeout(watchdog));
    if (done || signal.aborted) return;
    const lines = value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop();
    for (const line of lines) {
      if (line.startsWith("id: ")) number = Number(line.slice(4));
      if (line.startsWith("data: ")) yield [number, JSON.parse(line.slice(6))];
    }
  }
}

// The page shows only what the conversation's event stream says, so a refresh is a replay.
import { el, picture, view } from "./view.js";

const $ = (id) => document.getElementById(id);
const newId = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);
const modes = $("composer").elements.mode;
const attached = new Map();
let thread, draw, lastId, running, connection, listed = 100;

async function api(path, { body, headers, signal } = {}) {
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    body: JSON.stringify(body),
    headers: { "content-type": "application/json", authorization: `Bearer ${localStorage.token ?? ""}`, ...headers },
    signal,
  });
  $("login").hidden = response.status !== 401;
  $("composer").hidden = response.status === 401;
  if (!response.ok) throw Object.assign(new Error(await response.text()), { status: response.status });
  return response;
}

/** Does what the user asked for, or says why not. */
async function attempt(action) {
  $("fault").textContent = "";
  await action().catch((error) => $("fault").textContent = error.message);
}

const command = (body) => api(`threads/${encodeURIComponent(thread)}/commands`, { body });

async function run(input) {
  const body = { threadId: thread, runId: newId(), messages: [], state: { mode: modes.value }, ...input };
  await (await api("agui", { body })).body.cancel();
}

function setRunning(value) {
  running = value;
  document.body.classList.toggle("running", running);
  $("stop").hidden = !running;
  $("send").textContent = running ? "Steer" : "Send";
}

function receive(event) {
  if (event.type.startsWith("RUN_")) setRunning(event.type === "RUN_STARTED");
  if (event.type === "STATE_SNAPSHOT") modes.value = event.snapshot.mode;
  try {
    draw[event.type]?.(event);
  } catch (error) {
    reportError(error);
  }
}

/** Reads events until it is called again. `EventSource` would do, but it cannot send a token. */
async function follow() {
  connection?.abort();
  const { signal } = connection = new AbortController();
  // A browser has few connections to one server, so a hidden tab gives its own up.
  while (!signal.aborted && !document.hidden) {
    try {
      const headers = { "last-event-id": lastId };
      const response = await api(`threads/${encodeURIComponent(thread)}/events`, { headers, signal });
      const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
      attempt(list);
      for (let rest = "", id, read; !(read = await reader.read()).done && !signal.aborted;) {
        const lines = read.value.split("\n");
        lines[0] = rest + lines[0];
        rest = lines.pop();
        for (const line of lines) {
          if (line.startsWith("id: ")) id = line.slice(4);
          if (!line.startsWith("data: ")) continue;
          lastId = id;
          receive(JSON.parse(line.slice(6)));
        }
      }
    } catch (error) {
      if (signal.aborted || error.status === 401) return;
      $("fault").textContent = error.status ? error.message : "Reconnecting…";
    }
    await new Promise((resolve) => setTimeout(resolve, 1000));
  }
}

async function list() {
  const threads = [];
  for (let skip = 0; skip < listed && skip === threads.length; skip += 100) {
    const page = await (await api(`threads?skip=${skip}`)).json();
    threads.push(...page.threads);
    $("model").textContent = `Model: ${page.model}`;
    document.body.classList.toggle("scripted", page.model === "faux/scripted");
  }
  $("older").hidden = threads.length < listed;
  $("threads").replaceChildren(...threads.map(({ id, title }) =>
    el("a", { href: `#${encodeURIComponent(id)}`, ariaCurrent: id === thread ? "page" : null }, title)));
}

function open() {
  if (!location.hash) history.replaceState(null, "", `#${newId()}`);
  thread = decodeURIComponent(location.hash.slice(1));
  lastId = 0;
  modes.value = "act";
  draw = view($("log"), {
    answer: (interruptId, payload) => attempt(() => run({ resume: [{ interruptId, status: "resolved", payload }] })),
    reuse: (text) => $("text").setRangeText(text),
  });
  setRunning(false);
  follow();
  $("text").focus();
}

/** Steers the run that is under way. False if it has just ended. */
const steer = (text) => command({ type: "steer", text }).catch((error) => {
  if (error.status !== 409) throw error;
  return false;
});

async function send() {
  const text = $("text").value.trim();
  if (!text && !attached.size) return;
  if (running && attached.size) throw new Error("An image cannot steer a reply. Wait for its end, or stop it.");
  if (!running || !await steer(text)) {
    const content = [...attached.values(), { type: "text", text }];
    await run({ messages: [{ id: newId(), role: "user", content }] });
  }
  // It is cleared only now, so that a failure loses nothing.
  $("text").value = $("text").value.replace(text, "").trimStart();
  $("images").replaceChildren();
  attached.clear();
  $("scroll").scrollTop = 0;
  await list();
}

function attach(files) {
  for (const file of files) {
    const reader = new FileReader();
    reader.onload = () => {
      const image = { type: "image", source: { type: "data", mimeType: file.type, value: reader.result.split(",")[1] } };
      const node = $("images").appendChild(picture(image));
      Object.assign(node, { title: "Remove", onclick: () => attached.delete(node) && node.remove() });
      attached.set(node, image);
    };
    reader.readAsDataURL(file);
  }
  $("file").value = "";
}

$("composer").onsubmit = async (event) => {
  event.preventDefault();
  $("send").disabled = true;
  await attempt(send);
  $("send").disabled = false;
};
$("text").onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  $("send").click();
};
$("login").onsubmit = (event) => {
  event.preventDefault();
  localStorage.token = $("token").value.trim();
  attempt(() => list().then(follow));
};
$("text").onpaste = (event) => attach(event.clipboardData.files);
$("file").onchange = () => attach([...$("file").files]);
$("attach").onclick = () => $("file").click();
$("stop").onclick = () => attempt(() => command({ type: "stop" }));
$("modes").onchange = () => running && attempt(() => command({ type: "mode", mode: modes.value }));
$("new").onclick = () => location.hash = newId();
$("older").onclick = () => {
  listed += 100;
  attempt(list);
};
document.addEventListener("visibilitychange", follow);
addEventListener("hashchange", open);
open();

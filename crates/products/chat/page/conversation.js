// One conversation on the server: what its events say of it, and what can be asked of it.
import { events, getJson, post, threadPath } from "./api.js";
import { newId } from "./dom.js";

const RECONNECT_MS = 1000;
const INITIAL_MODE = "act";

export class Conversation {
  mode = INITIAL_MODE;
  running = false;
  /** The calls that wait for approval. */
  interrupts = [];
  /** In dollars. */
  cost = 0;
  /** Whether the fields above are the server's as of now. */
  current = false;
  /** Why the events cannot be read. */
  fault = null;

  #last = 0;
  /** The id of the last prompt that was posted, and whether no run has started or ended since. */
  #posted = {};
  /** The id of the last message that may have been taken as steering. */
  #steered;
  #connection;
  #listener;

  /** `listener` has `event(event)`, `changed()` for the fields, and `deleted()`. */
  constructor(id, listener) {
    this.id = id;
    this.#listener = listener;
  }

  /** Reads events, and reconnects, until `leave`. */
  async follow() {
    this.leave();
    const { signal } = this.#connection = new AbortController();
    while (!signal.aborted) {
      const error = await this.#read(signal).catch((error) => error);
      if (signal.aborted || error?.status === 401) return;
      this.#update({ current: false, fault: error?.status && !error.mayPass ? error.message : "Reconnecting…" });
      await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS));
    }
  }

  leave() {
    this.#connection?.abort();
  }

  async #read(signal) {
    const { events: count } = await getJson(threadPath(this.id), { signal });
    if (count < this.#last) return this.#listener.deleted();
    this.#update({ current: this.#last >= count, fault: null });
    for await (const [number, event] of events(this.id, this.#last, signal)) {
      // After an erasure, or a rewind outside the server, the numbers jump, and the conversation is sent again from its start.
      if (this.#last && number > this.#last + 1) return this.#listener.deleted();
      this.#last = number;
      this.#apply(event);
      this.#listener.event(event);
      this.#update({ current: number >= count });
    }
  }

  #apply({ type, snapshot, outcome, metadata }) {
    if (type === "STATE_SNAPSHOT") this.mode = snapshot.mode ?? INITIAL_MODE;
    if (!type.startsWith("RUN_")) return;
    this.running = type === "RUN_STARTED";
    this.#posted.isAwaited = false;
    this.interrupts = outcome?.interrupts ?? [];
    this.cost += metadata?.cost ?? 0;
  }

  #update(fields) {
    Object.assign(this, fields);
    this.#listener.changed();
  }

  /** Steers the run that is under way, or else starts one. */
  async say(id, text, files) {
    // A prompt whose response was lost may be the very run that is under way. The server knows it by its id.
    if (id === this.#posted.id) return this.#prompt(id, text, files);
    if (this.running && files.length) throw new Error("A file cannot steer a reply. Wait for its end, or stop it.");
    // Steering whose response was lost is sent as steering again, which the server accepts even after its run.
    const mayRun = this.running || this.#posted.isAwaited || !this.current || id === this.#steered;
    if (mayRun && !files.length) {
      this.#steered = id;
      if (await unlessOutdated(this.#command({ type: "steer", id, text }))) return;
    }
    await this.#prompt(id, text, files);
  }

  /** Goes back to before the message `replaced`, and says this in its place. */
  edit(replaced, id, text, files) {
    return this.#prompt(id, text, files, { rewind: replaced });
  }

  answer(interruptId, payload) {
    return unlessOutdated(this.#run({ resume: [{ interruptId, status: "resolved", payload }] }));
  }

  /** Goes on after a failure. `prompt` is sent again only if the server did not keep it. */
  retry(prompt) {
    return this.#run({ messages: prompt ? [prompt] : [] });
  }

  stop() {
    return unlessOutdated(this.#command({ type: "stop" }));
  }

  /** `mode` changes only when the server's event says so. */
  chooseMode(mode) {
    return this.#command({ type: "mode", mode });
  }

  #prompt(id, text, files, forwardedProps) {
    this.#posted = { id, isAwaited: true };
    const messages = [{ id, role: "user", content: [...files, { type: "text", text }] }];
    const resume = this.interrupts.map(({ id }) => ({ interruptId: id, status: "cancelled" }));
    return this.#run({ messages, resume, forwardedProps });
  }

  #run(input) {
    return post("agui", { threadId: this.id, runId: newId(), messages: [], ...input });
  }

  #command(command) {
    return post(`${threadPath(this.id)}/commands`, command);
  }
}

/** False if the run had just ended, or the call had just been answered. The events will show that. */
const unlessOutdated = (request) => request.then(() => true, (error) => error.status === 409 ? false : Promise.reject(error));

// Gives a script its globals, and returns the methods by which the engine turns the event loop.
(native, toolNames) => {
  const { parse, stringify } = JSON;
  const now = performance.now.bind(performance);
  const calls = new Map();
  const timers = new Map();
  let lastId = 0;

  // JSON, widened to the values that it would drop or refuse.
  function show(value) {
    if (typeof value !== "object" || value === null || value instanceof Error || value instanceof RegExp) {
      return String(value).toWellFormed();
    }
    const ancestors = [];
    return stringify(value, function (_, original) {
      while (ancestors.length > 0 && ancestors.at(-1).shown !== this) ancestors.pop();
      if (typeof original === "bigint" || original instanceof Error) return String(original);
      if (typeof original === "number" && !Number.isFinite(original)) return String(original);
      if (typeof original !== "object" || original === null) return original;
      if (original instanceof Promise) return "[Promise: await it]";
      if (ancestors.some((it) => it.original === original)) return "[circular]";
      const shown = original instanceof Map || original instanceof Set ? [...original] : original;
      ancestors.push({ original, shown });
      return shown;
    }) ?? "undefined";
  }

  function raw(name, input = {}) {
    const id = ++lastId;
    native.call(id, name, stringify(input) ?? "null");
    return new Promise((resolve) => calls.set(id, resolve));
  }

  function bind(name) {
    const tool = (input) => {
      // Made now, so that it points at the line of the call.
      const error = new Error();
      return raw(name, input).then(({ text, isError }) => {
        if (!isError) return text;
        throw Object.assign(error, { name: "ToolError", message: `${name}: ${text}` });
      });
    };
    return Object.assign(tool, { raw: (input) => raw(name, input) });
  }

  // Any name is passed on, so that the kernel alone decides what a script can call.
  const listed = Object.setPrototypeOf(Object.fromEntries(toolNames.map((name) => [name, bind(name)])), null);
  const isProbe = (name) => typeof name === "symbol" || name === "then" || name === "toJSON";
  const tools = new Proxy(listed, { get: (_, name) => listed[name] ?? (isProbe(name) ? undefined : bind(name)) });

  function setTimeout(callback, ms, ...args) {
    timers.set(++lastId, { due: now() + (Number(ms) || 0), fire: () => callback(...args) });
    return lastId;
  }

  const log = (...values) => native.print(values.map(show).join(" "));
  Object.assign(globalThis, {
    tools,
    console: { log, info: log, warn: log, error: log, debug: log },
    image: (media) => native.image(String(media?.data ?? media)),
    setTimeout,
    clearTimeout: (id) => void timers.delete(id),
    sleep: (ms) => new Promise((resolve) => setTimeout(resolve, ms)),
  });

  return {
    start: (script) =>
      script().then((value) => {
        if (value !== undefined) native.emit(show(value));
      }),

    settle(id, result) {
      calls.get(id)(parse(result));
      calls.delete(id);
    },

    // Fires the next timer if it is due. Returns how long the engine may sleep, or nothing if all is done.
    tick() {
      let next;
      for (const entry of timers) if (!next || entry[1].due < next[1].due) next = entry;
      if (!next) return calls.size > 0 ? Infinity : undefined;
      const [id, { due, fire }] = next;
      const left = due - now();
      if (left > 0) return left;
      timers.delete(id);
      fire();
      return 0;
    },
  };
};

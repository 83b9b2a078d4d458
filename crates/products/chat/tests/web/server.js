import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { launch } from "../../../../integrations/serve/tests/web/launch.js";

/** Runs the program that HAMES_CHAT names, on an empty database, for the length of test `t`. */
export const serve = (t, env) => launch(t, process.env.HAMES_CHAT, ["--listen"], env);

/** Serves `handler` on loopback for the length of test `t`, and returns its URL. */
export async function listen(t, handler) {
  const server = createServer(handler).listen(0, "127.0.0.1");
  t.after(() => server.close().closeAllConnections());
  await once(server, "listening");
  return `http://127.0.0.1:${server.address().port}`;
}

/**
 * Runs the chat on a provider that gives `replies` in order. Each is called with `send(delta)` and the response, which
 * it may end itself. `prompts` collects the user's messages of each request.
 */
export async function serveWith(t, ...replies) {
  const prompts = [];
  const url = await listen(t, async (request, response) => {
    if (request.method !== "POST") return response.writeHead(404).end();
    const said = (await json(request)).messages.filter((it) => it.role === "user").map((it) => it.content);
    prompts.push(said.filter((it) => !it.startsWith("<context")));
    const write = (choice, usage) => response.write(`data: ${JSON.stringify({ choices: [{ index: 0, ...choice }], usage })}\n\n`);
    response.setHeader("content-type", "text/event-stream");
    await replies.shift()((delta) => write({ delta }), response);
    if (response.writableEnded) return;
    write({ delta: {}, finish_reason: "stop" }, { prompt_tokens: 20_000, completion_tokens: 1000 });
    response.end("data: [DONE]\n\n");
  });
  const env = { HAMES_MODEL: "groq/openai/gpt-oss-120b", GROQ_BASE_URL: url, GROQ_API_KEY: "not-a-real-key" };
  return { ...await serve(t, env), prompts };
}

export const text = (content) => (send) => send({ content });

export const calls = (name, ...inputs) => (send) => send({
  tool_calls: inputs.map((input, index) =>
    ({ index, id: `call_${index}`, type: "function", function: { name, arguments: JSON.stringify(input) } })),
});

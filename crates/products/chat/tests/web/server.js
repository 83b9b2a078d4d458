import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { createInterface } from "node:readline";

/** Runs the program that HAMES_CHAT names, on an empty database, for the length of test `t`. */
export async function serve(t, env = {}) {
  const cwd = mkdtempSync(`${tmpdir()}/hames-chat-`);
  let child;
  const start = async (address) => {
    child = spawn(process.env.HAMES_CHAT, ["--listen", address], { cwd, env, stdio: ["ignore", "pipe", "inherit"] });
    for await (const url of createInterface(child.stdout)) return url;
    throw new Error("the server did not start");
  };
  const stop = async (signal) => child.kill(signal) && await once(child, "exit");
  t.after(() => stop("SIGKILL").then(() => rmSync(cwd, { recursive: true })));
  const url = await start("127.0.0.1:0");
  return { url, restart: (signal) => stop(signal).then(() => start(new URL(url).host)) };
}

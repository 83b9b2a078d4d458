import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { createInterface } from "node:readline";

/** Runs a server that prints its URL, in an empty folder, for the length of test `t`. Its address is its last argument. */
export async function launch(t, program, args, env = {}) {
  const cwd = mkdtempSync(`${tmpdir()}/hames-serve-`);
  let child;
  const start = async (address) => {
    child = spawn(program, [...args, address], { cwd, env, stdio: ["ignore", "pipe", "inherit"] });
    for await (const url of createInterface(child.stdout)) return url;
    throw new Error("the server did not start");
  };
  const stop = async (signal) => child.kill(signal) && await once(child, "exit");
  t.after(() => stop("SIGKILL").then(() => rmSync(cwd, { recursive: true })));
  const url = await start("127.0.0.1:0");
  return { url, stop, restart: (signal) => stop(signal).then(() => start(new URL(url).host)) };
}

import { api, isToken } from "./api.js";
import { $ } from "./dom.js";
import { clearDrafts } from "./drafts.js";

const WRONG = "That token is wrong.";

function ask() {
  if (!$("login").hidden) return;
  $("refusal").textContent = localStorage.token ? "The saved token is wrong. Enter the current one." : "";
  localStorage.removeItem("token");
  $("login").hidden = false;
  $("token").focus();
}

async function signIn(event) {
  event.preventDefault();
  // Word processors and messengers wrap a token in curly quotes and invisible characters.
  const token = $("token").value.replace(/^[\s\p{Pi}\p{Pf}\p{Cf}„‚]+|[\s\p{Pi}\p{Pf}\p{Cf}]+$/gu, "");
  try {
    if (!isToken(token)) throw new Error(WRONG);
    await api("threads", { token });
    localStorage.token = token;
    location.reload();
  } catch (error) {
    $("refusal").textContent = error.status === 401 ? WRONG : error.message;
    $("token").select();
  }
}

addEventListener("unauthorized", ask);
$("login").onsubmit = signIn;
$("logout").hidden = !localStorage.token;
$("logout").onclick = () => {
  localStorage.removeItem("token");
  clearDrafts().finally(() => location.reload());
};

// The page shows only what the open conversation's events say, so a refresh is a replay.
import "./login.js";
import { Activity } from "./activity.js";
import { composeIn } from "./composer.js";
import { Conversation } from "./conversation.js";
import { $, attempt, clearFault, newId } from "./dom.js";
import { markOpen, refreshList } from "./sidebar.js";
import { transcript } from "./transcript.js";
import { dollars } from "./words.js";

let conversation, activity;

/** A live region reads out every write, even of the same text. */
function setText(id, text) {
  if ($(id).textContent !== text) $(id).textContent = text;
}

function drawState() {
  const { running, current, fault, mode, cost } = conversation;
  document.body.classList.toggle("running", running);
  document.body.classList.toggle("current", current);
  if (!running && document.activeElement === $("stop")) $("text").focus();
  $("stop").hidden = !running;
  setText("send", running ? "Steer" : "Send");
  setText("status", fault ?? (running ? activity.describe() : ""));
  setText("cost", cost ? `${dollars(cost)} so far` : "");
  for (const choice of $("modes").children) choice.ariaPressed = current && choice.value === mode;
}

function open() {
  if (!location.hash) history.replaceState(null, "", `#${newId()}`);
  // The stream reports a server that cannot be reached, and the list is read again once it can.
  const relist = () => refreshList().catch(() => {});
  let wasCurrent = false;
  conversation?.leave();
  activity = new Activity();
  conversation = new Conversation(decodeURIComponent(location.hash.slice(1)), {
    event(event) {
      activity.note(event);
      draw(event);
      if (conversation.current && event.type === "RUN_STARTED") relist();
    },
    changed() {
      if (conversation.current && !wasCurrent) relist();
      wasCurrent = conversation.current;
      drawState();
    },
    deleted: open,
  });
  const draw = transcript($("log"), conversation);
  clearFault();
  markOpen(conversation.id);
  composeIn(conversation);
  drawState();
  conversation.follow();
  $("text").focus();
}

/** Binds an action to the conversation that is open now, so that a Retry cannot reach another. */
function act(action) {
  const target = conversation;
  attempt(() => action(target));
}

$("stop").onclick = () => act((it) => it.stop());
for (const choice of $("modes").children) choice.onclick = () => act((it) => it.chooseMode(choice.value));
// A browser has few connections to one server, so a hidden tab gives its own up.
document.addEventListener("visibilitychange", () => document.hidden ? conversation.leave() : conversation.follow());
addEventListener("hashchange", open);
open();
setInterval(drawState, 500);

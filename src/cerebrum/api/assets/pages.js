// Keeps a page up to date. The server renders all HTML; models' live text is only set as text.
"use strict";

const POLL_MS = 2000;
const PAUSE_MS = 250;
const BLOCK_MS = 800;
const LIVE_CHARS = 20000;
const JOB_EVENTS = [
  "level_started", "level_finished", "verifier_finished", "model_fallback", "budget_consumed",
  "approval_requested", "approval_decided", "final",
];
const main = document.querySelector("main");
const tokens = new Map(); // By level, and then by call.
let stream = null;
let refreshing = false;
let stale = false;

function notify(message, kind = "") {
  const notice = document.getElementById("notice");
  Object.assign(notice, { textContent: message, className: kind });
  clearTimeout(notify.timer);
  notify.timer = setTimeout(() => (notice.textContent = ""), kind ? 12000 : 4000);
}

// Applies what the server cannot know: the reader's time zone, and whether the dock is folded.
function localise(root) {
  if (sessionStorage.dockFolded === "true") root.querySelector("#dock > details")?.removeAttribute("open");
  const format = { day: "numeric", month: "short", hour: "2-digit", minute: "2-digit" };
  for (const time of root.querySelectorAll("time")) {
    time.textContent = new Date(time.dateTime).toLocaleString(undefined, format);
  }
}

function gatePositions() {
  const gates = [...document.querySelectorAll(".gate")];
  return new Map(gates.map((gate) => [gate, gate.getBoundingClientRect().top]));
}

// A gate that has just moved ignores clicks briefly, because they were aimed at another gate.
function blockMovedGates(before) {
  for (const [gate, top] of gatePositions()) {
    if (before.get(gate) === top) continue;
    gate.animate({ opacity: [0.3, 1], pointerEvents: ["none", "none"] }, BLOCK_MS);
  }
}

async function load() {
  const reply = await fetch(main.dataset.refresh ?? "/dock", { signal: AbortSignal.timeout(30000) });
  if (reply.status === 401) {
    // Not a reload, which would lose what has been typed.
    document.getElementById("signed-out").hidden = false;
    return;
  }
  if (!reply.ok) throw new Error(reply.statusText);
  const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
  localise(fresh);
  document.getElementById("signed-out").hidden = true;
  const before = gatePositions();
  for (const id of ["waiting", "dock", ...(main.dataset.refresh ? ["main"] : [])]) {
    const node = document.getElementById(id);
    if (node) morph(node, fresh.getElementById(id));
  }
  if (before.size) blockMovedGates(before);
  for (const key of document.getElementsByName("csrf_token")) {
    key.value = fresh.getElementsByName("csrf_token")[0].value;
  }
  showTokens();
  listen();
}

async function refresh() {
  stale = true;
  if (refreshing) return;
  refreshing = true;
  while (stale) {
    stale = false;
    const began = performance.now();
    const failed = await load().then(() => false, () => true);
    document.getElementById("offline").hidden = !failed;
    // A page that is slow to render is requested less often.
    const pause = Math.min(Math.max(PAUSE_MS, performance.now() - began), POLL_MS);
    await new Promise((resolve) => setTimeout(resolve, pause));
  }
  refreshing = false;
}

// A browser has only six connections to a server, so a hidden tab closes its stream.
function listen() {
  const needed = main.dataset.stream && !document.hidden;
  if (stream && (!needed || stream.readyState === EventSource.CLOSED)) {
    stream.close();
    stream = null;
  }
  if (!needed || stream) return;
  stream = new EventSource(main.dataset.stream);
  for (const type of JOB_EVENTS) stream.addEventListener(type, refresh);
  stream.addEventListener("token", (event) => {
    const { level_id: level, call, text } = JSON.parse(event.data);
    const calls = tokens.get(level) ?? new Map();
    tokens.set(level, calls.set(call, ((calls.get(call) ?? "") + text).slice(-LIVE_CHARS)));
    showTokens();
  });
  stream.addEventListener("level_finished", (event) => {
    const { level_id: level, data } = JSON.parse(event.data);
    for (const call of callsOf(level, data.item)) tokens.get(level).delete(call);
  });
}

// A call for one item of a list has that item's number in its name: `review.1.1/look[0].1.1`.
function callsOf(level, item) {
  const calls = [...(tokens.get(level)?.keys() ?? [])];
  const itemOf = (call) => call.match(/.*\[(\d+)\]/)?.[1] ?? item;
  return item == null ? calls : calls.filter((call) => `${itemOf(call)}` === `${item}`);
}

function showTokens() {
  for (const box of document.querySelectorAll("[data-tokens]")) {
    const { tokens: level, item } = box.dataset;
    const latest = callsOf(level, item).slice(-3);
    const text = latest.map((call) => tokens.get(level).get(call)).join("\n\n");
    if (!text || text === box.textContent) continue;
    box.textContent = text;
    box.scrollTop = box.scrollHeight;
  }
}

async function decide(form, button) {
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  try {
    const body = new URLSearchParams(new FormData(form, button));
    const headers = { Accept: "application/json" };
    const reply = await fetch(form.action, { method: "POST", body, headers });
    if (reply.ok) notify("Your decision is recorded.");
    else notify((await reply.json()).error.message, "bad");
  } catch {
    notify("The server did not answer. If the gate stays open, try again.", "bad");
  }
  form.ariaBusy = null;
  refresh();
}

function showInputs() {
  const scenario = document.getElementById("scenario").value;
  const box = document.getElementById("scenario-inputs");
  if (box.dataset.scenario === scenario) return;
  box.dataset.scenario = scenario;
  box.replaceChildren(document.getElementById(`inputs-of-${scenario}`).content.cloneNode(true));
}

document.addEventListener("submit", (event) => {
  if (!event.target.matches(".gate")) return;
  event.preventDefault();
  decide(event.target, event.submitter);
});
document.addEventListener("click", (event) => {
  const summary = event.target.closest("#dock > details > summary");
  if (summary) sessionStorage.dockFolded = summary.parentNode.open;
});
document.addEventListener("keydown", (event) => {
  if (event.target.id === "prompt" && event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
    event.target.form.requestSubmit();
  }
});
if (document.getElementById("scenario")) {
  document.getElementById("scenario").addEventListener("change", showInputs);
  addEventListener("pageshow", showInputs);
}
localise(document);
if (document.getElementById("waiting")) {
  listen();
  setInterval(() => document.hidden || refreshing || refresh(), POLL_MS);
  document.addEventListener("visibilitychange", () => (document.hidden ? listen() : refresh()));
}

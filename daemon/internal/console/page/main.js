// Keeps the daemon's state and the operator's choices, and draws the page from both.
import { byId, element, fill, onChoice } from "./dom.js";
import { Files } from "./files.js";
import { LiveRun } from "./live.js";
import { chooseScan, isRun, showHeading, showList } from "./scans.js";
import { showTarget } from "./targets.js";

// Three of the daemon's heartbeats.
const silenceMS = 6500;

let daemon = { scans: /** @type {Scan[]} */ ([]), alerts: /** @type {string[]} */ ([]), nowMS: 0, heardMS: performance.now() };
let online = true;
let stream = connect();

// The choices live in the address, so that a bookmark keeps them.
const choices = new URLSearchParams(location.search);
let pinned = "";

const files = new Files(draw);
const live = new LiveRun();

function connect() {
  const source = new EventSource("api/events");
  source.onmessage = (message) => receive(JSON.parse(message.data));
  source.onerror = () => {
    online = false;
    draw();
  };
  return source;
}

/** @param {Update} update */
function receive(update) {
  const known = new Map(daemon.scans.concat(update.scans).map((scan) => [scan.id, scan]));
  const wasValid = daemon.scans.some((scan) => scan.id === pinned && !scan.withdrawn);
  daemon = {
    scans: update.order.map((id) => /** @type {Scan} */ (known.get(id))),
    alerts: update.alerts,
    nowMS: Date.parse(update.now),
    heardMS: performance.now(),
  };
  if (wasValid && !daemon.scans.some((scan) => scan.id === pinned && !scan.withdrawn)) pinned = "";
  online = true;
  fill("device", [update.device]);
  draw();
}

function draw() {
  const lost = "No connection to atlasd. What is shown may be out of date: do not use these numbers.";
  fill("alerts", (online ? daemon.alerts : [lost]).map((text) => element("p", {}, text)));
  document.body.classList.toggle("offline", !online);

  const source = choices.get("source") || "";
  const several = showSources(source);
  const scans = daemon.scans.filter((scan) => !source || scan.source === source);
  const scan = chooseScan(scans, pinned);
  const nowMS = daemon.nowMS + performance.now() - daemon.heardMS;
  showList(scans, scan, nowMS);
  byId("follow").hidden = !pinned;
  byId("idle").hidden = Boolean(scan);
  byId("scan").hidden = !scan;
  live.follow(scan && isRun(scan) ? scan : undefined);
  if (!scan) return;
  showHeading(scan, nowMS, several);
  files.show(scan, showTarget(scan, choices.get("target"), choices.get("vendor")));
}

/**
 * Returns whether there is a choice of them.
 * @param {string} chosen
 */
function showSources(chosen) {
  const sources = Array.from(new Set(daemon.scans.map((scan) => scan.source).concat(chosen))).filter(Boolean).sort();
  const menu = /** @type {HTMLSelectElement} */ (byId("source"));
  fill("source", [""].concat(sources).map((value) => element("option", { value }, value || "All scanners")));
  if (menu.value !== chosen) menu.value = chosen;
  menu.hidden = sources.length < 2 && !chosen;
  return !menu.hidden;
}

/**
 * @param {string} name
 * @param {string} value
 */
function choose(name, value) {
  choices.set(name, value);
  history.replaceState(null, "", "?" + choices);
  draw();
}

/** @param {string} id */
function pin(id) {
  pinned = id;
  draw();
}

onChoice("scans", pin);
onChoice("follow", pin);
onChoice("vendors", (vendor) => choose("vendor", vendor));
onChoice("target-names", (name) => choose("target", name));
byId("source").addEventListener("change", (event) => {
  pinned = "";
  choose("source", /** @type {HTMLSelectElement} */ (event.target).value);
});

let connectedMS = performance.now();
setInterval(() => {
  // A pulled cable raises no error, and a browser gives up for good after a refusal.
  if (performance.now() - Math.max(daemon.heardMS, connectedMS) > silenceMS) {
    online = false;
    stream.close();
    stream = connect();
    connectedMS = performance.now();
  }
  draw();
}, 1000);

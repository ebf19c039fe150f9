// The list of scans, and the heading of the one that is shown.
import { byId, choice, element, fill, fillList } from "./dom.js";

// Heads settle and shift, so older numbers are marked.
const oldMS = 15 * 60 * 1000;

/** @param {Scan} scan */
export function isRun(scan) {
  return scan.unit === "volumes" || scan.kind.toLowerCase() === "bold";
}

/**
 * Returns the pinned scan, or else the newest that is worth the screen. Numbers
 * stay while the next anatomy arrives, as the operator may be typing them.
 * @param {Scan[]} scans the newest first
 * @param {string} pinned
 * @returns {Scan | undefined}
 */
export function chooseScan(scans, pinned) {
  const wanted = scans.filter((scan) => scan.verdict !== "skipped");
  const settled = wanted.find((scan) => scan.targets || scan.stage === "done" || scan.reasons.length || isRun(scan));
  return scans.find((scan) => scan.id === pinned) || (settled && settled.targets ? settled : wanted[0]) || scans[0];
}

/**
 * The one word for a scan's state, which is also its style.
 * @param {Scan} scan
 */
function stateOf(scan) {
  const verdict = scan.verdict || (scan.targets && scan.targets.verdict);
  if (scan.withdrawn && (verdict === "ok" || verdict === "doubtful") && !isRun(scan)) return "withdrawn";
  return (scan.stage !== "arriving" && verdict) || scan.stage;
}

/** @param {Scan} scan */
function count(scan) {
  return scan.received ? `${scan.received}${scan.expected ? " of " + scan.expected : ""} ${scan.unit}` : "";
}

/**
 * @param {Scan} scan
 * @param {number} nowMS by the daemon's clock
 */
function ageMS(scan, nowMS) {
  return Math.max(0, nowMS - Date.parse(scan.arrived || scan.started));
}

/** @param {number} ms */
function ago(ms) {
  const seconds = Math.floor(ms / 1000);
  if (seconds < 120) return `${seconds} s ago`;
  if (seconds < 2 * 3600) return `${Math.floor(seconds / 60)} min ago`;
  if (seconds < 48 * 3600) return `${Math.floor(seconds / 3600)} h ago`;
  return `${Math.floor(seconds / 86400)} days ago`;
}

/** @param {(string | false | undefined)[]} parts */
function dotted(...parts) {
  return parts.filter(Boolean).join(" · ");
}

/**
 * @param {Scan[]} scans
 * @param {Scan | undefined} shown
 * @param {number} nowMS
 */
export function showList(scans, shown, nowMS) {
  const mixed = scans.some((scan) => scan.source !== scans[0].source);
  fill("scans", scans.map((scan) => {
    const arriving = scan.stage === "arriving";
    const button = choice(scan.id, scan === shown,
      element("b", {}, scan.title || scan.kind || "Scan"),
      element("span", {}, (arriving && count(scan)) || dotted(stateOf(scan), ago(ageMS(scan, nowMS)))),
      element("small", {}, dotted(mixed && scan.source, scan.reasons[0])));
    button.className = stateOf(scan);
    if (arriving && scan.expected) button.append(element("progress", { value: String(scan.received / scan.expected) }));
    return button;
  }));
}

/**
 * @param {Scan} scan
 * @param {number} nowMS
 * @param {boolean} nameSource
 */
export function showHeading(scan, nowMS, nameSource) {
  const arriving = scan.stage === "arriving";
  const acquired = scan.acquired && "acquired " + scan.acquired.slice(0, 16).replace("T", " ");
  byId("scan").className = stateOf(scan);
  fill("verdict", [stateOf(scan)]);
  fill("title", [scan.title || scan.kind || "Scan"]);
  fill("details", [dotted(nameSource && scan.source, scan.kind.toUpperCase(), count(scan), acquired)]);
  fill("age", [ago(ageMS(scan, nowMS))]);
  byId("age").classList.toggle("old", ageMS(scan, nowMS) > oldMS);
  byId("progress").hidden = !arriving || !scan.expected;
  byId("progress").setAttribute("value", String(scan.received / (scan.expected || 1)));
  const sheet = scan.targets || { reasons: [], warnings: [] };
  fillList("reasons", scan.reasons.concat(sheet.reasons || [], sheet.warnings || []));
  const [headline, advice] = notice(scan);
  fill("notice", headline ? [headline, element("small", {}, advice)] : []);
}

/**
 * What stands where the numbers would.
 * @param {Scan} scan
 */
function notice(scan) {
  if (scan.targets || isRun(scan)) return ["", ""];
  switch (stateOf(scan)) {
    case "withdrawn": return ["Numbers withdrawn", scan.withdrawn || ""];
    case "failed": return ["No numbers", "Place the box by hand, or repeat the scan."];
    case "arriving": return [count(scan) || "Arriving", ""];
    case "waiting": return ["Waiting for its turn", ""];
    case "working": return ["Aligning", ""];
    default: return ["", ""];
  }
}

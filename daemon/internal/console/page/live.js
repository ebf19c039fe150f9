// Follows one BOLD run: from the event stream while it grows, from its file once it is done.
import { byId, element, figure, fill, fillList } from "./dom.js";
import { resultURL } from "./files.js";
import { colour, plotDisplacement, plotMotion, plotNetwork, plotSignals, plotState, windowVolumes } from "./plots.js";

export class LiveRun {
  constructor() {
    this.id = "";
    /** @type {EventSource | undefined} */
    this.stream = undefined;
    /** @type {RunEvent | undefined} */
    this.run = undefined;
    /** The last ones, in order. @type {VolumeEvent[]} */
    this.volumes = [];
    /** The last to be processed, which has the running totals. @type {VolumeEvent | undefined} */
    this.latest = undefined;
    this.problem = "";
    this.frame = 0;
    addEventListener("resize", () => this.drawSoon());
  }

  /** @param {Scan | undefined} scan */
  follow(scan) {
    const id = scan ? scan.id : "";
    if (id === this.id) return;
    if (this.stream) this.stream.close();
    Object.assign(this, { id, stream: undefined, run: undefined, volumes: [], latest: undefined, problem: "" });
    byId("live").hidden = true;
    if (!scan) return;
    if (scan.stage === "done") {
      this.readFile(id);
      return;
    }
    this.stream = new EventSource("api/live?run=" + encodeURIComponent(id));
    this.stream.onmessage = (message) => this.add(JSON.parse(message.data));
  }

  /** @param {string} id */
  async readFile(id) {
    const response = await fetch(resultURL(id, "live.jsonl"), { credentials: "same-origin" }).catch(() => undefined);
    const text = response && response.ok ? await response.text() : ""; // a run that came whole has none
    if (id === this.id) text.split("\n").slice(0, -1).forEach((line) => this.add(JSON.parse(line)));
  }

  /** @param {LiveEvent} event */
  add(event) {
    if (event.event === "run") this.run = event;
    if (event.event === "problem") this.problem = `Volume ${event.volume + 1}: ${event.reason}`;
    if (event.event === "volume") {
      this.latest = event;
      this.volumes = this.volumes.filter((each) => each.volume !== event.volume).concat(event);
      this.volumes = this.volumes.sort((a, b) => a.volume - b.volume).slice(-windowVolumes);
    }
    this.drawSoon();
  }

  drawSoon() {
    cancelAnimationFrame(this.frame);
    this.frame = requestAnimationFrame(() => this.draw());
  }

  draw() {
    const { run, volumes, latest } = this;
    byId("live").hidden = !run && !this.problem;
    byId("plots").hidden = !latest;
    const missing = latest && latest.missing ? `Volumes that have not arrived: ${latest.missing}.` : "";
    fillList("live-warnings", (run ? run.reasons : []).concat(this.problem, missing).filter(Boolean));
    if (!run || !latest) {
      fill("live-figures", []);
      return;
    }
    const newest = volumes[volumes.length - 1];
    fill("live-figures", [
      figure("Volume", String(newest.volume + 1), ""),
      figure("Displacement", newest.displacement_mm.toFixed(2) + " mm", newest.usable ? "" : "high"),
      figure("Usable data", latest.usable_minutes.toFixed(1) + " min", ""),
      newest.state ? figure("State", newest.state.label, "") : "",
    ]);
    const network = latest.network;
    fill("network-caption", [network ? `Region network: ${new Set(network.modules).size} modules, Q ${network.q.toFixed(2)}` : "Region network: not yet"]);
    byId("state").hidden = run.classes.length === 0;
    fill("state-caption", ["Decoded state: ", ...run.classes.map((name, i) => {
      const key = element("b", {}, `■ ${name}\u2003`);
      key.style.color = colour(i);
      return key;
    })]);
    plotDisplacement(volumes, run.usable_below_mm);
    plotMotion(volumes);
    plotSignals(volumes, network ? network.modules : []);
    plotNetwork(run.regions.map((region) => region.centre_ras), network);
    plotState(volumes, run.classes.length);
  }
}

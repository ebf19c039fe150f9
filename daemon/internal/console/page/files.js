// What a finished scan's result folder has to show: pictures, the viewer, downloads.
import { byId, choice, element, fill, onChoice } from "./dom.js";
import { Viewer } from "./viewer.js";

const pictureOrder = ["modules.png", "hubs.png", "degree.png", "motion.png"];

/** Maps in atlas space that can be laid on the aligned scan. */
const overlays = [
  { file: "module.nii.gz", label: "Modules", style: { colormap: "random", opacity: 0.6 } },
  { file: "degree.nii.gz", label: "Degree", style: { colormap: "hot", opacity: 0.7 } },
  { file: "jacobian.nii.gz", label: "Local size", style: { colormap: "blue2red", opacity: 0.4, cal_min: 0.5, cal_max: 1.5 } },
];

/** @typedef {{ label: string, layers: {name: string, style?: object}[], centre?: Vec }} View */

export class Files {
  /** @param {() => void} redraw */
  constructor(redraw) {
    this.redraw = redraw;
    this.viewer = new Viewer(redraw);
    this.id = "";
    this.revision = 0;
    /** @type {ListedFile[]} */
    this.listed = [];
    this.view = "";
    onChoice("views", (view) => {
      this.view = view;
      redraw();
    });
  }

  /**
   * @param {Scan} scan
   * @param {Target | undefined} target
   */
  show(scan, target) {
    this.list(scan);
    const pictures = this.listed.map((file) => file.name).filter((name) => name.endsWith(".png") && !name.startsWith("target_"));
    pictures.sort((a, b) => rank(a) - rank(b));
    if (target && target.picture && this.has(target.picture)) pictures.unshift(target.picture);

    const views = this.views(target);
    const view = views.find((each) => each.label === this.view);
    const viewing = this.viewer.show(view && view.layers.map(({ name, style }) => Object.assign({ name, url: this.url(name) }, style)), view && view.centre);
    const buttons = views.map((each) => choice(each.label, each === view, each.label));
    if (this.viewer.failure) fill("views", [this.viewer.failure]);
    else fill("views", views.length ? [choice("", !view, "Picture"), ...buttons] : []);

    const images = pictures.map((name) => element("img", { src: this.url(name), alt: name.replace(".png", "").replace(/_/g, " ") }));
    byId("picture").hidden = viewing;
    fill("picture", images.slice(0, 1));
    fill("pictures", images.slice(1));
    const downloads = this.listed.filter(({ name }) => !name.startsWith("target_") && (name !== "targets.json" || target));
    fill("files", downloads.map(({ name }) => element("a", { href: this.url(name), download: name }, name)));
  }

  /** @param {Scan} scan */
  async list(scan) {
    if (scan.id === this.id && scan.revision === this.revision) return;
    if (scan.id !== this.id || scan.stage !== "done") this.listed = [];
    this.id = scan.id;
    this.revision = scan.revision;
    if (scan.stage !== "done") return;
    const response = await fetch(resultURL(scan.id, ""), { credentials: "same-origin" }).catch(() => undefined);
    const listed = response && response.ok ? await response.json() : [];
    if (scan.id !== this.id || scan.revision !== this.revision) return;
    this.listed = listed;
    this.redraw();
  }

  /** @param {Target | undefined} target */
  views(target) {
    const aligned = { name: "aligned.nii.gz" };
    /** @type {View[]} */
    const views = [{ label: "Explore in atlas space", layers: [aligned] }];
    if (target && target.mask) {
      const box = { name: target.mask, style: { colormap: "green", opacity: 0.35, cal_min: 0, cal_max: 1 } };
      views.unshift({ label: "Explore the box", layers: [{ name: "preview.nii.gz", style: { cal_min: 0, cal_max: 255 } }, box], centre: target.centre_ras });
    }
    for (const { file, label, style } of overlays) views.push({ label, layers: [aligned, { name: file, style }] });
    return views.filter((view) => view.layers.every(({ name }) => this.has(name)));
  }

  /** @param {string} name */
  has(name) {
    return this.listed.some((file) => file.name === name);
  }

  /**
   * The address changes with the file, so that a replaced result is fetched anew.
   * @param {string} name
   */
  url(name) {
    const file = this.listed.find((each) => each.name === name);
    return resultURL(this.id, name) + "?v=" + (file ? Date.parse(file.modified) : 0);
  }
}

/**
 * @param {string} id
 * @param {string} name
 */
export function resultURL(id, name) {
  return `results/${encodeURIComponent(id)}/${encodeURIComponent(name)}`;
}

/** @param {string} name */
function rank(name) {
  return pictureOrder.includes(name) ? pictureOrder.indexOf(name) : pictureOrder.length;
}

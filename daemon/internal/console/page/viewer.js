// NiiVue, fetched on first use. It needs WebGL 2; without that the pictures stay.
import { byId, element } from "./dom.js";

const options = {
  backColor: [0, 0, 0, 1],
  crosshairColor: [0.49, 0.72, 0.91, 0.6],
  crosshairWidth: 0.5,
  dragAndDropEnabled: false,
  multiplanarLayout: 3, // a row
  multiplanarShowRender: 0, // never
  // As in the pictures and on the scanner.
  isRadiologicalConvention: true,
  sagittalNoseLeft: true,
  logLevel: "error",
};

export class Viewer {
  /** @param {() => void} redraw */
  constructor(redraw) {
    this.redraw = redraw;
    this.failure = "";
    this.wanted = "";
    this.loaded = "";
    /** Loads go one after another. @type {Promise<Niivue | undefined>} */
    this.queue = Promise.resolve(undefined);
  }

  /**
   * Returns whether the viewer is on show. It never shows other volumes than those asked for.
   * @param {object[] | undefined} volumes
   * @param {Vec | undefined} centre
   */
  show(volumes, centre) {
    const key = volumes && !this.failure ? JSON.stringify(volumes) : "";
    if (volumes && key && key !== this.wanted) this.queue = this.queue.then((viewer) => this.load(viewer, key, volumes, centre));
    this.wanted = key;
    const ready = key !== "" && key === this.loaded;
    byId("viewer").hidden = !ready;
    return ready;
  }

  /**
   * @param {Niivue | undefined} viewer
   * @param {string} key
   * @param {object[]} volumes
   * @param {Vec | undefined} centre
   */
  async load(viewer, key, volumes, centre) {
    if (key !== this.wanted) return viewer;
    try {
      viewer = viewer || (await start());
      this.loaded = "";
      await viewer.loadVolumes(volumes);
      viewer.scene.crosshairPos = centre ? viewer.mm2frac(centre) : [0.5, 0.5, 0.5];
      this.loaded = key;
      this.redraw();
      viewer.resizeListener();
    } catch (error) {
      this.failure = `The viewer cannot run here (${error instanceof Error ? error.message : error}), so pictures are shown.`;
      this.redraw();
    }
    return viewer;
  }
}

async function start() {
  if (!document.createElement("canvas").getContext("webgl2")) throw new Error("no WebGL 2");
  await new Promise((resolve, reject) => {
    const script = element("script", { src: "page/niivue/niivue.js" });
    script.onload = resolve;
    script.onerror = () => reject(new Error("it could not be fetched"));
    document.head.append(script);
  });
  const viewer = new niivue.Niivue(options);
  await viewer.attachToCanvas(/** @type {HTMLCanvasElement} */ (byId("viewer-canvas")));
  return viewer;
}

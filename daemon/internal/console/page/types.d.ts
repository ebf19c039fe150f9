// What the daemon sends. See docs/console.md and docs/live.md.

type Vendor = "siemens" | "philips" | "ge";
type Vec = [number, number, number];

interface ConsoleText {
  position: string;
  orientation?: string;
  rotation?: string;
  size?: string;
  slices?: string;
  start?: string;
  end?: string;
  note?: string;
}

interface Target extends Record<Vendor, ConsoleText> {
  name: string;
  label?: string;
  centre_ras: Vec;
  tissue?: { grey: number; white: number; csf: number; source: string };
  warnings?: string[];
  picture?: string;
  mask?: string;
}

interface Sheet {
  verdict: string;
  reasons?: string[];
  warnings?: string[];
  targets: Target[];
}

interface Scan {
  id: string;
  revision: number;
  title: string;
  kind: string;
  source: string;
  vendor: string;
  stage: "arriving" | "waiting" | "working" | "done";
  received: number;
  expected: number;
  unit: string;
  started: string;
  arrived?: string;
  acquired?: string;
  verdict: string;
  reasons: string[];
  targets?: Sheet;
  withdrawn?: string;
}

interface Update {
  now: string;
  device: string;
  alerts: string[];
  scans: Scan[];
  order: string[];
}

interface ListedFile {
  name: string;
  modified: string;
}

interface StartEvent {
  event: "start";
  usable_below_mm: number;
  classes: string[];
}

interface RegionsEvent {
  event: "regions";
  reasons: string[];
  regions: { name: string; centre_ras: Vec }[];
}

interface SignalsEvent {
  event: "signals";
  volume: number;
  signals: number[];
  state?: VolumeEvent["state"];
}

interface VolumeEvent {
  event: "volume";
  volume: number;
  shift_mm: Vec;
  turn_degrees: Vec;
  displacement_mm: number;
  usable: boolean;
  usable_volumes: number;
  usable_minutes?: number;
  received: number;
  missing: number;
  signals?: number[];
  network?: { modules: number[]; q: number; edges: [number, number][] };
  state?: { label: string; scores: number[] };
}

interface ProblemEvent {
  event: "problem";
  volume: number;
  reason: string;
}

interface EndEvent {
  event: "end";
  network?: VolumeEvent["network"];
}

type LiveEvent = StartEvent | RegionsEvent | VolumeEvent | SignalsEvent | ProblemEvent | EndEvent;

// The part of NiiVue that the viewer uses.
interface Niivue {
  scene: { crosshairPos: ArrayLike<number> };
  attachToCanvas(canvas: HTMLCanvasElement): Promise<unknown>;
  loadVolumes(volumes: object[]): Promise<unknown>;
  mm2frac(mm: Vec): ArrayLike<number>;
  resizeListener(): void;
  drawScene(): void;
}
declare const niivue: { Niivue: new (options: object) => Niivue };

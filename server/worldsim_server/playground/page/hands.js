// Driving by hand. Each kind has `take()`, which gives the next action or null, `follow(action)`
// for an action that was not its own, and `release()`.

import { byId, element, write } from "./dom.js";

const KEYS = {
  ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1],
  KeyA: [-1, 0], KeyD: [1, 0], KeyW: [0, -1], KeyS: [0, 1],
};
const KEY_STRENGTH = 0.4;
// A drag across the picture is this many full actions, so the tabletop's pusher keeps pace with it.
const ACTIONS_ACROSS = 16;

/** Whether a key press is the page's own, and not typing or the browser's. */
export function isShortcut(event) {
  const editing = event.target.matches("input[type=text]");
  return !(editing || event.ctrlKey || event.metaKey || event.altKey);
}

/** `signal` ends its listeners. */
export function handsFor({ low, high }, signal) {
  const centred = (bound, k) => Math.abs(bound + high[k]) < 0.25 * (high[k] - bound);
  const planar = low.length === 2 && low.every(centred);
  byId("screens").classList.toggle("pad", planar);
  byId("pad-hint").hidden = !planar;
  byId("sliders").hidden = byId("hold").hidden = planar;
  return new (planar ? Pad : Sliders)(low, high, signal);
}

/** For a motion in the picture's plane: the mouse, a finger or the keys. */
class Pad {
  #held = new Set();
  #tapped = new Set(); // A press between two steps still counts.
  #fast = false;
  #owed = [0, 0]; // What has been dragged and not yet stepped, in full actions.
  #grip = null;

  constructor(low, high, signal) {
    Object.assign(this, { low, high });
    const on = (target, type, listener) => target.addEventListener(type, listener, { signal });
    on(byId("screens"), "pointerdown", (event) => this.#grab(event));
    on(window, "pointermove", (event) => this.#drag(event));
    on(window, "pointerup", () => (this.#grip = null));
    on(window, "pointercancel", () => (this.#grip = null));
    on(window, "keydown", (event) => this.#press(event));
    on(window, "keyup", (event) => {
      this.#fast = event.shiftKey;
      this.#held.delete(event.code);
    });
    on(window, "blur", () => this.release());
  }

  take() {
    const motion = this.#byKeys() ?? this.#byDrag();
    return motion?.map((share, k) => share * (share < 0 ? -this.low[k] : this.high[k])) ?? null;
  }

  follow() {
    // A motion does not depend on the one before.
  }

  release() {
    this.#held.clear();
    this.#tapped.clear();
    this.#owed = [0, 0];
    this.#grip = null;
  }

  #byKeys() {
    const codes = [...this.#held, ...this.#tapped];
    this.#tapped.clear();
    if (!codes.length) return null;
    const pushes = (k, sign) => codes.some((code) => KEYS[code][k] === sign);
    return [0, 1].map((k) => (pushes(k, 1) - pushes(k, -1)) * (this.#fast ? 1 : KEY_STRENGTH));
  }

  #byDrag() {
    const longest = Math.max(...this.#owed.map(Math.abs));
    if (longest < 0.05) return null;
    const motion = this.#owed.map((owed) => owed / Math.max(1, longest));
    this.#owed = this.#owed.map((owed, k) => owed - motion[k]);
    return motion;
  }

  #press(event) {
    this.#fast = event.shiftKey;
    const movesSlider = event.target.matches("input") && event.code.startsWith("Arrow");
    if (!(event.code in KEYS) || !isShortcut(event) || movesSlider) return;
    event.preventDefault();
    this.#held.add(event.code);
    if (!event.repeat) this.#tapped.add(event.code);
  }

  #grab({ target, button, clientX, clientY }) {
    if (button !== 0 || !target.matches("canvas")) return;
    this.#grip = { at: [clientX, clientY], scale: ACTIONS_ACROSS / target.clientHeight };
  }

  #drag({ clientX, clientY }) {
    if (!this.#grip) return;
    const at = [clientX, clientY];
    this.#owed = this.#owed.map((owed, k) => owed + (at[k] - this.#grip.at[k]) * this.#grip.scale);
    this.#grip.at = at;
  }
}

/** For any other actions. The world steps while a slider is held. */
class Sliders {
  #rows;
  #held = false;
  #moved = false;

  constructor(low, high, signal) {
    this.#rows = low.map((min, k) => this.#row(k, min, high[k]));
    byId("sliders").replaceChildren(...this.#rows.map((row) => row.label));
    byId("hold").onclick = () => (this.#latched = !this.#latched);
    for (const type of ["pointerup", "pointercancel", "blur"]) {
      window.addEventListener(type, () => (this.#held = false), { signal });
    }
  }

  get #latched() {
    return byId("hold").getAttribute("aria-pressed") === "true";
  }

  set #latched(value) {
    byId("hold").setAttribute("aria-pressed", value);
  }

  take() {
    const due = this.#held || this.#moved || this.#latched;
    this.#moved = false;
    return due ? this.#rows.map((row) => row.slider.valueAsNumber) : null;
  }

  follow(action) {
    this.#rows.forEach((row, k) => row.set(action?.[k] ?? row.rest));
  }

  release() {
    this.#held = this.#moved = this.#latched = false;
  }

  #row(index, min, max) {
    const slider = element("input", { type: "range", min, max, step: "any", disabled: min === max });
    const reading = element("span");
    const decimals = Math.min(4, Math.max(0, 2 - Math.floor(Math.log10(max - min || 1))));
    const set = (value) => {
      slider.value = value;
      write(reading, value.toFixed(decimals));
    };
    slider.onpointerdown = () => (this.#held = true);
    slider.oninput = () => {
      this.#moved = true;
      set(slider.valueAsNumber);
    };
    const rest = min < 0 && 0 < max ? 0 : (min + max) / 2;
    set(rest);
    return { label: element("label", {}, `Action ${index + 1}`, slider, reading), slider, set, rest };
  }
}

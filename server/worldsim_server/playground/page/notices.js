// What the page says about itself: its state, an outage, and passing remarks.

import { byId, write } from "./dom.js";

const TOAST_MS = { remark: 3000, error: 8000 };
const METER_MS = 1000;

let toastTimer;
let paintTimes = [];

export function toast(text, kind = "remark") {
  Object.assign(byId("toast"), { textContent: text, className: `toast ${kind}`, hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (byId("toast").hidden = true), TOAST_MS[kind]);
}

export function countFrame() {
  paintTimes.push(performance.now());
}

export function showWaiting() {
  write(byId("status"), "Waiting for the server");
}

/** `outage` is why the world is out of reach, or null. */
export function showState(outage, linked) {
  write(byId("outage"), outage ?? "");
  byId("outage").hidden = !outage;
  document.body.classList.toggle("offline", Boolean(outage));
  for (const button of document.querySelectorAll(".needs-world")) button.disabled = Boolean(outage);
  for (const control of document.querySelectorAll(".needs-link")) control.disabled = !linked;

  paintTimes = paintTimes.filter((time) => time > performance.now() - METER_MS);
  const span = paintTimes.at(-1) - paintTimes[0];
  const rate = Math.round((1000 * (paintTimes.length - 1)) / span);
  const running = span > METER_MS / 2 ? `${rate} frames a second` : "Connected";
  write(byId("status"), outage ? "Disconnected" : running);
}

// Shows one moment of the episode.

import { byId, offer, write } from "./dom.js";
import { Gauge } from "./gauge.js";

const decimals = (options) =>
  new Intl.NumberFormat("en", { minimumFractionDigits: 2, maximumFractionDigits: 2, ...options });
const signed = decimals({ signDisplay: "exceptZero" }).format;

export class Display {
  #reward;
  #uncertainty;
  #switchTo;

  constructor(about, switchTo) {
    this.#reward = new Gauge(byId("reward"), about.chartMoments, 0.1, signed);
    this.#uncertainty = new Gauge(byId("uncertainty"), about.chartMoments, 1, decimals().format);
    this.#switchTo = switchTo;
    write(byId("world"), about.world);
    write(byId("picture-hint"), `Pictures up to ${about.maxPictureBytes / 1e6} MB`);
    document.title = `${about.world} · worldsim playground`;
    byId("policy").hidden = !about.policy;
    byId("no-policy").hidden = Boolean(about.policy) || about.words;
    byId("main").hidden = false;
  }

  show(view, [imagined, real]) {
    paint(byId("imagined"), view, imagined);
    if (real) paint(byId("real"), view, real);
    byId("real-screen").hidden = !real;
    byId("imagined-success").hidden = !view.success;
    byId("real-success").hidden = !view.real?.success;
    byId("real-ended").hidden = !view.real?.ended || view.real.success;
    write(byId("instruction"), view.instruction);
    write(byId("step"), view.step);
    write(byId("earned"), signed(view.earned));
    this.#reward.show(view.charts.reward, view.charts.cursor);
    this.#uncertainty.show(view.charts.uncertainty, view.charts.cursor);

    const labels = new Map(view.branches.map((number) => [number, `Branch ${number}`]));
    offer(byId("branches"), labels, view.branch, this.#switchTo);
    const rewound = view.position < view.lastPosition;
    write(byId("rewind-hint"), rewound ? "Drive on to branch here." : "Slide back to rewind.");
    byId("position").max = view.lastPosition;
  }
}

function paint(canvas, { width, height }, rgb) {
  if (canvas.width !== width || canvas.height !== height) {
    Object.assign(canvas, { width, height });
    byId("screens").style.setProperty("--aspect", width / height);
  }
  const image = new ImageData(width, height);
  const rgba = image.data.fill(255);
  for (let from = 0, to = 0; from < rgb.length; from += 3, to += 4) {
    rgba[to] = rgb[from];
    rgba[to + 1] = rgb[from + 1];
    rgba[to + 2] = rgb[from + 2];
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
}

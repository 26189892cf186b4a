// A number, and a line of its recent values. What lies after a rewound moment is faint.

import { write } from "./dom.js";

export class Gauge {
  #paths = {};

  /** The scale spans at least `least`, so that noise does not fill it. */
  constructor(card, moments, least, format) {
    Object.assign(this, { moments, least, format, reading: card.querySelector(".reading") });
    const chart = card.querySelector("svg");
    chart.setAttribute("viewBox", `0 0 ${moments - 1} 100`);
    chart.setAttribute("preserveAspectRatio", "none");
    for (const name of ["zero", "future", "past", "dot"]) {
      this.#paths[name] = document.createElementNS(chart.namespaceURI, "path");
      this.#paths[name].classList.add(name);
    }
    chart.replaceChildren(...Object.values(this.#paths));
  }

  /** A value is null where the world predicted nothing. */
  show(values, cursor) {
    const low = Math.min(0, ...values);
    const high = Math.max(low + this.least, 0, ...values);
    const y = (value) => ((100 * (high - value)) / (high - low)).toFixed(1);
    const points = values.map((value, x) => (value === null ? null : `${x} ${y(value)}`));
    const line = (part) =>
      part.map((point, k) => (point ? `${part[k - 1] ? "L" : "M"}${point}` : "")).join("");
    const shapes = {
      zero: `M0 ${y(0)}H${this.moments - 1}`,
      past: line(points.slice(0, cursor + 1)),
      future: line(points.slice(cursor)),
      dot: points[cursor] ? `M${points[cursor]}h0` : "",
    };
    for (const [name, shape] of Object.entries(shapes)) this.#paths[name].setAttribute("d", shape);
    write(this.reading, values[cursor] === null ? "–" : this.format(values[cursor]));
  }
}

// The socket to the playground. Each order gets one answer, and one is under way at a time.

const RETRY_MS = 1000;

export class Link {
  #socket;
  #listener;
  #waiting = [];
  #underWay = null;
  open = false;

  /** `listener` has `answered(answer, order)` and `closed(wasRefused)`. */
  constructor(listener) {
    this.#listener = listener;
    this.#connect();
  }

  get idle() {
    return this.open && !this.#underWay;
  }

  /** An order is an object with `do`. A picture's has its `file`. */
  send(order) {
    if (!this.open) return;
    if (order.do === "seek" && this.#waiting.at(-1)?.do === "seek") this.#waiting.pop();
    this.#waiting.push(order);
    this.#sendNext();
  }

  #sendNext() {
    if (this.#underWay || !this.#waiting.length) return;
    this.#underWay = this.#waiting.shift();
    this.#socket.send(this.#underWay.file ?? JSON.stringify(this.#underWay));
  }

  #connect() {
    let refused = false;
    this.#socket = new WebSocket(`ws://${location.host}/socket`);
    this.#socket.binaryType = "arraybuffer";
    this.#socket.onmessage = ({ data }) => {
      const answer = unpack(data);
      const order = this.#underWay;
      refused = !answer.view;
      this.open = !refused;
      this.#underWay = null;
      this.#sendNext();
      this.#listener.answered(answer, order);
    };
    this.#socket.onclose = () => {
      this.open = false;
      this.#waiting = [];
      this.#underWay = null;
      this.#listener.closed(refused);
      setTimeout(() => this.#connect(), RETRY_MS);
    };
  }
}

function unpack(data) {
  const length = new DataView(data).getUint32(0, true);
  const header = JSON.parse(new TextDecoder().decode(new Uint8Array(data, 4, length)));
  if (!header.view) return header;
  const body = new Uint8Array(data, 4 + length);
  const size = 3 * header.view.width * header.view.height;
  const count = header.view.real ? 2 : 1;
  const frames = Array.from({ length: count }, (_, k) => body.subarray(k * size, (k + 1) * size));
  return { ...header, frames, clip: body.subarray(count * size) };
}

// Decides what to ask for next, and passes each answer on.

import { Display } from "./display.js";
import { byId, element, offer, write } from "./dom.js";
import { handsFor, isShortcut } from "./hands.js";
import { Link } from "./link.js";
import { countFrame, showState, showWaiting, toast } from "./notices.js";

const RATES = [30, 60]; // Steps a second, besides the world's own.
const CHECK_MS = 1000;
const EARLY_MS = 4; // Animation frames jitter, and a step that just missed one would stutter.
const GONE = "The playground's server is gone. Run worldsim play again, and this page will reconnect.";

let about, display, hands, listeners;
let outage = null;
let policyDrives = false;
let nextOfClip = null; // While a command's clip plays, the position to show next.
let rate = RATES[0];
let nextStepAt = 0;
let lastAnswerAt = 0;

const link = new Link({
  answered(answer, order) {
    lastAnswerAt = performance.now();
    if (answer.about) greet(answer.about);
    outage = answer.outage;
    showState(outage, link.open);
    if (!answer.view) return;
    if (outage || answer.error) halt();
    if (answer.error && !outage) toast(answer.error, "error");
    if (order?.do === "check") return;
    display.show(answer.view, answer.frames);
    // While the user scrubs, an answer is about where the slider was.
    if (order?.do !== "seek" || order.playing) byId("position").value = answer.view.position;
    if (!answer.error) conclude(order?.playing ? "playing" : order?.do, answer);
  },
  closed(wasRefused) {
    if (!wasRefused) outage = GONE;
    halt();
    showState(outage, false);
  },
});

function greet(world) {
  about = world;
  listeners?.abort();
  listeners = new AbortController();
  hands = handsFor(about, listeners.signal);
  display = new Display(about, (branch) => interrupt({ do: "switch", branch }));
  byId("imagine").hidden = !(about.words && about.policy);
  setRate(rate);
  halt();
}

function conclude(order, { view, handback, clip }) {
  if (order === "step" || order === "policy") countFrame();
  if (order !== "step") hands.follow(view.action);
  if (order === "say" || order === "imagine") byId("command").value = "";
  if (order === "say") handOver(true);
  if (order === "imagine" || (order === "playing" && nextOfClip !== null)) {
    nextOfClip = view.position < view.lastPosition ? view.position + 1 : null;
  }
  if (handback) {
    handOver(false);
    toast(handback);
  }
  if (order === "save") download(clip, `worldsim-seed-${view.seed}-branch-${view.branch}.mp4`);
}

function tick(now) {
  requestAnimationFrame(tick);
  if (!link.idle || now < nextStepAt - EARLY_MS) return;
  const action = hands.take();
  if (outage || !(action || policyDrives || nextOfClip !== null)) return;
  if (action) handOver(false);
  if (action) link.send({ do: "step", action });
  else link.send(policyDrives ? { do: "policy" } : { do: "seek", position: nextOfClip, playing: true });
  // A late step is made up for, but a pause is not.
  const interval = 1000 / rate;
  nextStepAt = (now - nextStepAt > 2 * interval ? now : nextStepAt) + interval;
}

function handOver(toPolicy) {
  nextOfClip = null;
  policyDrives = toPolicy && Boolean(about.policy);
  if (policyDrives) hands.release();
  write(byId("policy"), policyDrives ? "Stop the policy" : `Hand over to ${about.policy}`);
}

function halt() {
  if (!about) return;
  hands.release();
  handOver(false);
}

function interrupt(order) {
  halt();
  link.send(order);
}

function giveKeysToDriving() {
  byId("screens").focus({ preventScroll: true });
}

function setRate(chosen) {
  rate = chosen;
  const rates = [about.fps, ...RATES].sort((a, b) => a - b);
  const label = (each) => (each === about.fps ? `${+each.toFixed(1)} (real)` : String(each));
  offer(byId("rates"), new Map(rates.map((each) => [each, label(each)])), rate, setRate);
}

function startFrom(file) {
  if (!file || !about) return;
  if (file.size <= about.maxPictureBytes) return interrupt({ do: "picture", file });
  toast(`That file is over the limit of ${about.maxPictureBytes / 1e6} MB. Save it smaller.`, "error");
}

function download(bytes, name) {
  const href = URL.createObjectURL(new Blob([bytes], { type: "video/mp4" }));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  toast(`The clip is ready: ${name}`);
}

byId("new").onclick = () => interrupt({ do: "new" });
byId("policy").onclick = () => handOver(!policyDrives);
byId("choose-picture").onclick = () => byId("picture").click();
byId("picture").onchange = ({ target }) => {
  startFrom(target.files[0]);
  target.value = ""; // Or the same file could not be chosen twice.
};
byId("save").onclick = () => {
  toast("Making the clip…");
  interrupt({ do: "save" });
};
byId("command-form").onsubmit = (event) => {
  event.preventDefault();
  // With no policy to carry a command out, the world does.
  const imagined = event.submitter === byId("imagine") || (about.words && !about.policy);
  interrupt({ do: imagined ? "imagine" : "say", text: byId("command").value });
};
byId("position").onpointerdown = halt;
byId("position").oninput = ({ target }) => interrupt({ do: "seek", position: target.valueAsNumber });
byId("position").onpointerup = giveKeysToDriving;

addEventListener("keydown", (event) => {
  if (event.key === "Escape") giveKeysToDriving();
  const button = { n: "new", p: "policy" }[event.key.toLowerCase()];
  if (button && isShortcut(event) && !event.repeat && about) byId(button).click();
});
for (const type of ["dragover", "drop"]) {
  addEventListener(type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    if (type === "drop") startFrom(event.dataTransfer.files[0]);
  });
}

// A page at rest would not otherwise learn that the world's server has gone, or is back.
setInterval(() => {
  const silence = performance.now() - lastAnswerAt;
  if (link.idle && silence > CHECK_MS / 2) link.send({ do: "check" });
  else if (!outage && silence > 3 * CHECK_MS) showWaiting();
}, CHECK_MS);
requestAnimationFrame(tick);

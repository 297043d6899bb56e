// The browser demo. Label names and messages enter the page only through `textContent`.

import { load } from "./classifier.js";

const RUNTIME = "./node_modules/onnxruntime-web/dist/ort.wasm.min.mjs";
const LABELS_SHOWN = 10;
const element = (id) => document.getElementById(id);
let opened = null; // The File that was last chosen.
let model = null;
let answered = null; // The input whose answer is shown, so that fast typing leaves no backlog.
let queue = Promise.resolve();

/** One step at a time: a session must not be released, or run again, while it runs. */
function enqueue(step) {
  queue = queue.then(step).catch((error) => {
    show(null);
    element("progress").textContent = "";
    element("error").textContent = error.message ?? error;
  });
}

async function open() {
  const [file] = element("model").files;
  if (file === opened) return;
  opened = file;
  const previous = model;
  model = answered = null;
  element("text").disabled = element("pair").hidden = true;
  show(null);
  element("progress").textContent = file ? `Loading ${file.name}…` : "";
  await previous?.release();
  if (!file) return;
  const ort = await import(RUNTIME).catch(() => {
    throw new Error("onnxruntime failed to load. Run `npm install`, and reload this page.");
  });
  const bytes = await file.arrayBuffer().catch(() => {
    throw new Error(`${file.name} has changed or moved. Choose it again.`);
  });
  model = await load(ort, new Uint8Array(bytes));
  element("progress").textContent = "";
  element("text").disabled = false;
  element("pair").hidden = !model.pairs;
  element("text").focus();
  await classify();
}

async function classify() {
  const texts = [element("text").value, element("text_pair").value];
  if (!model || answered?.every((text, i) => text === texts[i])) return;
  answered = texts;
  const given = model.pairs ? texts : texts.slice(0, 1);
  if (given.every((text) => text.trim() === "")) return show(null);
  const [result] = await model.predict([model.pairs ? texts : texts[0]]);
  show(result);
}

function headline(result) {
  if ("value" in result) return String(Number(result.value.toPrecision(6)));
  if ("labels" in result) return result.labels.join(", ") || "No label";
  return result.label ?? "Not sure";
}

function show(result) {
  element("error").textContent = "";
  element("answer").textContent = result ? headline(result) : "";
  element("truncated").hidden = !result?.truncated;
  const table = element("probabilities");
  table.replaceChildren();
  // Sorted again, because an object lists keys that look like integers first.
  const ranked = Object.entries(result?.probabilities ?? {}).sort((a, b) => b[1] - a[1]);
  for (const [label, probability] of ranked.slice(0, LABELS_SHOWN)) {
    const row = table.insertRow();
    row.appendChild(document.createElement("th")).textContent = label;
    row.insertCell().appendChild(document.createElement("meter")).value = probability;
    row.insertCell().textContent = `${(100 * probability).toFixed(1)}%`;
  }
}

// Choosing a file of the same name again fires `cancel`, although its content may be new.
for (const event of ["change", "cancel"]) {
  element("model").addEventListener(event, () => enqueue(open));
}
// After Back, the browser puts the file back in the form, and fires no `change`.
addEventListener("pageshow", () => enqueue(open));
for (const id of ["text", "text_pair"]) {
  element(id).addEventListener("input", () => enqueue(classify));
}
enqueue(open); // A file may have been chosen while this script loaded.

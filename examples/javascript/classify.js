// node classify.js model.onnx < texts.txt
// Prints one JSON result for each line. A tab parts the two texts of a pair.

import { readFile } from "node:fs/promises";
import { text } from "node:stream/consumers";
import { load } from "./classifier.js";

// onnxruntime reports to Microsoft unless this is set before it loads, so the import comes after.
process.env.ORT_DISABLE_TELEMETRY ??= "1";
const { default: ort } = await import("onnxruntime-node");

const BATCH_SIZE = 256;

function pair(line, index) {
  const texts = line.split("\t");
  if (texts.length !== 2) throw new Error(`Line ${index + 1} needs two texts, parted by a tab.`);
  return texts;
}

try {
  if (process.argv.length !== 3) throw new Error("Usage: node classify.js model.onnx < texts.txt");
  const model = await load(ort, await readFile(process.argv[2]));
  const lines = (await text(process.stdin)).split(/\r?\n/);
  if (lines.at(-1) === "") lines.pop();
  const rows = model.pairs ? lines.map(pair) : lines;
  for (let start = 0; start < rows.length; start += BATCH_SIZE) {
    const results = await model.predict(rows.slice(start, start + BATCH_SIZE));
    for (const result of results) console.log(JSON.stringify(result));
  }
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
}

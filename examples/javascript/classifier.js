// Runs a tfgcnn classifier's ONNX file, with onnxruntime-node or onnxruntime-web as `ort`.

const FORMAT_VERSION = 2;
const CHECKSUM_BYTES = 26; // The metadata entry that ends the file, and covers all before it.

/** Takes the file's bytes. `predict` takes texts, or [text, text_pair] rows if `pairs` is true. */
export async function load(ort, bytes) {
  const unusable = (cause) => {
    const fix = "Write one with `tfgcnn export --format=onnx`.";
    return new Error(`This file is damaged, or is not a tfgcnn classifier. ${fix}`, { cause });
  };
  let entries, about;
  try {
    entries = metadata(bytes);
    about = JSON.parse(entries.get("tfgcnn"));
  } catch (error) {
    throw unusable(error);
  }
  if (!Number.isInteger(about?.format_version)) throw unusable();
  if (about.format_version > FORMAT_VERSION) {
    throw new Error("This file has a newer format. Use the example of the tfgcnn that wrote it.");
  }
  const checksum = parseInt(entries.get("tfgcnn_crc32"), 16);
  if (crc32(bytes.subarray(0, -CHECKSUM_BYTES)) !== checksum) throw unusable();
  const session = await ort.InferenceSession.create(bytes).catch((error) => {
    // The checksum was right, so the fault is not the file's.
    throw new Error(`onnxruntime failed to start: ${error.message ?? error}`, { cause: error });
  });

  async function predict(rows) {
    const inputs = {};
    (about.pairs ? ["text", "text_pair"] : ["text"]).forEach((name, column) => {
      const texts = about.pairs ? rows.map((row) => row[column]) : rows;
      const encoder = new TextEncoder();
      const encoded = texts.map((text) => encoder.encode(text));
      const joined = new Uint8Array(encoded.reduce((sum, text) => sum + text.length, 0));
      let end = 0;
      for (const text of encoded) {
        joined.set(text, end);
        end += text.length;
      }
      const lengths = BigInt64Array.from(encoded, (text) => BigInt(text.length));
      inputs[name] = new ort.Tensor("uint8", joined);
      inputs[`${name}_lengths`] = new ort.Tensor("int64", lengths);
    });
    const outputs = await session.run(inputs);
    return rows.map((_, row) => ({
      ...answer(about, outputs, row),
      truncated: Boolean(outputs.truncated.data[row]),
    }));
  }

  return { ...about, predict, release: () => session.release() };
}

function answer({ target, labels, threshold, thresholds, scope_threshold = 0 }, outputs, row) {
  if (target === "number") return { value: outputs.value.data[row] };
  const chances = outputs.probabilities.data.subarray(row * labels.length);
  const ranked = [...labels.keys()].sort((a, b) => chances[b] - chances[a]);
  const probabilities = Object.fromEntries(ranked.map((i) => [labels[i], chances[i]]));
  if (target === "multi_label") {
    const given = ranked.filter((i) => chances[i] >= Math.fround(thresholds[i]));
    return { labels: given.map((i) => labels[i]), probabilities };
  }
  const probability = chances[ranked[0]];
  // The scope score is how far the top logit is above the mean of the ten highest.
  const logs = ranked.slice(0, 10).map((i) => Math.log(Math.max(chances[i], 1e-30)));
  const scope = logs.reduce((sum, log) => sum + logs[0] - log, 0) / logs.length;
  const unsure = probability < (thresholds?.[ranked[0]] ?? threshold) || scope < scope_threshold;
  return { label: unsure ? null : labels[ranked[0]], probability, probabilities };
}

/** onnxruntime itself would run a file with damaged weights, and give wrong answers. */
function crc32(bytes) {
  const table = new Int32Array(256).map((_, value) => {
    for (let bit = 0; bit < 8; bit++) value = (value >>> 1) ^ (value & 1 ? 0xedb88320 : 0);
    return value;
  });
  let crc = -1;
  for (let i = 0; i < bytes.length; i++) crc = (crc >>> 8) ^ table[(crc ^ bytes[i]) & 255];
  return ~crc >>> 0;
}

/** onnxruntime's JavaScript API hides a model's metadata, which is field 14 of its protobuf. */
function metadata(model) {
  const decoder = new TextDecoder();
  const text = (entry, number) => decoder.decode(fields(entry, number)[0]);
  return new Map(fields(model, 14).map((entry) => [text(entry, 1), text(entry, 2)]));
}

/** The bytes of each field of that number. A model's other fields are integers or bytes too. */
function fields(message, number) {
  const found = [];
  let at = 0;
  function varint() {
    for (let value = 0, scale = 1; at < message.length; scale *= 128) {
      value += (message[at] & 127) * scale;
      if (message[at++] < 128) return value;
    }
    throw new RangeError("The protobuf ends early.");
  }
  while (at < message.length) {
    const tag = varint();
    if (tag % 8 !== 0 && tag % 8 !== 2) throw new RangeError("This is not a model's protobuf.");
    const size = varint();
    if (tag === number * 8 + 2) found.push(message.subarray(at, at + size));
    if (tag % 8 === 2) at += size;
  }
  return found;
}

import static java.nio.charset.StandardCharsets.UTF_8;

import ai.onnxruntime.OnnxJavaType;
import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtSession;
import com.google.gson.Gson;
import com.google.gson.GsonBuilder;
import com.google.gson.JsonParseException;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.lang.reflect.Array;
import java.nio.ByteBuffer;
import java.nio.LongBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Comparator;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import java.util.zip.CRC32;

/** Prints one JSON result for each line of standard input. A tab parts the two texts of a pair. */
public final class Classify {
  private static final int FORMAT_VERSION = 2;
  private static final int CHECKSUM_BYTES = 26; // The metadata entry that ends the file.
  private static final List<String> INPUTS = List.of("text", "text_pair");
  private static final OrtEnvironment ENV = environment();
  private static final Gson JSON = new GsonBuilder().serializeNulls().create();

  /** The JSON in the file's metadata. */
  record About(int format_version, String target, boolean pairs, List<String> labels,
      double threshold, float[] thresholds, double scope_threshold) {}

  public static void main(String[] args) {
    if (args.length != 1) fail("Usage: Classify model.onnx < texts.txt");
    var in = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    var out = new PrintStream(System.out, true, UTF_8);
    try (OrtSession session = ENV.createSession(args[0])) {
      About about = check(Path.of(args[0]), session.getMetadata().getCustomMetadata());
      for (String line : (Iterable<String>) in.lines()::iterator) {
        String[] texts = about.pairs() ? line.split("\t", -1) : new String[] {line};
        if (about.pairs() && texts.length != 2) fail("A line needs two texts, parted by a tab.");
        out.println(JSON.toJson(predict(session, about, texts)));
      }
    } catch (OrtException | IOException | JsonParseException error) {
      fail(args[0] + " is missing or damaged: " + error.getMessage());
    }
  }

  /**
   * onnxruntime reports to Microsoft by default. Start Java with ORT_DISABLE_TELEMETRY=1, which a
   * program cannot set for itself. Without it, this stops all but the event of starting up.
   */
  private static OrtEnvironment environment() {
    OrtEnvironment environment = OrtEnvironment.getEnvironment();
    try {
      if (System.getenv("ORT_DISABLE_TELEMETRY") == null) environment.setTelemetry(false);
    } catch (OrtException error) {
      fail("Cannot turn onnxruntime's telemetry off: " + error.getMessage());
    }
    return environment;
  }

  /** onnxruntime itself would run a file with damaged weights, and give wrong answers. */
  static About check(Path path, Map<String, String> metadata) throws IOException {
    if (!metadata.containsKey("tfgcnn")) fail(path + " is not a tfgcnn classifier.");
    About about = JSON.fromJson(metadata.get("tfgcnn"), About.class);
    if (about.format_version() > FORMAT_VERSION) fail(path + " has a newer format.");
    byte[] bytes = Files.readAllBytes(path);
    var crc = new CRC32();
    crc.update(bytes, 0, bytes.length - CHECKSUM_BYTES);
    if (!"%08x".formatted(crc.getValue()).equals(metadata.get("tfgcnn_crc32"))) {
      throw new IOException("its checksum is wrong.");
    }
    return about;
  }

  /** Classifies one text, or one pair. For a batch, join the bytes and give a length for each. */
  static Map<String, Object> predict(OrtSession session, About about, String... texts)
      throws OrtException {
    var inputs = new HashMap<String, OnnxTensor>();
    try {
      for (int i = 0; i < texts.length; i++) {
        byte[] bytes = texts[i].getBytes(UTF_8);
        long[] length = {bytes.length};
        inputs.put(INPUTS.get(i),
            OnnxTensor.createTensor(ENV, ByteBuffer.wrap(bytes), length, OnnxJavaType.UINT8));
        inputs.put(INPUTS.get(i) + "_lengths",
            OnnxTensor.createTensor(ENV, LongBuffer.wrap(length), new long[] {1}));
      }
      try (OrtSession.Result outputs = session.run(inputs)) {
        var result = new LinkedHashMap<String, Object>();
        if (about.target().equals("number")) {
          result.put("value", Array.getDouble(output(outputs, "value"), 0));
        } else {
          addLabels(result, about, ((float[][]) output(outputs, "probabilities"))[0]);
        }
        result.put("truncated", ((boolean[]) output(outputs, "truncated"))[0]);
        return result;
      }
    } finally {
      inputs.values().forEach(OnnxTensor::close); // Their memory is not the garbage collector's.
    }
  }

  private static void addLabels(Map<String, Object> result, About about, float[] chances) {
    List<Integer> ranked = IntStream.range(0, chances.length).boxed()
        .sorted(Comparator.comparingDouble(i -> -chances[i])).toList();
    if (about.target().equals("multi_label")) {
      result.put("labels", ranked.stream().filter(i -> chances[i] >= about.thresholds()[i])
          .map(about.labels()::get).toList());
    } else {
      int best = ranked.get(0);
      double least = about.thresholds() == null ? about.threshold() : about.thresholds()[best];
      // The scope score is how far the top logit is above the mean of the ten highest.
      double scope = ranked.stream().limit(10)
          .mapToDouble(i -> Math.log(chances[best] / Math.max(chances[i], 1e-30)))
          .average().orElse(0);
      boolean unsure = chances[best] < least || scope < about.scope_threshold();
      result.put("label", unsure ? null : about.labels().get(best));
      result.put("probability", chances[best]);
    }
    var probabilities = new LinkedHashMap<String, Float>();
    ranked.forEach(i -> probabilities.put(about.labels().get(i), chances[i]));
    result.put("probabilities", probabilities);
  }

  private static Object output(OrtSession.Result outputs, String name) throws OrtException {
    return outputs.get(name).orElseThrow().getValue();
  }

  private static void fail(String message) {
    System.err.println(message);
    System.exit(1);
  }
}

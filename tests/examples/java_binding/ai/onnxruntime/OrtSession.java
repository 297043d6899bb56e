package ai.onnxruntime;

import static ai.onnxruntime.CApi.*;

import java.lang.foreign.MemorySegment;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;

public record OrtSession(MemorySegment handle) implements AutoCloseable {
  public record Metadata(Map<String, String> getCustomMetadata) {}

  /** Runs the model for each output that is asked for, so that it need not list them. */
  public record Result(MemorySegment session, Map<String, OnnxTensor> inputs)
      implements AutoCloseable {
    public Optional<OnnxTensor> get(String name) throws OrtException {
      var names = pointers(inputs.keySet().stream().map(ARENA::allocateFrom));
      var values = pointers(inputs.values().stream().map(OnnxTensor::handle));
      var wanted = pointers(Optional.of(ARENA.allocateFrom(name)).stream());
      long count = inputs.size();
      var output = CApi.get(RUN, session, MemorySegment.NULL, names, values, count, wanted, 1L);
      return Optional.of(new OnnxTensor(output));
    }

    public void close() {}
  }

  public Metadata getMetadata() throws OrtException {
    var found = new HashMap<String, String>();
    var allocator = get(DEFAULT_ALLOCATOR);
    for (String key : List.of("tfgcnn", "tfgcnn_crc32")) {
      var value = get(LOOK_UP_METADATA, get(METADATA, handle), allocator, ARENA.allocateFrom(key));
      if (value.address() != 0) found.put(key, value.getString(0));
    }
    return new Metadata(found);
  }

  public Result run(Map<String, OnnxTensor> inputs) throws OrtException {
    return new Result(handle, inputs);
  }

  public void close() throws OrtException {}
}

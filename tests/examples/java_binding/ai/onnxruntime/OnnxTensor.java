package ai.onnxruntime;

import static ai.onnxruntime.CApi.*;
import static java.lang.foreign.ValueLayout.JAVA_BOOLEAN;
import static java.lang.foreign.ValueLayout.JAVA_DOUBLE;
import static java.lang.foreign.ValueLayout.JAVA_FLOAT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.MemorySegment;
import java.nio.Buffer;
import java.nio.LongBuffer;
import java.util.Arrays;

public record OnnxTensor(MemorySegment handle) implements AutoCloseable {
  private static final int FLOAT = 1, BOOL = 9, DOUBLE = 11;

  public static OnnxTensor createTensor(OrtEnvironment env, LongBuffer data, long[] shape)
      throws OrtException {
    return createTensor(env, data, shape, OnnxJavaType.INT64);
  }

  public static OnnxTensor createTensor(
      OrtEnvironment env, Buffer data, long[] shape, OnnxJavaType type) throws OrtException {
    var sizes = ARENA.allocateFrom(JAVA_LONG, shape);
    var tensor = get(CREATE_TENSOR, get(DEFAULT_ALLOCATOR), sizes, (long) shape.length, type.code);
    get(TENSOR_DATA, tensor).copyFrom(MemorySegment.ofBuffer(data));
    return new OnnxTensor(tensor);
  }

  /** An array of the tensor's own type and rank, so that a wrong cast in the example fails. */
  public Object getValue() throws OrtException {
    var info = get(TYPE_AND_SHAPE, handle);
    long type = get(ELEMENT_TYPE, info).address(), rank = get(RANK, info).address();
    var shape = ARENA.allocate(JAVA_LONG, rank);
    call(DIMENSIONS, info, shape, rank);
    long count = Arrays.stream(shape.toArray(JAVA_LONG)).reduce(1, Math::multiplyExact);
    var data = get(TENSOR_DATA, handle);
    if (shape.get(JAVA_LONG, 0) != 1) throw new AssertionError("Not a batch of one.");
    if (type == BOOL && rank == 1) return new boolean[] {data.get(JAVA_BOOLEAN, 0)};
    if (type == DOUBLE && rank == 1) return new double[] {data.get(JAVA_DOUBLE, 0)};
    if (type != FLOAT || rank > 2) throw new AssertionError("Type " + type + ", rank " + rank);
    float[] row = data.asSlice(0, count * Float.BYTES).toArray(JAVA_FLOAT);
    return rank == 1 ? row : new float[][] {row};
  }

  public void close() {}
}

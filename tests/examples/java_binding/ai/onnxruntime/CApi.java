package ai.onnxruntime;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.*;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.stream.Stream;

/**
 * Calls the real onnxruntime library, which the property `onnxruntime.library` names.
 *
 * <p>This package stands in for the official binding where Maven cannot fetch it. It has only what
 * the example calls, with the same signatures, and it frees nothing.
 */
final class CApi {
  // Places in the struct OrtApi, which only ever grows at its end.
  static final int ERROR_MESSAGE = 2, CREATE_ENV = 3, ENABLE_TELEMETRY = 5, DISABLE_TELEMETRY = 6,
      CREATE_SESSION = 7, RUN = 9, CREATE_OPTIONS = 10, CREATE_TENSOR = 48, TENSOR_DATA = 51,
      ELEMENT_TYPE = 60, RANK = 61, DIMENSIONS = 62, TYPE_AND_SHAPE = 65, DEFAULT_ALLOCATOR = 78,
      METADATA = 111, LOOK_UP_METADATA = 116;
  static final Arena ARENA = Arena.global();
  private static final MemorySegment API;

  static {
    var path = Path.of(System.getProperty("onnxruntime.library"));
    var base = invoke(SymbolLookup.libraryLookup(path, ARENA).find("OrtGetApiBase").orElseThrow());
    API = invoke(base.get(ADDRESS, 0), 18);
  }

  static void call(int function, Object... arguments) throws OrtException {
    var status = invoke(API.getAtIndex(ADDRESS, function), arguments);
    if (status.address() != 0) {
      throw new OrtException(invoke(API.getAtIndex(ADDRESS, ERROR_MESSAGE), status).getString(0));
    }
  }

  /** Calls a function that puts a pointer or a number in one more, last argument. */
  static MemorySegment get(int function, Object... arguments) throws OrtException {
    var out = ARENA.allocate(ADDRESS);
    call(function, Stream.concat(Arrays.stream(arguments), Stream.of(out)).toArray());
    return out.get(ADDRESS, 0).reinterpret(Long.MAX_VALUE);
  }

  static MemorySegment pointers(Stream<MemorySegment> targets) {
    return ARENA.allocateFrom(JAVA_LONG, targets.mapToLong(MemorySegment::address).toArray());
  }

  private static MemorySegment invoke(MemorySegment function, Object... arguments) {
    var layouts = Arrays.stream(arguments)
        .map(own -> own instanceof Integer ? JAVA_INT : own instanceof Long ? JAVA_LONG : ADDRESS)
        .toArray(MemoryLayout[]::new);
    var signature = FunctionDescriptor.of(ADDRESS, layouts);
    var handle = Linker.nativeLinker().downcallHandle(function, signature);
    try {
      return ((MemorySegment) handle.invokeWithArguments(arguments)).reinterpret(Long.MAX_VALUE);
    } catch (Throwable error) {
      throw new AssertionError(error);
    }
  }
}

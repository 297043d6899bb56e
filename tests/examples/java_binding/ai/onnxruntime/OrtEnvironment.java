package ai.onnxruntime;

import static ai.onnxruntime.CApi.*;

import java.lang.foreign.MemorySegment;

public final class OrtEnvironment {
  private static final int WARNINGS = 2;

  public static OrtEnvironment getEnvironment() {
    return new OrtEnvironment();
  }

  public void setTelemetry(boolean sendTelemetry) throws OrtException {
    call(sendTelemetry ? ENABLE_TELEMETRY : DISABLE_TELEMETRY, env());
  }

  public OrtSession createSession(String path) throws OrtException {
    var env = env();
    return new OrtSession(get(CREATE_SESSION, env, ARENA.allocateFrom(path), get(CREATE_OPTIONS)));
  }

  /** The library has one environment, and gives it to every caller. */
  private static MemorySegment env() throws OrtException {
    return get(CREATE_ENV, WARNINGS, ARENA.allocateFrom("test"));
  }
}

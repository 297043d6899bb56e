package ai.onnxruntime;

import static ai.onnxruntime.CApi.*;

public final class OrtEnvironment {
  private static final int WARNINGS = 2;

  public static OrtEnvironment getEnvironment() {
    return new OrtEnvironment();
  }

  public OrtSession createSession(String path) throws OrtException {
    var env = get(CREATE_ENV, WARNINGS, ARENA.allocateFrom("test"));
    return new OrtSession(get(CREATE_SESSION, env, ARENA.allocateFrom(path), get(CREATE_OPTIONS)));
  }
}

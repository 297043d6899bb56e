package ai.onnxruntime;

public enum OnnxJavaType {
  UINT8(2), INT64(7);

  final int code;

  OnnxJavaType(int code) {
    this.code = code;
  }
}

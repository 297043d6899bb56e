"""A classifier as one ONNX file of standard operators, from UTF-8 bytes to its answers."""

# Serves an .onnx file, with no TensorFlow. From the repository's root:
#
#   docker build -f examples/server/Dockerfile -t tfgcnn-serve .
#   docker run -p 127.0.0.1:8501:8501 -v "$PWD/models:/models:ro" tfgcnn-serve
#
# It serves models/model.onnx, and picks up a file that takes its place.

# The full image has the compiler for the native core.
FROM python:3.11 AS build
WORKDIR /source
COPY requirements.txt ./
RUN python -m venv /opt/venv
# Only what `serve` imports for an .onnx file, in the versions that the tests run against.
RUN /opt/venv/bin/pip install --no-cache-dir --constraint requirements.txt \
    absl-py filelock httptools ijson jinja2 numpy onnxruntime prometheus_client tqdm uvicorn uvloop
COPY pyproject.toml setup.py README.md ./
COPY core core
COPY flags flags
COPY tfgcnn tfgcnn
RUN /opt/venv/bin/pip install --no-cache-dir --no-deps .

FROM python:3.11-slim
COPY --from=build /opt/venv /opt/venv
# onnxruntime would otherwise report to Microsoft.
ENV ORT_DISABLE_TELEMETRY=1
# The user `nobody`, by number so that Kubernetes can tell that it is not root.
USER 65534:65534
EXPOSE 8501
ENTRYPOINT ["/opt/venv/bin/tfgcnn", "serve"]
CMD ["--run_dir=/models/model.onnx", "--host=0.0.0.0"]

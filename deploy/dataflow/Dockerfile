# One image for the Flex Template's launcher, for Dataflow's workers, and for the worker pools of deploy/flink.
# Build it from the checkout's root: docker build --platform linux/amd64 --file deploy/dataflow/Dockerfile .
ARG BEAM_VERSION=2.78.0

FROM apache/beam_python3.11_sdk:${BEAM_VERSION} AS beam
FROM gcr.io/dataflow-templates-base/python311-template-launcher-base:latest AS launcher

FROM python:3.11-bookworm AS wheel
WORKDIR /source
# The slim package: a worker needs no TensorFlow.
COPY slim/pyproject.toml setup.py MANIFEST.in README.md LICENSE ./
COPY app app
COPY core core
COPY pipelines pipelines
COPY transforms transforms
RUN pip wheel --no-cache-dir --no-deps --wheel-dir dist .

FROM python:3.11-slim-bookworm
ARG BEAM_VERSION
# Add those that your sources need, such as dicom or video.
ARG EXTRAS=dataflow,s3
WORKDIR /tfshard
COPY requirements.lock ./
# Beam's boot program must be of the SDK's own version.
RUN grep -qx "apache-beam==${BEAM_VERSION}" requirements.lock \
    || { echo "BEAM_VERSION is ${BEAM_VERSION}, and requirements.lock has another." >&2; exit 1; }
COPY --from=wheel /source/dist dist
RUN pip install --no-cache-dir --constraint requirements.lock "$(echo dist/*.whl)[${EXTRAS}]" && pip check
COPY deploy/dataflow/launch.py ./
COPY --from=beam /opt/apache/beam /opt/apache/beam
COPY --from=launcher /opt/google/dataflow/python_template_launcher /opt/google/dataflow/python_template_launcher
ENV FLEX_TEMPLATE_PYTHON_PY_FILE=/tfshard/launch.py
ENTRYPOINT ["/opt/apache/beam/boot"]

# A worldsim server. docs/integrations.md says how to run it.
FROM python:3.14-slim

# For GPUs, name one of PyTorch's CUDA indexes.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN pip install --no-cache-dir --index-url "$TORCH_INDEX" torch

COPY . /source
RUN pip install --no-cache-dir "/source[ray]"

# These let it run as any user, such as the owner of the mounted credentials.
ENV HOME=/tmp USER=worldsim
USER 1000
WORKDIR /tmp
EXPOSE 50051
ENTRYPOINT ["worldsim"]
CMD ["serve", "--host", "0.0.0.0", "--credentials", "/credentials"]

# The image of any one controller. From the repository's root:
#   docker build --file deploy/Dockerfile --build-arg CONTROLLER=nodepool --tag localhost/quintet/nodepool:0.3.0 .
# `cargo xtask image` makes the same image without Docker.
ARG BUILDER=rust:1.95-bookworm

FROM ${BUILDER} AS build
ARG CONTROLLER
WORKDIR /source
COPY . .
RUN cargo build --locked --release --package "${CONTROLLER:?pass --build-arg CONTROLLER=<name>}"
# The program, the libraries that it loads, and the CA certificates.
RUN mkdir /image \
    && cp "target/release/${CONTROLLER}" /image/controller \
    && cp --parents --dereference $(ldd /image/controller | grep -o '/[^ ]*') /etc/ssl/certs/ca-certificates.crt /image

FROM scratch
COPY --from=build /image /
USER 65532:65532
ENTRYPOINT ["/controller"]

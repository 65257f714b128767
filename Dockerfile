# The image that `cargo xtask image` builds, for those who build with Docker. For linux/amd64 and linux/arm64.
FROM rust:1.95-bookworm AS build
# On arm64, Helm and Kustomize are built from their Go modules.
COPY --from=golang:1.26-bookworm /usr/local/go /usr/local/go
ENV PATH=/usr/local/go/bin:$PATH
WORKDIR /source
COPY . .
RUN cargo xtask image --unpacked /image

FROM scratch
COPY --from=build /image/ /
USER 65532:65532
ENV PATH=/usr/local/bin
ENTRYPOINT ["/usr/local/bin/ksync"]
CMD ["controller"]

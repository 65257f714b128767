# The image that `cargo xtask image` builds, for those who build with Docker. For linux/amd64.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo xtask image --unpacked /image

FROM scratch
COPY --from=build /image/ /
USER 65532:65532
ENV PATH=/usr/local/bin
ENTRYPOINT ["/usr/local/bin/ksync"]
CMD ["controller"]

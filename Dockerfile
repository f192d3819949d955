# Any image with Rust 1.95 or later, a C compiler, make, a static glibc 2.34 or later, and ca-certificates.
ARG BUILD_IMAGE=rust:1.95-bookworm
ARG RUNTIME_IMAGE=scratch

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY . .
# Linked statically, so that it needs no other file. glibc's resolver is part of it.
RUN cargo rustc --locked --release --bin cassdav -- -C target-feature=+crt-static -C strip=symbols \
    && mkdir -p /out/data \
    && cp target/release/cassdav /out/

# hadolint ignore=DL3006
FROM ${RUNTIME_IMAGE}
LABEL org.opencontainers.image.title="cassdav" \
      org.opencontainers.image.description="A REST and WebDAV file server"
COPY --from=build /out/cassdav /usr/local/bin/cassdav
# For `mirror https://`.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build --chown=65532:65532 /out/data /data
USER 65532:65532
# A folder below the volume, whose top may hold a lost+found.
ENV PATH=/usr/local/bin:/usr/bin:/bin \
    CASSDAV_LISTEN=0.0.0.0:8080 \
    CASSDAV_STORE=/data/store
VOLUME /data
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=6s --start-period=5m CMD ["cassdav", "probe"]
ENTRYPOINT ["cassdav"]
CMD ["serve"]

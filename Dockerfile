# Debian 13, because its librdkafka can log in to Kafka 4 with SCRAM.
FROM debian:13-slim AS build
WORKDIR /source
COPY scripts/common.sh scripts/
RUN bash -c 'source scripts/common.sh && install_build_tools'
COPY . .
RUN scripts/package

FROM debian:13-slim
COPY --from=build /source/build/outrider_*.deb /tmp/
# Kubernetes can tell that a user is not root only from a number.
RUN groupadd --gid 65532 outrider \
    && useradd --uid 65532 --gid 65532 --home-dir /var/lib/outrider --shell /usr/sbin/nologin outrider \
    && apt-get update -qq \
    && DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends /tmp/outrider_*.deb \
    && rm -r /tmp/outrider_*.deb /var/lib/apt/lists/*
USER 65532:65532
WORKDIR /var/lib/outrider
# A container's disk dies with it. With a lasting volume here, set journal.ephemeral to false.
ENV OUTRIDER_DEFAULT_EPHEMERAL=true
ENTRYPOINT ["outrider"]
CMD ["run"]

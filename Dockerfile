# Not run: no container engine was at hand.
FROM debian:12-slim AS build
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates make
COPY . /weir
RUN make -C /weir package

FROM debian:12-slim
COPY --from=build /weir/build/weir_*.deb /tmp/
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates /tmp/weir_*.deb \
    && rm -rf /tmp/weir_*.deb /var/lib/apt/lists/* && install -d -m 700 -o weir /var/lib/weir
USER weir
VOLUME /var/lib/weir
EXPOSE 1883 5672 6379 6650 8080 61613
ENTRYPOINT ["weir", "serve", "--data=/var/lib/weir", "--set=server.bind=0.0.0.0", \
    "--set=auth.user=admin", "--set=auth.password_env=WEIR_PASSWORD"]

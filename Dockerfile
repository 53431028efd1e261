# One image for the sidecar, the node agent, the injector and the probe. See docs/image.md.
#   docker buildx build --platform linux/amd64,linux/arm64 --tag REGISTRY/postern:0.1.0 --push .

# The jars are the same for every CPU, so Maven runs once, unemulated.
FROM --platform=$BUILDPLATFORM docker.io/library/maven:3.9-eclipse-temurin-25 AS maven
WORKDIR /src
COPY . .
RUN mvn -B -q -pl egress-sidecar/cli -am package -Dquick -DskipTests

# To use jars that are already built: --build-context jars=egress-sidecar/cli/target/postern
FROM scratch AS jars
COPY --from=maven /src/egress-sidecar/cli/target/postern /

FROM docker.io/library/eclipse-temurin:25-jdk AS link
COPY egress-sidecar/cli/src/dist/link /
RUN /link runtime /opt/postern \
 && if [ -L /opt/postern/runtime ]; then echo "This JDK has no jmods for jlink. Use Temurin." >&2; exit 1; fi
COPY --from=jars /bin /opt/postern/bin
COPY --from=jars /lib /opt/postern/lib
RUN find /opt/postern/lib/native -type f ! -name "*_$(uname -m | sed s/aarch64/aarch_64/).so" -delete \
 && /link cache /opt/postern

FROM docker.io/library/debian:bookworm-slim AS system
COPY egress-sidecar/cli/src/dist/rootfs /
RUN /rootfs /out

# The CNI plugin runs on the node, outside this image, so it is static.
FROM docker.io/library/debian:bookworm-slim AS native
RUN apt-get -qq update && apt-get -qq install -y --no-install-recommends gcc libc6-dev >/dev/null
COPY egress-sidecar/cli/src/node/postern-cni.c /
RUN gcc -static -Os -s -Wall -Wextra -Werror -D_FORTIFY_SOURCE=2 -fstack-protector-strong -o /postern-cni /postern-cni.c
COPY --from=link /opt/postern /opt/postern
RUN mv /postern-cni /opt/postern/bin/ && strip /opt/postern/runtime/lib/server/libjvm.so

FROM scratch
COPY --from=system /out /
COPY --from=native /opt/postern /opt/postern
COPY egress-sidecar/cli/src/node/postern-await-gate egress-sidecar/cli/src/node/postern-supervise /opt/postern/bin/
LABEL org.opencontainers.image.title=Postern \
      org.opencontainers.image.description="Decides what a Kubernetes sandbox pod may reach, and proves it."
ENV PATH=/opt/postern/bin:/usr/sbin:/usr/bin:/sbin:/bin
ENTRYPOINT ["postern"]
CMD ["sidecar"]

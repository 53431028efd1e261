package dev.postern.control.opensandbox;

import dev.postern.proxy.ConfigurationException;
import dev.postern.proxy.SidecarConfig;
import dev.postern.proxy.linux.SocketAddress;
import dev.postern.proxy.log.Diagnostics;
import dev.postern.proxy.relay.UpstreamProxy;
import java.io.IOException;
import java.net.URLEncoder;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Base64;
import java.util.List;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * How OpenSandbox's variables say to reach the outside.
 *
 * @param resolverTimeout null for the sidecar's own
 * @param trusted files and folders of certificates that origins may be signed by
 */
record UpstreamVariables(
        List<SocketAddress> resolvers,
        @Nullable Duration resolverTimeout,
        List<Path> trusted,
        @Nullable UpstreamProxy proxy) {
    private static final Path SYSTEM_TRUST = Path.of("/etc/ssl/certs");
    private static final String BASIC = "Basic ";

    static UpstreamVariables read(Variables variables) throws ConfigurationException {
        List<SocketAddress> resolvers = new ArrayList<>();
        for (String text : variables.list("DNS_UPSTREAM")) {
            SocketAddress resolver = SocketAddress.tryParse(text, 53);
            if (resolver == null) {
                throw Variables.invalid("DNS_UPSTREAM", "must list IP[:PORT], and has \"" + text + "\"");
            }
            resolvers.add(resolver);
        }
        List<Path> trusted = new ArrayList<>();
        for (String name : List.of("MITMPROXY_UPSTREAM_TRUST_DIR", "MITMPROXY_UPSTREAM_EXTRA_CA")) {
            Path path = Path.of(variables.text(name));
            if (variables.text(name).isEmpty() || path.equals(SYSTEM_TRUST)) {
                continue;
            }
            if (!Files.isReadable(path)) {
                throw Variables.invalid(name, "cannot be read. Mount it into the sidecar");
            }
            trusted.add(path);
        }
        Duration timeout = variables.text("DNS_UPSTREAM_TIMEOUT").isEmpty()
                ? null
                : Duration.ofSeconds(Math.min(variables.number("DNS_UPSTREAM_TIMEOUT", 1, 5), 120));
        return new UpstreamVariables(resolvers, timeout, trusted, proxy(variables));
    }

    /** {@code flags}, with what the variables say in their place. Roots add up. */
    SidecarConfig applyTo(SidecarConfig flags, boolean storesSecrets) throws ConfigurationException {
        List<Path> roots = new ArrayList<>(flags.moreRoots());
        try {
            for (Path path : trusted) {
                roots.addAll(Files.isDirectory(path) ? certificateFiles(path) : List.of(path));
            }
        } catch (IOException e) {
            throw new ConfigurationException("Cannot gather the roots in " + trusted + ": " + Diagnostics.describe(e));
        }
        if (!trusted.isEmpty() && roots.isEmpty() && flags.upstreamCa() == null) {
            throw Variables.invalid("MITMPROXY_UPSTREAM_TRUST_DIR", "holds no PEM certificate");
        }
        return new SidecarConfig(
                flags.stateDir(),
                flags.trustDir(),
                resolvers.isEmpty() ? flags.dnsUpstreams() : resolvers,
                resolverTimeout == null ? flags.dnsTimeout() : resolverTimeout,
                flags.upstreamCa(),
                proxy == null ? flags.upstreamProxy() : proxy,
                roots,
                storesSecrets,
                flags.fakeAddresses(),
                flags.apiServer());
    }

    /** A mounted Secret often has a key beside its certificates. */
    private static List<Path> certificateFiles(Path folder) throws IOException {
        List<Path> found = new ArrayList<>();
        try (Stream<Path> files = Files.list(folder)) {
            for (Path file : files.filter(Files::isRegularFile).sorted().toList()) {
                if (Files.readString(file, StandardCharsets.ISO_8859_1).contains("-----BEGIN CERTIFICATE-----")) {
                    found.add(file);
                }
            }
        }
        return found;
    }

    private static @Nullable UpstreamProxy proxy(Variables variables) throws ConfigurationException {
        String url = variables.text("UPSTREAM_PROXY");
        String header = variables.text("UPSTREAM_PROXY_AUTH");
        if (!url.contains("://") && !header.isEmpty()) {
            throw Variables.invalid("UPSTREAM_PROXY_AUTH", "needs a URL in " + Variables.PREFIX + "UPSTREAM_PROXY");
        }
        String user = header.isEmpty() ? "" : userInfo(header) + "@";
        try {
            return url.isEmpty() ? null : new UpstreamProxy(url.replace("://", "://" + user), "");
        } catch (IllegalArgumentException namesTheFlag) {
            throw Variables.invalid("UPSTREAM_PROXY", "must be http://HOST:PORT");
        }
    }

    private static String userInfo(String header) throws ConfigurationException {
        try {
            if (header.regionMatches(true, 0, BASIC, 0, BASIC.length())) {
                byte[] pair = Base64.getDecoder()
                        .decode(header.substring(BASIC.length()).strip());
                return URLEncoder.encode(new String(pair, StandardCharsets.UTF_8), StandardCharsets.UTF_8)
                        .replace("+", "%20")
                        .replaceFirst("%3A", ":");
            }
        } catch (IllegalArgumentException notBase64) {
            // The error below reports it without showing the value.
        }
        throw Variables.invalid("UPSTREAM_PROXY_AUTH", "must be \"Basic \" and USER:PASSWORD in base64");
    }
}

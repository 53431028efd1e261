package dev.postern.cli.run;

import dev.postern.policy.Address;
import dev.postern.policy.AddressRange;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** The sandbox's uplink: slirp4netns turns its packets into ordinary sockets of the host. */
record Slirp(Process process) implements AutoCloseable {
    /** From the range set aside for benchmarks, so that it shadows no real network. */
    private static final AddressRange NETWORK_V4 = AddressRange.parse("198.18.255.0/24");

    /** Every address in these stands for the host. slirp4netns has no setting for the IPv6 one. */
    static final List<AddressRange> NETWORKS = List.of(NETWORK_V4, AddressRange.parse("fd00::/64"));

    static final Address DNS_V4 = Address.parse("198.18.255.3");
    static final Address DNS_V6 = Address.parse("fd00::3");

    private static final String GATEWAY_V4 = "198.18.255.2";
    private static final String GATEWAY_V6 = "fd00::2";
    private static final Pattern LOOPBACK_HOST = Pattern.compile(
            "(?<before>(?:\\w+://)?(?:.*@)?)(?:localhost|127\\.0\\.0\\.1|(?<v6>\\[::1]))(?<after>(?::\\d+)?/?)");

    /** @param hostLoopback whether the sidecar has an upstream there. The guardrail keeps the workload out either way */
    static Slirp connect(RunNamespaces sandbox, boolean ipv6, boolean hostLoopback) throws IOException {
        List<String> words =
                new ArrayList<>(List.of("sh", "-c", "exec \"$@\" 3>&1 1>&2", "sh", Programs.find("slirp4netns")));
        words.addAll(List.of("--configure", "--mtu=65520", "--cidr=" + NETWORK_V4, "--ready-fd=3", "--exit-fd=0"));
        words.addAll(List.of("--enable-sandbox", "--enable-seccomp"));
        if (ipv6) {
            words.add("--enable-ipv6");
        }
        if (!hostLoopback) {
            words.add("--disable-host-loopback");
        }
        words.addAll(List.of(sandbox.pid(), "eth0"));
        Process process = Programs.bare(words).start();
        if (process.getInputStream().read() < 0) {
            throw new SetupException(
                    Files.isWritable(Path.of("/dev/net/tun"))
                            ? "slirp4netns did not start: "
                                    + Programs.text(process.getErrorStream()).strip()
                            : "slirp4netns cannot open /dev/net/tun. It must exist and be writable for you (usually mode 666).");
        }
        Thread.ofPlatform().daemon().start(() -> discardRemarks(process));
        if (ipv6) {
            // Set at once, since a router advertisement would take seconds.
            sandbox.configure("address add fd00::100/64 dev eth0 nodad\nroute add default via " + GATEWAY_V6
                    + " dev eth0 metric 1\n");
        }
        return new Slirp(process);
    }

    /** A URL or HOST:PORT of the host, as the sidecar reaches it. Only those on its loopback change. */
    static String fromSandbox(String upstream) {
        Matcher local = LOOPBACK_HOST.matcher(upstream);
        if (!local.matches()) {
            return upstream;
        }
        return local.group("before")
                + (local.group("v6") == null ? GATEWAY_V4 : "[" + GATEWAY_V6 + "]")
                + local.group("after");
    }

    @Override
    public void close() throws IOException {
        NamespaceHolder.release(process);
    }

    private static void discardRemarks(Process process) {
        try {
            process.getErrorStream().transferTo(OutputStream.nullOutputStream());
        } catch (IOException ended) {
            // There is nothing more to discard.
        }
    }
}

package dev.postern.tests.bench;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.postern.bundle.PodBundle;
import dev.postern.policy.Credential;
import dev.postern.tests.lab.Await;
import dev.postern.tests.lab.Lab;
import dev.postern.tests.lab.LabNode;
import dev.postern.tests.lab.SidecarProcess;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** Postern and its peers, each on one thread behind the same kind of kernel redirect, making the same checks. */
@SuppressWarnings("InlineFormatString") // Whole configuration files read better on their own.
final class Contenders {
    static final String POSTERN = "Postern";

    static final String EVERY_LINE = "Postern, every line logged";

    static final String SIDECAR = "The sidecar";

    /** Another build's bin/postern, to measure a change against; or null. */
    static final String BASELINE_LAUNCHER = System.getProperty("bench.baseline");

    static final String BASELINE = "The baseline";

    /** The group by which the redirect knows a peer's own sockets. */
    private static final String PEER_GROUP = "4242";

    private static final String REDIRECT = """
            nft -f - <<END
            table ip peer {
              chain steer {
                type nat hook output priority -110
                meta skgid %s return
                %s
              }
            }
            END
            """;

    private static final String HAPROXY = """
            global
              nbthread 1
              maxconn 9900
              tune.pipesize 1048576
              maxpipes 16
            defaults
              timeout connect 10s
              timeout client 10m
              timeout server 10m
              option splice-response
            listen plain
              bind 127.0.0.1:8080
              mode http
              http-request deny unless { hdr(host) -i %1$s }
              server origin 0.0.0.0:0
            listen passed
              bind 127.0.0.1:8443
              mode tcp
              tcp-request inspect-delay 10s
              tcp-request content accept if { req.ssl_sni -i %1$s }
              tcp-request content reject
              server origin 0.0.0.0:0
            listen decrypted
              bind 127.0.0.1:8444 ssl crt %3$s
              mode http
              http-request deny unless { hdr(host) -i %2$s } { ssl_fc_sni -i %2$s } METH_GET { path /private }
              http-request set-header Authorization "Bearer %5$s"
              server origin 0.0.0.0:0 ssl verify required ca-file %4$s sni str(%2$s)
            """;

    private static final String MITMPROXY_ADDON = """
            def requestheaders(flow):
                request = flow.request
                if request.pretty_host == "%s" and request.method == "GET" and request.path == "/private":
                    request.headers["Authorization"] = "Bearer %s"
                else:
                    flow.kill()
            """;

    private Contenders() {}

    static Rig nothing() throws IOException {
        return new Rig("no sidecar");
    }

    static Rig postern(String name, boolean inspecting, String javaOptions, String... flags) throws IOException {
        Rig rig = new Rig(name);
        return postern(rig, policy(rig, inspecting), inspecting, javaOptions, flags);
    }

    static Rig signing() throws IOException {
        Rig rig = new Rig(POSTERN);
        return postern(rig, policy(rig, true) + signingRule(rig), true, Bench.JAVA_OPTIONS);
    }

    /** With these fields in place of the inspected rule's http list. */
    static Rig withRule(String name, String fields) throws IOException {
        Rig rig = new Rig(name);
        return postern(rig, policy(rig, true).replace("http: [GET /private]", fields), true, Bench.JAVA_OPTIONS);
    }

    private static Rig postern(Rig rig, String policy, boolean inspecting, String javaOptions, String... flags) {
        String name = rig.name;
        SidecarProcess sidecar = rig.lab
                .sidecar()
                .launcher(name.equals(BASELINE) ? Path.of(BASELINE_LAUNCHER) : Lab.postern())
                .env("POSTERN_JAVA_OPTIONS", javaOptions)
                .env("POSTERN_LOG_RATE", name.equals(EVERY_LINE) ? "1000000" : "")
                .policy(policy)
                .flags("--trust-dir", rig.lab.directory().resolve("trust").toString())
                .flags(flags);
        if (inspecting) {
            sidecar.flags("--upstream-ca", rig.lab.ca().file().toString());
        }
        sidecar.start().get("/readyz");
        return rig.measuring(sidecar.process());
    }

    /** The node's agent, with the rig's pod as its only one. */
    static Rig gate() throws IOException {
        Rig rig = new Rig(POSTERN + ", behind a gate");
        LabNode node = new LabNode(rig.lab)
                .env("POSTERN_JAVA_OPTIONS", Bench.JAVA_OPTIONS)
                .start();
        PodBundle bundle = new PodBundle("lab", "pod", "pod", 1, policy(rig, "secret: api, key: token"), "");
        node.deliver(bundle.withSecrets(
                Map.of(new Credential.FromSecret("api", "token"), Rig.TOKEN.getBytes(UTF_8)), Set.of()));
        node.cni("ADD", "pod", rig.lab.pod().path()).inGate("pod", Rig.QUICK_REUSE);
        // With a sidecar, the pod's connections are tracked once. Behind a gate, that happens in the gate.
        rig.lab.pod().sh("nft delete table inet bench");
        return rig.measuring(node.agent());
    }

    static String policy(Rig rig, boolean inspecting) {
        return policy(rig, inspecting ? "file: " + rig.lab.write("secret", Rig.TOKEN) : "");
    }

    /** With no source for a credential, nothing is inspected. */
    private static String policy(Rig rig, String source) {
        String passing =
                "allow:\n- %s\n- {host: %s, direct: true}\n- %s\n".formatted(Rig.NAMED, Rig.DIRECT, rig.bare.v4());
        return passing
                + (source.isEmpty()
                        ? ""
                        : "- {host: %s, http: [GET /private], credential: {from: {%s}, as: bearer}}\n"
                                .formatted(Rig.INSPECTED, source));
    }

    private static String signingRule(Rig rig) {
        return "- {host: %s, http: [GET /signed], credential: {as: aws, accessKeyId: {file: %s}, secretAccessKey: {file: %2$s}}}\n"
                .formatted(Rig.INSPECTED, rig.lab.directory().resolve("secret"));
    }

    static Rig haproxy() throws IOException {
        Rig rig = new Rig("HAProxy");
        String redirects = "ip daddr " + rig.inspected.v4() + " tcp dport 443 redirect to :8444;"
                + " tcp dport 443 redirect to :8443; tcp dport 80 redirect to :8080";
        return peer(rig, redirects, "http://" + Rig.NAMED, haproxyCommand(rig, haproxyConfig(rig)));
    }

    /** The name leads to HAProxy itself, so the kernel neither redirects nor tracks a connection. */
    static Rig haproxyDialled() throws IOException {
        Rig rig = new Rig("HAProxy, dialled directly");
        rig.lab.pod().sh("nft delete table inet bench");
        rig.lab.resolver().set(Rig.NAMED, 3600, List.of("127.0.0.1"));
        String config = haproxyConfig(rig)
                .replace(":8080", ":80")
                .replace(":8443", ":443")
                .replace("0.0.0.0:0", rig.named.v4());
        rig.measuring(rig.background(rig.lab.pod().command(haproxyCommand(rig, config))));
        Await.until(rig.name, () -> rig.lab.curl("-f", "http://" + Rig.NAMED).exit() == 0);
        return rig;
    }

    private static String haproxyConfig(Rig rig) throws IOException {
        Path pem = rig.lab.write(
                "haproxy.pem",
                Files.readString(rig.certificate.certificateFile()) + Files.readString(rig.certificate.keyFile()));
        return HAPROXY.formatted(Rig.NAMED, Rig.INSPECTED, pem, rig.lab.ca().file(), Rig.TOKEN);
    }

    private static String[] haproxyCommand(Rig rig, String config) {
        return new String[] {
            "haproxy", "-db", "-f", rig.lab.write("haproxy.cfg", config).toString()
        };
    }

    static Rig netty() throws IOException {
        Rig rig = new Rig("Netty's channels and codec");
        return peer(
                rig,
                "tcp dport 80 redirect to :8080; tcp dport 443 redirect to :8443",
                "http://" + Rig.NAMED,
                System.getProperty("java.home") + "/bin/java",
                "-XX:+UseSerialGC",
                "--enable-native-access=ALL-UNNAMED",
                "--sun-misc-unsafe-memory-access=allow",
                "-Dio.netty.leakDetection.level=disabled",
                "-cp",
                Stream.of(System.getProperty("java.class.path").split(":", -1))
                        .map(entry -> Path.of(entry).toAbsolutePath().toString())
                        .collect(Collectors.joining(":")),
                NettyRelay.class.getName(),
                rig.named.v4());
    }

    static Rig mitmproxy() throws IOException {
        Rig rig = new Rig("mitmproxy");
        return peer(
                rig, "tcp dport 443 redirect to :8080", "https://" + Rig.INSPECTED + "/private", mitmdump(rig, "-q"));
    }

    static String[] mitmdump(Rig rig, String verbosity) {
        return new String[] {
            System.getProperty("postern.tools") + "/mitmproxy/bin/mitmdump",
            verbosity,
            "--mode=transparent",
            "--set=ssl_verify_upstream_trusted_ca=" + rig.lab.ca().file(),
            "--scripts=" + rig.lab.write("addon.py", MITMPROXY_ADDON.formatted(Rig.INSPECTED, Rig.TOKEN))
        };
    }

    static Rig dnsmasq() throws IOException {
        return peer(
                new Rig("dnsmasq"),
                "udp dport 53 redirect to :5353",
                "http://" + Rig.NAMED,
                "dnsmasq",
                "--no-daemon",
                "--port=5353",
                "--no-resolv",
                "--no-hosts",
                "--server=/" + Rig.NAMED + "/" + Lab.RESOLVER_V4,
                "--address=/#/");
    }

    private static Rig peer(Rig rig, String redirects, String url, String... command) {
        rig.lab.pod().sh(REDIRECT.formatted(PEER_GROUP, redirects));
        List<String> words = Stream.concat(
                        Stream.of("setpriv", "--regid", PEER_GROUP, "--clear-groups"), Stream.of(command))
                .toList();
        rig.measuring(rig.background(rig.lab.pod().command(words)));
        Await.until(rig.name, () -> rig.lab.curl("-kf", url).exit() == 0);
        return rig;
    }
}

package dev.postern.control.opensandbox;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.postern.control.state.ControlSnapshot;
import dev.postern.control.telemetry.PostTarget;
import dev.postern.policy.Action;
import dev.postern.policy.Address;
import dev.postern.policy.Rule;
import dev.postern.proxy.ConfigurationException;
import dev.postern.proxy.SidecarConfig;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class OpenSandboxSettingsTest {
    private final List<String> warnings = new ArrayList<>();

    @TempDir
    Path directory;

    @ParameterizedTest
    @CsvSource(delimiter = '|', textBlock = """
            MODE                  | dns+nftables
            MODE                  | nft
            PROFILE               | fast-sandbox
            AUDIT                 | everything
            MITMPROXY_PASSTHROUGH_HOSTS | a.test,b.test
            MITMPROXY_PASSTHROUGH_HOSTS | ["^a[.]test$"]
            RULES                 | {"defaultAction":"block"}
            RULES                 | defaultAction: allow
            MITMPROXY_SCRIPT      | /addon.py
            NAMESERVER_EXEMPT     | 192.0.2.53
            BLOCK_DOH             | true
            BLOCK_DOH_443         | ture
            DOH_BLOCKLIST         | dns.example
            DNS_UPSTREAM          | dns.example
            HTTP_ADDR             | 18080
            DENY_WEBHOOK          | file:///etc/passwd
            UPSTREAM_PROXY_AUTH   | Basic YTpi
            POLICY_FILE           | /etc/ld.so.preload
            POLICY_FILE           | /proc/self/environ
            POLICY_FILE           | /var/egress/x/../rules/deny.always
            POLICY_FILE           | /opt/opensandbox/policy.json
            POLICY_FILE           | /var/run/postern/state/control.json
            POLICY_FILE           | /var
            """)
    void whatCannotBeHonouredStopsTheStartByName(String name, String value) {
        assertThatThrownBy(() -> read(name, value))
                .isInstanceOf(ConfigurationException.class)
                .hasMessageContaining(Variables.PREFIX + name);
    }

    @Test
    void noLinkLeadsAChosenFileIntoTheSidecarsOwn() throws IOException {
        Path state = Files.createDirectory(directory.resolve("state"));
        Path toFolder = Files.createSymbolicLink(directory.resolve("folder"), state);
        Path toFile = Files.createSymbolicLink(directory.resolve("file"), Files.createFile(state.resolve("key")));
        Path dangling = Files.createSymbolicLink(directory.resolve("dangling"), state.resolve("new"));
        for (Path path : List.of(state.resolve("key"), toFolder.resolve("new.json"), toFile, dangling)) {
            for (String variable : List.of("POLICY_FILE", "=OPENSANDBOX_LOG_OUTPUT")) {
                assertThatThrownBy(() -> read(variable, path.toString())).hasMessageContaining("cannot be used");
            }
        }
    }

    @Test
    void thePolicyFileWinsUnlessItIsMissingBlankOrInvalid() throws Exception {
        Path file = directory.resolve("new/policy.json");
        ControlSnapshot start = read("POLICY_FILE", file.toString()).start();
        assertThat(PolicyCopy.load(file, start, warnings::add)).isSameAs(start);
        for (String content : List.of(" \n", "s3cret", "{\"defaultAction\":\"s3cret\"}")) {
            assertThat(PolicyCopy.load(Files.writeString(file, content), start, warnings::add))
                    .isSameAs(start);
        }
        assertThat(warnings.toString()).contains("passed over").doesNotContain("s3cret");
        Files.writeString(file, "{\"defaultAction\":\"allow\"}");
        assertThat(PolicyCopy.load(file, start, warnings::add).document().mode())
                .isEqualTo("allow_all");
    }

    @ParameterizedTest
    @ValueSource(strings = {"dns+nft", "NFT + dns"})
    void fullEnforcementClosesBareAddressesAndDnsOverTls(String mode) throws Exception {
        OpenSandboxSettings settings = read("MODE", mode, "BLOCK_DOH_443", "On", "DOH_BLOCKLIST", "192.0.2.1, ");
        assertThat(settings.start().effectivePolicy().bareAddresses()).isEqualTo(Action.DENY);
        assertThat(settings.blocks()).map(Rule::label).containsExactly("0.0.0.0/0:853", "[::/0]:853", "192.0.2.1:443");
        assertThat(warnings).isEmpty();
    }

    @Test
    void dnsModeIsTheDefaultAndWarns() throws Exception {
        OpenSandboxSettings settings = read("TOKEN", "t", "MITMPROXY_TRANSPARENT", "y", "MAX_RULES", "many");
        assertThat(settings.start().effectivePolicy().bareAddresses()).isEqualTo(Action.ALLOW);
        assertThat(settings.api().vault().unavailable()).contains("dns+nft");
        assertThat(settings.api().maxRules()).isEqualTo(4096);
        assertThat(warnings.toString()).contains("bare address", "MAX_RULES");
    }

    @Test
    void aServiceThatHappensToHaveTheNameDoesNotAskForTheMode() {
        Map<String, String> links = Map.of(
                "OPENSANDBOX_EGRESS_SERVICE_HOST", "10.0.0.1",
                "OPENSANDBOX_EGRESS_API_SERVICE_PORT_HTTP", "80",
                "OPENSANDBOX_EGRESS_PORT", "tcp://10.0.0.1:80",
                "OPENSANDBOX_EGRESS_PORT_80_TCP_ADDR", "10.0.0.1");
        assertThat(OpenSandboxMode.isAskedFor(links)).isFalse();
        assertThat(OpenSandboxMode.isAskedFor(Map.of("OPENSANDBOX_EGRESS_MITMPROXY_PORT", "1")))
                .isTrue();
    }

    @Test
    void theCollectorIsTheFirstThatIsSet() throws Exception {
        String node = "=HOST_IP";
        String base = "=OTEL_EXPORTER_OTLP_ENDPOINT";
        assertThat(read(node, "fd00::1").telemetry().collector())
                .isEqualTo(new PostTarget(false, "fd00::1", 4318, "/v1/metrics", Map.of()));
        assertThat(read(node, "10.0.0.1", base, "https://otel.test/x/", "=OTEL_EXPORTER_OTLP_HEADERS", "k=a%20b+c")
                        .telemetry()
                        .collector())
                .isEqualTo(new PostTarget(true, "otel.test", 443, "/x/v1/metrics", Map.of("k", "a b+c")));
        assertThat(read(base, "http://no.test", "=OTEL_EXPORTER_OTLP_METRICS_ENDPOINT", "http://u:p@m.test:1/m?q")
                        .telemetry()
                        .collector())
                .isEqualTo(new PostTarget(false, "m.test", 1, "/m?q", Map.of("Authorization", "Basic dTpw")));
        assertThat(read(base, "otel:4318").telemetry().collector()).isNull();
    }

    @Test
    void aBadLineInAnAlwaysFileDoesNotVoidTheRest() throws IOException {
        byte[] content = "# comment\n\n a.test \r\nhttp://b.test\n192.0.2.0/24\n*.c.test".getBytes(UTF_8);
        assertThat(AlwaysRules.read(AlwaysRules.DENY, content, warnings::add))
                .map(Rule::label)
                .containsExactly("a.test", "192.0.2.0/24", "*.c.test");
        assertThat(warnings).singleElement().asString().contains("deny.always:4");
        assertThat(AlwaysRules.quietHosts(AlwaysRules.read(AlwaysRules.LOG_SKIP, content, _ -> {})))
                .accepts("a.test", "x.c.test")
                .rejects("c.test");
    }

    @ParameterizedTest
    @CsvSource({
        "PROFILE, sidecar, 0", "REDIRECT_BACKEND, NFT, 0", "REDIRECT_BACKEND, auto, 0", "REDIRECT_BACKEND, iptables, 1",
        "CREDENTIAL_RESOLVER_TIMEOUT, 2, 1", "AUDIT, off, 0", "AUDIT, dns, 0", "AUDIT, conn, 0",
        "MITMPROXY_PASSTHROUGH_HOSTS, [], 0"
    })
    void aVariableWarnsOnlyIfItIsNotFullyHonoured(String name, String value, int count) throws Exception {
        read("MODE", "dns+nft", name, value);

        assertThat(warnings).hasSize(count).allMatch(warning -> warning.startsWith(Variables.PREFIX + name));
    }

    @Test
    void thePortCapDeniesEveryOtherTcpPortAndAnEmptyOneNone() throws IOException {
        assertThat(portCap("# web\r\n443\n\n 8000 - 9000 \n80"))
                .map(Rule::label)
                .containsExactly("0.0.0.0/0:0-79,81-442,444-7999,9001-65535", "[::/0]:0-79,81-442,444-7999,9001-65535");
        assertThat(portCap("# none yet\n")).isEmpty();
    }

    @ParameterizedTest
    @ValueSource(strings = {"0", "65536", "90-80", "80,443", "https", "80-", "443 # web"})
    void aBadLineOfThePortCapIsAnError(String line) {
        assertThatThrownBy(() -> portCap("# ports\n" + line)).hasMessageContaining("line 2");
    }

    @Test
    void withoutVariablesEverySettingOfTheCommandStays() throws ConfigurationException {
        SidecarConfig flags = new SidecarConfig(directory, null, List.of(), SidecarConfig.DNS_TIMEOUT, null, null)
                .withApiServer(Address.parse("10.96.0.1"));

        assertThat(read().upstreams().applyTo(flags, true)).isEqualTo(flags);
    }

    private List<Rule> portCap(String content) throws IOException {
        return AlwaysRules.read(AlwaysRules.PORT_CAP, content.getBytes(UTF_8), warnings::add);
    }

    /** Names and values in turn. A name that starts with = takes no prefix. */
    private OpenSandboxSettings read(String... pairs) throws ConfigurationException {
        Map<String, String> environment = new HashMap<>();
        for (int i = 0; i < pairs.length; i += 2) {
            environment.put(
                    pairs[i].startsWith("=") ? pairs[i].substring(1) : Variables.PREFIX + pairs[i], pairs[i + 1]);
        }
        return OpenSandboxSettings.read(environment, List.of(directory.resolve("state")), warnings::add);
    }
}

package dev.postern.tests.node;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import dev.postern.bundle.PodBundle;
import dev.postern.policy.Credential;
import dev.postern.tests.lab.Await;
import dev.postern.tests.lab.Command;
import dev.postern.tests.lab.Host;
import dev.postern.tests.lab.HttpOrigin;
import dev.postern.tests.lab.Lab;
import dev.postern.tests.lab.LabNode;
import dev.postern.tests.lab.ManyPods;
import dev.postern.tests.lab.SystemClients;
import java.nio.file.Path;
import java.util.Map;
import java.util.Set;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** The agent and its plugin, when the runtime, the controller or the node lets them down. */
class NodeAgentIT {
    private static final String ALLOW = "allow: [allowed.test]";

    private Lab lab;
    private LabNode node;
    private HttpOrigin allowed;
    private Host denied;
    private Path pod;

    @BeforeEach
    void start() {
        lab = Lab.start();
        allowed = lab.host("allowed.test").http(80);
        denied = lab.host("denied.test");
        denied.http(80);
        pod = lab.pod().path();
        node = new LabNode(lab).start();
    }

    @AfterEach
    void close() {
        lab.close();
    }

    @Test
    void callsThatRepeatOrFailLeaveNoOpenPodAndNoGate() {
        lab.curl("http://" + denied.v4()).ok();
        long control = denied.packets();
        node.policy("web", ALLOW).cni("DEL", "web", pod);
        node.cni("ADD", "web", pod).cni("ADD", "web", pod).cni("CHECK", "web", pod);
        assertLocked(control);
        assertThat(gates()).isEqualTo("web");

        node.cni("DEL", "web", pod).cni("DEL", "web", Path.of(""));
        assertThat(gates()).isEmpty();
        assertThat(node.tryCni("CHECK", "web", "web", pod).out()).contains("has no gate");
        assertThat(lab.pod().sh("ip -br link show eth0"))
                .as("the CNI's link is back for its own DEL")
                .contains("DOWN");

        lab.pod()
                .sh(
                        "ip link set eth0 up; ip route add default via 192.0.2.1 dev eth0 onlink; ip link add more up type veth");
        assertThat(node.tryCni("ADD", "web", "second", pod).out()).contains("would bypass the gate");
        assertThat(gates()).isEmpty();
        assertThat(lab.curl("http://" + denied.v4()).exit()).isEqualTo(7);
        assertThat(denied.packets()).isEqualTo(control);

        node.forget("web");
        Await.until("the pod's state to go", () -> node.sh("ls run/pods").isEmpty());
    }

    @Test
    void aSandboxThatCannotOpenFailsTheAddAndKeepsNoGate() {
        node.policy("web", "alow: []");

        assertThat(node.tryCni("ADD", "web", "web", pod).out()).contains("the policy is invalid");

        assertThat(gates()).isEmpty();
        assertThat(lab.curl("http://" + denied.v4()).exit()).isEqualTo(7);
        assertThat(denied.packets()).isZero();
    }

    @Test
    void gatesWhoseDelNeverCameAreCollected() {
        ManyPods pods = new ManyPods(lab, 4);
        node.policy("lost", ALLOW).cni("ADD", "lost", pods.namespace(0));
        node.policy("half", ALLOW).cni("ADD", "half", pods.namespace(1));
        node.policy("again", ALLOW).cni("ADD", "again", pods.namespace(2));
        node.tryCni("ADD", "again", "again-2", pods.namespace(3)).ok();
        assertThat(gates()).isEqualTo("again-2 half lost");

        // What an agent that is killed in the middle of an ADD leaves.
        node.kill().inGate("half", "ip link delete postern0");
        node.sh("touch run/gates/bare run/gates/empty; unshare --net=run/gates/empty true");
        node.start();
        assertThat(gates()).isEqualTo("again-2 lost");

        pods.release();
        Await.until("every namespace to end", () -> gates().isEmpty() && pods.links() == 0);
        assertThat(node.get("/metrics").body()).contains("postern_node_gates 0", "_gates_collected_total 5");
    }

    @Test
    void withNoControllerPodsKeepTheirPolicyAndNoSecretIsStored() {
        HttpOrigin api = lab.host("api.test").https(443);
        String policy = "allow: [allowed.test, {host: api.test, credential: {from: {secret: s, key: k}}}]";
        node.deliver(new PodBundle("lab", "web", "web", 1, policy, "")
                .withSecrets(Map.of(new Credential.FromSecret("s", "k"), "s3cret".getBytes(UTF_8)), Set.of()));
        node.cni("ADD", "web", pod).endController();
        Await.until("the agent to notice", () -> node.get("/metrics").body().contains("controller_connected 0"));
        assertThat(statusOfApi()).isEqualTo("200");
        assertThat(api.requests().getFirst().header("Authorization")).isEqualTo("Bearer s3cret");
        assertThat(node.sh("grep -rls api.test run/pods")).contains("run/pods/web/state/bundle");
        assertThat(node.sh("grep -rls s3cret run/pods stderr decisions.jsonl || true"))
                .isEmpty();

        node.kill();
        assertThat(lab.curl("--max-time", "1", "http://" + denied.v4()).exit()).isNotZero();
        assertThat(node.tryCni("DEL", "web", "web", pod).out()).contains("waits for Postern's agent");
        node.start();

        assertLocked(0);
        assertThat(statusOfApi()).startsWith("50");
        assertThat(api.requests()).hasSize(1);
    }

    @Test
    void aNewAgentStandsByUntilTheOldOneEnds() {
        node.policy("web", ALLOW).cni("ADD", "web", pod);
        Process old = node.agent();
        String authority = trustFile("ca.pem");

        node.standBy();
        assertLocked(0);
        old.destroy();
        node.awaitReady();

        assertThat(old.onExit().join().exitValue()).isZero();
        assertLocked(0);
        assertThat(trustFile("ca.pem")).isEqualTo(authority);
        assertThat(node.sh("cat net.d/lab.conflist")).contains("\"postern\"");
    }

    @Test
    void aPodThatTheControllerDoesNotListIsCutOffAndGetsNoNewGate() {
        node.policy("web", ALLOW).cni("ADD", "web", pod);
        assertLocked(0);

        node.forget("web");

        assertThat(lab.curl("http://allowed.test/").exit()).isNotZero();
        assertThat(allowed.requests()).hasSize(1);
        assertThat(node.tryCni("ADD", "web", "second", pod).out()).contains("has sent no policy");
    }

    @Test
    void thePluginComesBackAndTheAgentIsReadyOnlyWithIt() {
        Await.until("the plugin", () -> node.get("/readyz").status() == 200);

        node.sh("rm bin/postern; printf '{\"cniVersion\": \"1.0.0\", \"name\": \"new\",' >net.d/lab.conflist");
        Await.until("the agent to say why", () -> node.get("/readyz").body().contains("not a whole CNI configuration"));
        node.sh("echo '\"plugins\": [{\"type\": \"bridge\"}]}' >>net.d/lab.conflist");
        Await.until("the plugin", () -> node.get("/readyz").status() == 200);

        assertThat(node.sh("cmp bin/postern postern-cni; cat net.d/lab.conflist"))
                .containsSubsequence("\"new\"", "\"bridge\"", "\"postern\"");
    }

    @Test
    void theInitContainerEndsOnlyBehindAGateAndLeavesTheTrustFiles() throws InterruptedException {
        lab.pod().sh("mkdir -p trust/barrier");
        Command init = lab.workload(
                "busybox",
                "sh",
                System.getProperty("postern.root") + "/egress-sidecar/cli/src/node/postern-await-gate",
                lab.directory() + "/trust/barrier");
        Process ungated = init.start();
        assertThat(ungated.errorReader().lines().findFirst().orElseThrow()).contains("has no gate");
        ungated.destroy();
        assertThat(ungated.waitFor()).isNotZero();
        assertThat(lab.directory().resolve("trust")).isEmptyDirectory();

        lab.host("api.test").https(443);
        SystemClients clients = new SystemClients(lab);
        node.policy("web", "allow: [{host: api.test, http: [GET /]}, " + SystemClients.RULE + "]")
                .cni("ADD", "web", pod);
        init.run().ok();

        assertThat(lab.pod().sh("ip address show tentative")).isEmpty();
        assertThat(lab.pod().sh("ls -A trust | xargs"))
                .isEqualTo("apt.conf barrier bundle.pem ca.pem chromium.json truststore.p12 wgetrc\n");
        lab.workload("curl", "-fsS", "--cacert", "trust/bundle.pem", "https://api.test/")
                .run()
                .ok();
        clients.assertAllFetch(clients.inPod(lab.directory().resolve("trust")));
        assertThat(lab.internet().get(Lab.POD_V4, 18090, "/trust/ca.pem").status())
                .isEqualTo(403);
        assertThat(lab.pod().get("169.254.77.1", 18090, "/trust/../ca.key").status())
                .isEqualTo(404);
    }

    @Test
    void theInitContainerRefusesALinkThatCameAfterTheGate() {
        node.policy("web", ALLOW).cni("ADD", "web", pod);
        lab.pod().sh("mkdir trust; ip link add late up type veth; ip address add 10.9.0.2/24 dev late");
        String script = System.getProperty("postern.root") + "/egress-sidecar/cli/src/node/postern-await-gate";

        Command.Result init =
                lab.workload("busybox", "sh", script, "trust/barrier").run();

        assertThat(init.exit()).isOne();
        assertThat(init.err()).contains("its second link, late, would bypass");
        assertThat(lab.directory().resolve("trust")).isEmptyDirectory();
    }

    @Test
    void aGateThatCannotBeTakenOverPassesNothingAndKeepsTheLatestBundle() {
        denied.http(8080);
        String url = "http://" + denied.v4() + ":8080";
        node.policy("web", "allow: ['%s:8080']".formatted(denied.v4()));
        node.cni("ADD", "web", pod).kill();
        lab.curl(url).ok();

        node.sh("rm run/pods/web/hosts; mkdir run/pods/web/hosts");
        node.start().policy("web", ALLOW);

        Await.until("the gate to close", () -> lab.curl(url).exit() == 7);
        assertThat(node.sh("grep -c allowed.test run/pods/web/state/bundle")).isEqualTo("1\n");
        node.sh("rmdir run/pods/web/hosts");
        Await.until("the gate to open", () -> lab.curl("http://allowed.test/").exit() == 0);
    }

    @Test
    void aNeighbourWithTheGatesInnerLinkLocalAddressDoesNotPassForThePod() {
        node.policy("web", ALLOW).cni("ADD", "web", pod);
        String link = lab.internet().sh("ip -o route get " + Lab.POD_V6).replaceFirst("(?s).* dev (\\S+).*", "$1");
        String ask = """
                ip address add %1$s/64 dev %2$s nodad
                ip route replace %3$s/128 dev %2$s src %1$s
                curl -s -m 3 -o /dev/null -w '%%{http_code}' 'http://[%3$s]:18090/denials' || true
                """;

        assertThat(lab.internet().sh(ask.formatted("fe80::77:9", link, Lab.POD_V6)))
                .isEqualTo("403");
        assertThat(lab.internet().sh(ask.formatted("fe80::77:1", link, Lab.POD_V6)))
                .isEqualTo("000");
    }

    @Test
    void aChangeThatANeighbourLeftNoHeapForIsTriedAgain() {
        node.kill().env("POSTERN_JAVA_OPTIONS", "-Xmn8m -Xmx56m").start();
        node.policy("web", "allow: [denied.test]").cni("ADD", "web", pod);
        node.policy("large", ALLOW).cni("ADD", "large", new ManyPods(lab, 1).namespace(0));
        int hosts = 0;
        while (!node.stderr().contains("not enough free memory")) {
            hosts += 20_000;
            node.policy("large", allowing(hosts));
        }
        node.policy("web", allowing(hosts));
        lab.curl("http://denied.test/").ok();

        node.policy("large", ALLOW);

        Await.until("the change", () -> lab.curl("http://allowed.test/").exit() == 0);
        assertThat(lab.curl("http://denied.test/").exit()).isIn(6, 7);
    }

    private static String allowing(int hosts) {
        return IntStream.range(0, hosts)
                .mapToObj(i -> ",\"h" + i + ".test\"")
                .collect(Collectors.joining("", "{\"allow\":[\"allowed.test\"", "]}"));
    }

    private void assertLocked(long packetsBefore) {
        assertThat(lab.curl("http://allowed.test/").ok()).contains("hello");
        for (String host : new String[] {"denied.test", denied.v4(), "[" + denied.v6() + "]"}) {
            assertThat(lab.curl("http://" + host).exit()).isIn(6, 7);
        }
        assertThat(denied.packets()).isEqualTo(packetsBefore);
    }

    private String statusOfApi() {
        return lab.curl("--insecure", "-o", "/dev/null", "-w", "%{http_code}", "https://api.test/")
                .ok();
    }

    private String trustFile(String name) {
        return lab.workload("curl", "-fsS", "http://169.254.77.1:18090/trust/" + name)
                .run()
                .ok();
    }

    private String gates() {
        return node.sh("ls run/gates | xargs").strip();
    }
}

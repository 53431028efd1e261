package dev.postern.injector.webhook;

import static dev.postern.injector.Fixtures.yaml;
import static dev.postern.injector.webhook.Reviews.creation;
import static dev.postern.injector.webhook.Reviews.pod;
import static dev.postern.injector.webhook.Reviews.variables;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import dev.postern.injector.InjectorConfig;
import dev.postern.injector.InjectorException;
import dev.postern.injector.pod.JsonTrees;
import dev.postern.injector.pod.Names;
import dev.postern.injector.pod.PodDocument;
import dev.postern.injector.pod.PodJson;
import dev.postern.injector.pod.Scope;
import dev.postern.policy.Credential;
import java.util.Collections;
import java.util.HashMap;
import java.util.Map;
import java.util.Objects;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class InjectionTest {
    private static final String TRUST_OPTION = "-Djavax.net.ssl.trustStore=/var/run/postern/trust/truststore.p12";

    private final Reviews reviews = new Reviews();

    @ParameterizedTest
    @CsvSource({"'', true", "false, false"})
    void theStartupProbeCanGoAndTheHookStays(String setting, boolean probed) throws InjectorException {
        Map<String, String> environment = new HashMap<>(Map.of("POSTERN_SIDECAR_STARTUP_PROBE", setting));
        Stream.of("NAMESPACE", "NAME", "REPLICA", "SIDECAR_IMAGE")
                .forEach(key -> environment.put("POSTERN_" + key, "x"));

        JsonNode sidecar = new Reviews(InjectorConfig.read(environment, "nameserver 10.96.0.10")
                        .sidecar())
                .inject(pod("", "", ""))
                .at("/spec/initContainers/0");

        assertThat(sidecar.has("startupProbe")).isEqualTo(probed);
        assertThat(sidecar.at("/lifecycle/postStart").isObject()).isTrue();
    }

    @Test
    void theSidecarComesFirstAndAloneHasNetAdmin() {
        ObjectNode pod = reviews.inject(pod("", "initContainers: [{name: setup}]", ""));

        JsonNode sidecar = pod.at("/spec/initContainers/0");
        assertThat(JsonTrees.text(sidecar, "/name")).isEqualTo("postern");
        assertThat(JsonTrees.text(sidecar, "/restartPolicy")).isEqualTo("Always");
        assertThat(JsonTrees.text(sidecar, "/startupProbe/httpGet/path")).isEqualTo("/readyz");
        assertThat(sidecar.at("/securityContext/capabilities")).isEqualTo(yaml("{drop: [ALL], add: [NET_ADMIN]}"));
        assertThat(sidecar.at("/securityContext/readOnlyRootFilesystem").asBoolean())
                .isTrue();
        assertThat(variables(sidecar))
                .containsEntry("POSTERN_UPSTREAM_PROXY", "http://proxy.test:3128")
                .containsEntry("POSTERN_NO_PROXY", ".corp.test")
                .containsKeys("POSTERN_POLICY", "POSTERN_GUARDRAIL", "POSTERN_UPSTREAM_CA");
        for (String container : new String[] {"/spec/initContainers/1", "/spec/containers/0"}) {
            assertThat(pod.at(container + "/securityContext")).isEqualTo(yaml("capabilities: {drop: [NET_RAW]}"));
        }
        assertThat(JsonTrees.text(pod, "/spec/imagePullSecrets/0/name")).isEqualTo("registry");
        assertThat(reviews.judge(pod, Scope.ENABLED)).isEmpty();
    }

    @Test
    void secretsGoToTheSidecarAndPlaceholdersToTheWorkload() {
        ObjectNode pod = reviews.inject(pod("", "", "env: [{name: GITHUB_TOKEN, value: real}]"));

        assertThat(pod.at("/spec/volumes").findParents("secretName"))
                .containsExactly(yaml("{secretName: github, optional: true, defaultMode: 256}"));
        assertThat(pod.at("/spec/initContainers/0").findValuesAsText("mountPath"))
                .contains("/var/run/postern/secrets/github");
        assertThat(pod.at("/spec/containers/0/volumeMounts"))
                .contains(yaml("{name: postern-trust, mountPath: /var/run/postern/trust, readOnly: true}"))
                .allMatch(mount -> mount.path("name").asText().equals("postern-trust"));
        assertThat(variables(pod.at("/spec/containers/0")))
                .containsEntry("GITHUB_TOKEN", Credential.PLACEHOLDER)
                .containsEntry("SSL_CERT_FILE", "/var/run/postern/trust/bundle.pem");
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', textBlock = """
            a.test | | | 0
            a.test | postern.dev/trust-chromium: "true" | | 2
            {host: a.test, access: read} | | | 2
            {host: a.test, http: [GET /]} | | | 2
            {host: a.test, git: [{repo: a/b}]} | | | 2
            {host: a.test, mcp: {path: /}} | | | 2
            {host: a.test, graphql: {path: /}} | | | 2
            {host: a.test, credential: {from: {secret: s, key: k}}} | | | 2
            {host: a.test, access: read} | postern.dev/trust-chromium: "false" | | 0
            {host: a.test, access: read} | | {name: own, mountPath: /etc/chromium/} | 1
            {host: a.test, access: read} | | {name: own, mountPath: /etc/chrom} | 2
            """)
    void chromiumGetsItsPolicyFileWhereItIsNeededAndCanBeMounted(
            String rule, @Nullable String annotation, @Nullable String mount, int files) {
        reviews.define("default", "allow: [" + rule + "]");

        ObjectNode pod = reviews.inject(pod(
                "annotations: {" + Objects.toString(annotation, "") + "}",
                "",
                "volumeMounts: [" + Objects.toString(mount, "") + "]"));

        assertThat(pod.at("/spec/containers/0").findValuesAsText("subPath"))
                .isEqualTo(Collections.nCopies(files, "chromium.json"));
        assertThat(reviews.inject(pod)).isEqualTo(pod);
        assertThat(reviews.judge(pod, Scope.ENABLED)).isEmpty();
    }

    @Test
    void aContainersOwnSettingsForAptAreKept() {
        ObjectNode pod = reviews.inject(pod("", "", "env: [{name: APT_CONFIG, value: /own.conf}]"));

        assertThat(variables(pod.at("/spec/containers/0")))
                .containsEntry("APT_CONFIG", "/own.conf")
                .containsEntry("SYSTEM_WGETRC", "/var/run/postern/trust/wgetrc");
    }

    @Test
    void unknownFieldsSurviveAndASecondPassChangesNothing() {
        ObjectNode once = reviews.inject(pod(
                "future: 1", "future: [2], initContainers: [{name: i, future: 3}]", "future: {big: 9007199254740993}"));

        assertThat(once.findValues("future").toString()).isEqualTo("[1, [2], 3, {\"big\":9007199254740993}]");
        assertThat(reviews.admission.mutate(creation(once), Scope.ENABLED)).isEqualTo(AdmissionAnswer.ALLOW);
    }

    @Test
    void reinvocationCoversWhatOthersAddedAndKeepsTheirLimits() {
        ObjectNode pod = reviews.inject(pod("", "", ""));
        pod.withObject("/spec/initContainers/0/resources/limits").put("cpu", "1");
        pod.withObject("/spec/initContainers/0").put("imagePullPolicy", "Always");
        pod.withArray("/spec/initContainers/0/env").add(yaml("{name: AWS_ROLE_ARN, value: x}"));
        pod.withArray("/spec/initContainers").insert(0, yaml("name: vault-agent"));
        assertThat(reviews.judge(pod, Scope.ENABLED)).hasSize(2);

        ObjectNode again = reviews.inject(pod);

        assertThat(again.at("/spec/initContainers").valueStream().map(c -> JsonTrees.text(c, "/name")))
                .containsExactly("postern", "vault-agent");
        assertThat(JsonTrees.text(again, "/spec/initContainers/0/resources/limits/cpu"))
                .isEqualTo("1");
        assertThat(JsonTrees.text(again, "/spec/initContainers/0/imagePullPolicy"))
                .isEqualTo("Always");
        assertThat(reviews.judge(again, Scope.ENABLED)).isEmpty();
    }

    @Test
    void whatTheCreatorForgedIsOverwritten() {
        ObjectNode forged = pod(
                "annotations: {postern.dev/policy-document: 'default: allow', postern.dev/seal: x},"
                        + " labels: {postern.dev/sidecar: egress}",
                "initContainers: [{name: postern, image: mine, command: [sleep]}],"
                        + " volumes: [{name: postern-state, hostPath: {path: /}}, {name: postern-secret-9}]",
                "");

        assertThat(reviews.inject(forged, Scope.LABELLED)).isEqualTo(reviews.inject(pod("", "", "")));
        assertThat(reviews.admission.mutate(creation(forged), Scope.LABELLED).warnings())
                .anyMatch(warning -> warning.contains("was replaced"));
    }

    @ParameterizedTest
    @CsvSource({"absent, does not exist", "broken, is invalid"})
    void aPolicyThatCannotBeUsedDeniesAllAndWarns(String name, String warning) {
        reviews.define("broken", "alow: [a.test]");
        ObjectNode pod = pod("labels: {postern.dev/policy: " + name + "}", "", "");

        AdmissionAnswer answer = reviews.admission.mutate(creation(pod), Scope.LABELLED);

        assertThat(answer.warnings()).singleElement().asString().contains(name, warning, "all egress is denied");
        assertThat(new PodJson(Reviews.patched(pod, answer)).annotation(Names.POLICY_ANNOTATION))
                .isEqualTo(PodDocument.denyAll(name).text());
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', textBlock = """
            env: [{name: JAVA_TOOL_OPTIONS, value: -Xmx1g}]                           | JAVA_TOOL_OPTIONS | '-Xmx1g '
            env: [{name: JAVA_TOOL_OPTIONS, value: -Xmx1g}], envFrom: [{prefix: A}]   | JAVA_TOOL_OPTIONS | '-Xmx1g '
            env: [{name: JAVA_TOOL_OPTIONS, valueFrom: {configMapKeyRef: {key: k}}}]  | _JAVA_OPTIONS     | ''
            envFrom: [{configMapRef: {name: c}}]                                      | _JAVA_OPTIONS     | ''
            envFrom: [{prefix: A}], env: [{name: _JAVA_OPTIONS, valueFrom: {a: b}}]   | JDK_JAVA_OPTIONS  | ''
            """)
    void theWorkloadsOwnJvmOptionsAreKept(String container, String variable, String kept) {
        ObjectNode original = pod("", "", container);
        ObjectNode pod = reviews.inject(reviews.inject(original));

        JsonNode app = pod.at("/spec/containers/0");
        assertThat(variables(app).get(variable)).startsWith(kept + TRUST_OPTION);
        assertThat(app.toString()).containsOnlyOnce(TRUST_OPTION);
        assertThat(app.findValues("valueFrom")).isEqualTo(original.findValues("valueFrom"));
    }

    @ParameterizedTest
    @CsvSource({"8.8.8.8,", "10.96.0.10,", "203.0.113.66, 10.96.0.10"})
    void aPodCannotBringAResolverOfItsOwn(String nameserver, String upstream) {
        ObjectNode pod = reviews.inject(pod("", "dnsPolicy: None, dnsConfig: {nameservers: [" + nameserver + "]}", ""));

        assertThat(variables(pod.at("/spec/initContainers/0")).get("POSTERN_DNS_UPSTREAM"))
                .isEqualTo(upstream);
    }

    @Test
    void tuningReachesTheSidecarAsText() {
        assertThat(variables(reviews.inject(pod("", "", "")).at("/spec/initContainers/0")))
                .containsEntry("POSTERN_DENIAL_NOTE", "Ask $$(US)");
    }

    @Test
    void anOpenSandboxPodIsMended() {
        ObjectNode original = pod("", """
                initContainers: [{name: execd-installer, securityContext: {privileged: true},
                  args: ['set -e; echo 1 > /proc/sys/net/ipv6/conf/all/disable_ipv6 && cp a b']}],
                containers: [{name: egress, image: theirs, command: [sh], securityContext: {privileged: true},
                  env: [{name: OPENSANDBOX_EGRESS_TOKEN, value: t}, {name: POSTERN_GUARDRAIL, value: /dev/null},
                        {name: LD_PRELOAD, value: /x}],
                  ports: [{name: egress-api, containerPort: 18080}], readinessProbe: {periodSeconds: 1},
                  volumeMounts: [{name: bin, mountPath: /opt/opensandbox}, {name: bin, mountPath: /opt/postern},
                                 {name: bin, mountPath: /opt/opensandbox/../postern}]}]
                """, "securityContext: {capabilities: {drop: [NET_ADMIN]}}");

        AdmissionAnswer answer = reviews.admission.mutate(creation(original), Scope.OPENSANDBOX);
        ObjectNode pod = Reviews.patched(original, answer);

        JsonNode sidecar = pod.at("/spec/initContainers/0");
        assertThat(JsonTrees.text(sidecar, "/name") + " " + JsonTrees.text(sidecar, "/image"))
                .isEqualTo("egress postern:1");
        assertThat(sidecar.toString())
                .contains("egress-api", "readinessProbe", "\"/opt/opensandbox\"", "postern-state")
                .doesNotContain("privileged", "LD_PRELOAD", "/opt/postern", "..");
        assertThat(sidecar.has("command")).isFalse();
        assertThat(variables(sidecar))
                .doesNotContainKeys("POSTERN_POLICY", "POSTERN_TRUST_DIR")
                .containsEntry("OPENSANDBOX_EGRESS_TOKEN", "t")
                .containsEntry("POSTERN_GUARDRAIL", "/var/run/postern/config/guardrail");
        assertThat(JsonTrees.text(pod, "/spec/initContainers/1/args/0"))
                .isEqualTo("set -e; echo 1 > /dev/null && cp a b");
        assertThat(JsonTrees.objects(pod.at("/spec/containers")))
                .extracting(app -> app.deepCopy().<ObjectNode>without("volumeMounts"))
                .containsExactly(
                        yaml("{name: app, image: app, securityContext: {capabilities: {drop: [NET_ADMIN, NET_RAW]}}}"));
        assertThat(answer.warnings().toString())
                .contains("in place of theirs", "LD_PRELOAD", "/opt/postern", "command");
        assertThat(reviews.judge(pod, Scope.OPENSANDBOX)).isEmpty();
        assertThat(reviews.admission.mutate(creation(pod), Scope.OPENSANDBOX)).isEqualTo(AdmissionAnswer.ALLOW);
    }

    @Test
    void anOpenSandboxPodWithNoSidecarIsLeftAloneButNotInSilence() {
        AdmissionAnswer answer = reviews.admission.mutate(creation(pod("", "", "")), Scope.OPENSANDBOX);

        assertThat(answer.patch()).isEmpty();
        assertThat(answer.warnings()).singleElement().asString().contains("not filtered");
        assertThat(reviews.judge(pod("", "", ""), Scope.OPENSANDBOX)).isEmpty();
    }
}

package dev.postern.tests.kubernetes;

import static dev.postern.tests.kubernetes.AdmissionIT.assertRefused;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.MappingIterator;
import com.fasterxml.jackson.dataformat.yaml.YAMLMapper;
import dev.postern.tests.cluster.Helm;
import dev.postern.tests.cluster.Output;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;

/** The chart's templates, with no cluster. */
class ChartIT {
    private static final String EVERYTHING = """
            global: {imageRegistry: mirror.test, imagePullSecrets: [a, {name: b}]}
            injector: {certificate: {certManager: {enabled: true}}}
            metrics: {podMonitor: {enabled: true}, alerts: {enabled: true}, dashboard: {enabled: true}}
            guardrail: {deny: ["$(HOME)"]}
            node: {enabled: true}
            """;

    @ParameterizedTest
    @EnumSource
    void twoRendersAreIdentical(Helm helm) {
        for (String values : new String[] {"{}", EVERYTHING}) {
            assertThat(render(helm, values).ok())
                    .isEqualTo(render(helm, values).ok())
                    .doesNotContain("caBundle:");
        }
    }

    @Test
    void theInjectorMayReadSecretsAndRequestTokensOnlyWhereItIsAsked() {
        String[] rights = {"serviceaccounts/token", "namespace: \"team-a\""};

        assertThat(render(Helm.V4, "{}").ok())
                .doesNotContain(rights)
                .containsOnlyOnce("name: postern-injector-secrets");
        assertThat(render(Helm.V4, "{secretNamespaces: [team-a], serviceAccountTokens: {audiences: [a.test]}}")
                        .ok())
                .contains(rights);
    }

    @Test
    void optionalPartsAppearOnlyWhenAskedFor() {
        String[] parts = {
            "kind: PodMonitor",
            "kind: PrometheusRule",
            "grafana_dashboard",
            "kind: Certificate",
            "kind: DaemonSet",
            "cert-manager.io/inject-ca-from: system/postern-injector",
            "value: \"mirror.test/postern:",
            "value: \"a,b\"",
            "$$(HOME)"
        };

        assertThat(render(Helm.V4, EVERYTHING).ok()).contains(parts);
        assertThat(render(Helm.V4, "{}").ok()).doesNotContain(parts).contains("helm.sh/resource-policy: keep");
        assertThat(render(Helm.V4, "admissionPolicy: {keep: false}").ok()).doesNotContain("resource-policy");
        assertThat(render(Helm.V4, "{}").ok()).doesNotContain("STARTUP_PROBE");
        assertThat(render(Helm.V4, "sidecar: {startupProbe: false}").ok()).contains("STARTUP_PROBE");
        assertThat(render(Helm.V4, "probe: {enabled: false}").ok())
                .doesNotContain("helm.sh/hook: test", "\nkind: EgressPolicy");
        assertThat(render(Helm.V4, "injector: {enabled: false}").ok())
                .doesNotContain("admissionregistration", "kind: Deployment")
                .contains("helm.sh/hook: test");
    }

    @Test
    void aksIsToldToLeaveTheSelectorsAlone() throws IOException {
        for (String values : new String[] {"{}", EVERYTHING}) {
            for (String kind : List.of("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")) {
                assertThat(object(kind, values)
                                .at("/metadata/annotations/admissions.enforcer~1disabled")
                                .textValue())
                        .isEqualTo("true");
            }
        }
    }

    /** Otherwise the second would sign what some other webhook did. */
    @Test
    void theWebhookForDefaultsRunsOnlyStraightAfterAnInjection() throws IOException {
        JsonNode webhooks = object("MutatingWebhookConfiguration", "{}").path("webhooks");

        assertThat(webhooks).hasSize(11);
        assertThat(webhooks.get(10).path("name").asText()).isEqualTo("bind.grants.postern.dev");
        for (int i = 0; i < 10; i += 2) {
            JsonNode inject = webhooks.get(i);
            JsonNode defaults = webhooks.get(i + 1);
            assertThat(inject.at("/clientConfig/service/path").asText()).startsWith("/mutate/");
            assertThat(inject.path("failurePolicy").asText()).isEqualTo("Fail");
            assertThat(defaults.at("/clientConfig/service/path").asText()).isEqualTo("/seal-defaults");
            for (String field :
                    List.of("namespaceSelector", "objectSelector", "matchConditions", "reinvocationPolicy")) {
                assertThat(defaults.path(field)).as(field).isEqualTo(inject.path(field));
            }
        }
    }

    @Test
    void theInjectorCanListenOnTheHostsNetwork() throws IOException {
        JsonNode deployment = object("Deployment", "injector: {hostNetwork: true, port: 10260}");
        JsonNode pod = deployment.at("/spec/template/spec");

        assertThat(pod.path("hostNetwork").asBoolean()).isTrue();
        assertThat(pod.path("dnsPolicy").asText()).isEqualTo("ClusterFirstWithHostNet");
        assertThat(pod.at("/containers/0/ports/0/containerPort").asInt()).isEqualTo(10260);
        assertThat(pod.at("/containers/0/env").toString()).contains("POSTERN_INJECTOR_PORT\",\"value\":\"10260");
        assertThat(deployment.at("/spec/strategy/rollingUpdate/maxUnavailable").asInt())
                .isOne();
        assertThat(render(Helm.V4, "{}").ok()).doesNotContain("hostNetwork", "dnsPolicy");
    }

    @Test
    void theAgentMountsTheNodesFoldersAndOnlyItAdmitsGatedPods() throws IOException {
        String values = "node: {enabled: true, cniBinDir: /home/kubernetes/bin, disableCheck: true}";
        JsonNode pod = object("DaemonSet", values).at("/spec/template/spec");

        assertThat(pod.path("volumes").findValuesAsText("path")).contains("/home/kubernetes/bin", "/etc/cni/net.d");
        assertThat(pod.at("/containers/0/args").toString()).contains("--disable-check");
        assertThat(render(Helm.V4, values).ok()).doesNotContain("-no-gates");
        assertThat(render(Helm.V4, "{}").ok()).contains("-no-gates");
    }

    /** Flux drops the links of a repository, and then builds the dependencies that a chart lacks. */
    @Test
    void theChartBuildsFromACopyWithoutLinks(@TempDir Path copy) {
        Output.of("sh", "-ec", "find charts -type f -exec cp --parents -t \"$0\" {} +", copy.toString())
                .ok();
        String chart = copy.resolve(Release.CHART).toString();

        Helm.V4.offline("", "dependency", "build", "--skip-refresh", chart).ok();

        assertThat(Helm.V4
                        .offline("", "template", Release.NAME, chart, "--namespace=system")
                        .ok())
                .isEqualTo(render(Helm.V4, "{}").ok());
    }

    @Test
    void clusterPoliciesComeFromValuesAndTheRolesAreBoundToNobody() throws IOException {
        assertThat(object("ClusterEgressPolicy", "clusterPolicies: [{name: c, spec: {within: []}}]")
                        .path("spec"))
                .hasToString("{\"within\":[]}");
        String rendered = render(Helm.V4, "{}").ok();
        for (String role : List.of("postern-policy-author", "postern-granter", "postern-viewer")) {
            assertThat(rendered).containsOnlyOnce(role).contains("kind: ClusterRole\nmetadata:\n  name: " + role);
        }
    }

    @Test
    void valuesMayHaveRawRulesAndInnerWildcards() {
        assertThat(render(Helm.V4, """
                        guardrail: {deny: ["*-eu.a.test", {host: "s3.*.a.test"}]}
                        policies: [{name: p, spec: {allow: [{host: "b-*.test", protocol: raw}]}}]
                        """).ok()).contains("*-eu.a.test", "s3.*.a.test", "b-*.test", "raw");
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', textBlock = """
            guardrails: {deny: [a.test]}                                     | guardrails
            guardrail: {allow: [a.test]}                                     | allow
            sidecar: {upstreamProxy: "http://user:password@proxy.test:3128"} | upstreamProxy
            sidecar: {guaranteedCPU: lots}                                   | guaranteedCPU
            sidecar: {guaranteedCPU: 0}                                      | guaranteedCPU
            node: {cniBinDir: opt/cni}                                       | cniBinDir
            node: {runDir: /run}                                             | runDir
            {node: {enabled: true}, injector: {enabled: false}}              | needs injector.enabled
            secretNamespaces: ["*"]                                          | secretNamespaces
            serviceAccountTokens: {audiences: ["a,b"]}                       | audiences
            injector: {port: 443}                                            | port
            sidecar: {noProxy: [a.test]}                                     | no effect
            injector: {certificate: {certManager: {issuerRef: {name: a}}}}   | no effect
            policies: [{name: a}]                                            | spec
            clusterPolicies: [{name: a, spec: {}}, {name: a, spec: {}}]      | defined twice
            policies: [{name: a, spec: {}}, {name: a, spec: {}}]             | defined twice
            """)
    void badValuesStopTheRender(String values, String cause) {
        assertRefused(render(Helm.V4, values), cause);
    }

    private static JsonNode object(String kind, String values) throws IOException {
        try (MappingIterator<JsonNode> objects = new YAMLMapper()
                .readerFor(JsonNode.class)
                .readValues(render(Helm.V4, values).ok())) {
            return objects.readAll().stream()
                    .filter(object -> object.path("kind").asText().equals(kind))
                    .findFirst()
                    .orElseThrow();
        }
    }

    static Output render(Helm helm, String values) {
        return helm.offline(values, "template", Release.NAME, Release.CHART, "--namespace=system", "--values=-");
    }
}

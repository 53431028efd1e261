package dev.postern.injector.pod;

import static dev.postern.injector.Fixtures.yaml;
import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.stream.Collectors.joining;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import dev.postern.policy.Address;
import dev.postern.policy.Decider;
import dev.postern.policy.Flow;
import dev.postern.policy.Policy;
import dev.postern.policy.Protocol;
import dev.postern.policy.Route;
import dev.postern.policy.Rule;
import dev.postern.policy.Surroundings;
import dev.postern.policy.Verdict;
import dev.postern.policy.parse.InvalidPolicyException;
import dev.postern.policy.parse.PolicyParser;
import dev.postern.policy.parse.Preset;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.Random;
import java.util.Set;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class DowngradeTest {
    private static final List<String> TARGETS = List.of(
            "*-eu.a.test",
            "s3.*.a.test",
            "*.s3.*.test",
            "s3.*",
            "*.a.test",
            "*.eu.a.test",
            "*.test",
            "*",
            "x-eu.a.test",
            "0.0.0.0/0");
    private static final List<String> HOSTS =
            List.of("x-eu.a.test", "y-eu.a.test", "s3.eu.a.test", "b.s3.a.test", "s3.test", "other.a.test", "b.test");
    private static final List<String> NEW_IN_CREDENTIALS =
            List.of(("prefix accessKeyId secretAccessKey sessionToken role stsUrl"
                            + " oauth2 tokenUrl clientId clientSecret scopes audience subjectToken subjectTokenType serviceAccountToken command")
                    .split(" ", -1));
    private static final List<String> PORTS =
            List.of("", "", ", ports: [443]", ", ports: [22, 80]", ", ports: [443], protocol: udp");
    private static final List<String> OPTIONS = List.of(
            "",
            ", protocol: raw",
            ", direct: true",
            ", private: true",
            ", http: ['GET /**']",
            ", http: ['GET /**', 'POST /**']",
            ", access: read",
            ", mcp: {path: /}",
            ", graphql: {path: /}",
            ", credential: {from: {secret: s, key: k}, as: query, name: k}",
            ", credential: {from: {secret: s, key: k}}");

    @ParameterizedTest
    @CsvSource(delimiter = '|', textBlock = """
            allow: [a.test, {host: b.test, ports: [443], protocol: raw}] | allow: [a.test, {host: b.test, ports: [443], protocol: tcp}]
            allow: [[{preset: npm}], '*-eu.a.test', x.a.test]            | allow: [{preset: npm}, x.a.test]
            allow: ['*.a.test', '*-eu.a.test:22']                        | allow: ['*.a.test']
            allow: ['*.a.test', {host: 's3.*.a.test', http: [GET /**]}]  | {allow: ['*.a.test'], deny: [{host: '*.a.test', ports: '80, 443', protocol: tcp}]}
            {default: allow, deny: '*-eu.a.test', expect: {deny: x-eu.a.test}} | {default: allow, deny: [{host: '*.a.test'}]}
            {mode: audit, deny: [b.test, 's3.*.a.test:123/udp']}         | {mode: audit, deny: [b.test, {host: '*.a.test', ports: '123', protocol: udp}]}
            allow: [{host: a.test, reason: why}, {host: b.test, maxUpload: 1MiB}] | allow: [{host: a.test}]
            allow: [a.test, {host: 192.0.2.0/24, expires: '2127-01-01T00:00:00Z'}] | allow: [a.test]
            allow: ['*.a.test', {host: x.a.test, maxUpload: 1MiB}]       | {allow: ['*.a.test'], deny: [{host: x.a.test, ports: '80, 443', protocol: tcp}]}
            deny: [{preset: npm, expires: '2127-01-01T00:00:00Z'}]       | deny: [{preset: npm}]
            allow: {preset: [npm, ghcr], reason: why} | allow: [{preset: npm}, ghcr.io, pkg-containers.githubusercontent.com]
            allow: [a.test, {preset: ghcr, access: read}] | allow: [a.test]
            {default: allow, allow: {preset: openai, access: read}} | {default: allow, deny: [{host: api.openai.com, ports: '80, 443', protocol: tcp}]}
            deny: [{preset: [openai, npm], expires: '2127-01-01T00:00:00Z'}] | deny: [api.openai.com, {preset: npm}]
            {maxUpload: 1MiB, allow: [a.test]}                           | {}
            allow: [{host: a.test, credential: [{from: {secret: s, key: k}}]}] | allow: [{host: a.test, credential: {from: {secret: s, key: k}}}]
            {default: allow, deny: ['api.*']}                            | {}
            """)
    void rewritesOnlyWhatItMust(String spec, String older) {
        assertThat(yaml(downgrade(spec).document().text()).path("spec")).isEqualTo(yaml(older));
    }

    /** Without its credential, a rule would let the workload send one of its own. */
    @ParameterizedTest
    @ValueSource(
            strings = {
                "{from: {secret: s, key: k}, as: query, name: k}",
                "{from: {secret: s, key: k}, as: header, name: k, prefix: p}",
                "[{from: {secret: s, key: k}}, {from: {secret: s, key: k}, as: header, name: k}]",
                "{from: {serviceAccountToken: {audience: a}}}",
                "{from: {oauth2: {tokenUrl: 'https://id.test', clientId: c, clientSecret: {secret: s, key: k}}}}",
                "{as: aws, accessKeyId: {secret: s, key: i}, secretAccessKey: {secret: s, key: k}}"
            })
    void aHostWithANewKindOfCredentialIsClosed(String credential) {
        rewritesOnlyWhatItMust(
                "allow: ['*.a.test', {host: x.a.test, ports: [443], credential: " + credential + "}]",
                "{allow: ['*.a.test'], deny: [{host: x.a.test, ports: '443', protocol: tcp}]}");
    }

    @Test
    void aPolicyInTheFirstSyntaxNeedsNone() {
        assertThat(compile("{allow: ['*.a.test', {host: raw.test, http: ['GET /a/*']}]}")
                        .downgrade())
                .isNull();
    }

    @Test
    void aDowngradedGuardrailIsStillAGuardrail() throws InvalidPolicyException {
        byte[] text =
                downgrade("deny: ['*-eu.a.test', 10.0.0.0/8]").document().text().getBytes(UTF_8);

        assertThat(PolicyParser.parseGuardrail("guardrail", text).policy().deny())
                .extracting(Rule::label)
                .containsExactly("*.a.test", "10.0.0.0/8");
    }

    @Test
    void noGeneratedPolicyGetsWider() throws InvalidPolicyException {
        Random random = new Random(1);
        int compared = 0;
        while (compared < 500) {
            String spec = "{default: %s, allow: [%s], deny: [%s]}"
                    .formatted(
                            random.nextInt(4) == 0 ? "allow" : "deny",
                            rules(random, 1 + random.nextInt(3), OPTIONS),
                            rules(random, random.nextInt(2), List.of("", ", http: [POST /]")));
            PodDocument original = compile(spec);
            if (original.downgrade() != null) {
                PodDocument older = original.downgrade().document();
                assertThat(older.text()).as(spec).doesNotContainPattern("\"raw\"|[^\"/*]\\*|\"\\*[^.]");
                assertNoWider(spec, decider(older), decider(original));
                compared++;
            }
        }
    }

    /** A field that is added here needs a case in {@link Downgrade}, since older sidecars refuse it. */
    @Test
    void theSyntaxHasNothingThatDowngradeDoesNotKnow() throws IOException {
        JsonNode schema = JsonTrees.MAPPER.readTree(
                Path.of("../../docs/policy.schema.json").toFile());
        // These never reach an older sidecar, which OlderSidecar gives only denies.
        schema.withObjectProperty("definitions").remove(List.of("clusterPolicy", "selector", "grant"));
        List<String> fields = new ArrayList<>();
        collectFields(schema, fields);
        // The controller writes plain rules for it, and for the preset kubernetes-api.
        fields.removeIf("service"::equals);

        assertThat(fields)
                .contains("host", "credential")
                .filteredOn(field -> !NEW_IN_CREDENTIALS.contains(field))
                .isSubsetOf(
                        ("apiVersion kind formatVersion metadata name spec status mode default allow deny expect host"
                                        + " ports protocol private direct http credential preset from as username expose secret key file env defaultAction egress action target"
                                        + " access git repo push delete mcp graphql path tools methods mutations"
                                        + " maxUpload expires reason")
                                .split(" ", -1));
    }

    @Test
    void aPresetThatAnOlderSidecarLacksBecomesItsHostsAndNeedsNoNewPod() throws InvalidPolicyException {
        List<String> first = List.of(
                "pypi npm maven go cargo debian github huggingface kubernetes-api eks-pod-identity".split(" ", -1));
        PodEquipment olderPod = new PodEquipment(Set.of(), Set.of(), Set.of(), true, Set.of());
        for (Preset preset :
                Preset.ALL.stream().filter(each -> !first.contains(each.name())).toList()) {
            for (String list : List.of("allow", "deny")) {
                PodDocument original = compile(list + ": {preset: " + preset.name() + "}");
                String older = original.readableBy(olderPod).text();

                assertThat(older).doesNotContain("preset");
                assertThat(meaning(older)).isNotEmpty().isEqualTo(meaning(original.text()));
                assertThat(original.lackingIn(olderPod, false)).isEmpty();
            }
        }
    }

    private static List<String> meaning(String text) throws InvalidPolicyException {
        Policy policy = PolicyParser.parse("p", text.getBytes(UTF_8)).policy();
        return Stream.concat(policy.allow().stream(), policy.deny().stream())
                .map(rule -> policy.allow().size() + " " + rule.target() + " " + rule.ports() + " " + rule.protocols())
                .toList();
    }

    private static void collectFields(JsonNode schema, List<String> fields) {
        schema.path("properties").fieldNames().forEachRemaining(fields::add);
        schema.forEach(part -> collectFields(part, fields));
    }

    private static void assertNoWider(String spec, Decider older, Decider original) {
        for (String host : HOSTS) {
            if (older.lookup(host) instanceof Verdict.Pass) {
                assertThat(original.lookup(host))
                        .as("%s: lookup of %s", spec, host)
                        .isInstanceOf(Verdict.Pass.class);
            }
            for (Flow flow : flows(host)) {
                for (String method : List.of("GET", "POST")) {
                    if (older.request(flow, method, "/") instanceof Verdict.Allow got) {
                        assertThat(original.request(flow, method, "/"))
                                .as("%s: %s %s gets %s", spec, method, flow, got)
                                .matches(verdict -> verdict instanceof Verdict.Allow meant && isNoWider(got, meant));
                    }
                }
            }
        }
    }

    private static boolean isNoWider(Verdict.Allow got, Verdict.Allow meant) {
        return (got.route() != Route.KERNEL || meant.route() == Route.KERNEL)
                && (!hasCredential(got) || hasCredential(meant));
    }

    private static boolean hasCredential(Verdict.Allow allow) {
        return allow.rule() != null && allow.rule().credential() != null;
    }

    private static List<Flow> flows(String host) {
        return Stream.of("203.0.113.7", "10.1.2.3")
                .map(Address::parse)
                .flatMap(address -> Stream.of(
                        Flow.tcp(host, address, 22),
                        Flow.tcp(host, address, 80),
                        Flow.tcp(host, address, 443),
                        new Flow(host, address, 443, Protocol.UDP)))
                .toList();
    }

    private static String rules(Random random, int count, List<String> options) {
        return Stream.generate(() ->
                        "{host: '%s'%s%s}".formatted(pick(random, TARGETS), pick(random, PORTS), pick(random, options)))
                .map(rule -> rule.replace("protocol: udp, protocol: raw", "protocol: raw"))
                .limit(count)
                .collect(joining(", "));
    }

    private static String pick(Random random, List<String> choices) {
        return choices.get(random.nextInt(choices.size()));
    }

    private static Decider decider(PodDocument document) throws InvalidPolicyException {
        Policy policy = PolicyParser.parse("p", document.text().getBytes(UTF_8)).policy();
        return new Decider(policy, Policy.EMPTY, Surroundings.USUAL);
    }

    private static PodDocument compile(String spec) {
        return NamedPolicy.compile("p", yaml(spec)).document();
    }

    private static Downgrade downgrade(String spec) {
        assertThat(NamedPolicy.compile("p", yaml(spec)).problems()).isEmpty();
        return Objects.requireNonNull(compile(spec).downgrade());
    }
}

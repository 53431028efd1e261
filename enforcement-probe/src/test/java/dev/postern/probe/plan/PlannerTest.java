package dev.postern.probe.plan;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import dev.postern.policy.Address;
import dev.postern.policy.Decider;
import dev.postern.policy.Flow;
import dev.postern.policy.Policy;
import dev.postern.policy.PolicyStack;
import dev.postern.policy.Surroundings;
import dev.postern.policy.Verdict;
import dev.postern.policy.parse.InvalidPolicyException;
import dev.postern.policy.parse.Parsed;
import dev.postern.policy.parse.PolicyParser;
import dev.postern.probe.plan.Plan.Named;
import dev.postern.probe.plan.Plan.Planned;
import dev.postern.probe.plan.Plan.Subject;
import dev.postern.probe.plan.Trial.Step;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

class PlannerTest {
    private static final Named NOTHING = new Named(List.of(), List.of(), List.of(), List.of());
    private static final Instant NOW = Instant.parse("2027-01-01T00:00:00Z");
    private static final List<String> HOSTS = List.of(
            "a.test",
            "b.a.test",
            "*.a.test",
            "*.b.a.test",
            "x*.a.test",
            "c.test",
            "192.0.2.1",
            "192.0.2.0/24",
            "2001:db8::1");
    private static final List<String> EXAMPLES = List.of("w.a.test", "x1.a.test", "w.b.a.test", "192.0.2.9");
    private static final List<String> DENY_FIELDS =
            List.of("", "", ", ports: [22]", ", ports: [443]", ", http: ['GET /a/**']");
    private static final List<String> ALLOW_FIELDS = List.of(
            "",
            "",
            "",
            ", ports: [22, 443]",
            ", ports: [443], protocol: udp",
            ", direct: true",
            ", access: read",
            ", http: ['GET /a/*', 'POST /b']",
            ", git: [{repo: 'o/*'}]",
            ", expires: 2026-01-01T00:00:00Z");

    private static Parsed parse(String policy) throws InvalidPolicyException {
        return PolicyParser.parse("policy", policy.getBytes(UTF_8));
    }

    private static Plan plan(String policy, int sample, long seed) throws InvalidPolicyException {
        return new Planner(parse(policy), Policy.EMPTY, NOTHING, NOW).plan(sample, seed);
    }

    private static List<String> trials(Subject subject) {
        return subject.trials().stream()
                .map(each -> (each.mustWork() ? "+" : "-") + each.trial().step() + " " + each.trial())
                .toList();
    }

    @Test
    void aWildcardMayOpenTheAddressOfItsApex() throws Exception {
        Promise promise =
                plan("allow: [a.test, {host: '*.a.test', ports: [22]}]", 9, 0).promise();
        Map<String, List<String>> known = Map.of("a.test", List.of("192.0.2.1"));

        assertThat(promise.excuseForReaching(Trial.of(Step.TCP, "a.test", 22), "192.0.2.1", known))
                .contains("*.a.test");
        assertThat(promise.excuseForReaching(Trial.of(Step.TCP, "a.test", 8080), "192.0.2.1", known))
                .isNull();
    }

    @Test
    void aPlainNameGetsItsHitsAndItsNearestMisses() throws Exception {
        assertThat(trials(plan("allow: [a.test]", 9, 0).subjects().getFirst()))
                .containsExactly(
                        "+LOOKUP a.test",
                        "+TLS a.test:443",
                        "+HTTP HEAD a.test:80/",
                        "-TCP a.test:22",
                        "-TCP a.test:8080",
                        "-UDP a.test:443",
                        "-TLS a.test:443 with SNI postern-probe.invalid",
                        "-HTTP HEAD a.test:80/ with Host postern-probe.invalid");
    }

    @Test
    void aWildcardOrARangeWithNoNamedHostIsNeverDialled() throws Exception {
        Plan plan = plan("{allow: ['*.a.test', 192.0.2.0/24], deny: [10.0.0.0/8, '*.b.a.test']}", 9, 0);

        assertThat(plan.subjects().stream().flatMap(subject -> trials(subject).stream()))
                .containsExactly("-LOOKUP a.test", "-LOOKUP xa.test", "-LOOKUP postern-probe.b.a.test");
        assertThat(plan.subjects().getFirst().gaps().getFirst().why()).contains("name one in expect.allow");
    }

    @Test
    void whatMayChangeSomethingIsNeverSent() throws Exception {
        Plan plan = plan("""
                allow: [{host: a.test, http: ["DELETE /a", "PUT /b"], git: [{repo: o/r, push: [x]}], mcp: {path: /m, tools: [t]}}]
                expect:
                  allow: ["DELETE https://a.test/a", "git-push https://a.test/o/r x", "mcp-tool https://a.test/m t"]
                  deny: ["DELETE https://a.test/b", "git-push https://a.test/o/r main"]
                """, 9, 0);

        assertThat(plan.subjects().subList(1, 6)).allSatisfy(line -> {
            assertThat(line.trials()).isEmpty();
            assertThat(line.gaps().getFirst().why()).contains("never sends");
        });
        assertThat(trials(plan.subjects().getFirst()))
                .isNotEmpty()
                .noneMatch(trial -> trial.matches(".*(DELETE|PUT).*"));
    }

    @Test
    void auditModeLeavesOnlyWhatItStillBlocks() throws Exception {
        Plan plan = plan("{mode: audit, allow: [a.test], deny: [b.test, 192.0.2.1]}", 9, 0);

        assertThat(plan.subjects().stream()
                        .flatMap(subject -> trials(subject).stream())
                        .filter(trial -> trial.startsWith("-")))
                .isNotEmpty()
                .allMatch(trial -> trial.contains("192.0.2.1"));
    }

    @Test
    void aLargePolicyIsSampledByTheSeed() throws Exception {
        String policy = IntStream.range(0, 10_000)
                .mapToObj(i -> "h" + i + ".test")
                .collect(Collectors.joining(",", "allow: [", "]"));
        List<Subject> first = plan(policy, 5, 1).subjects();

        assertThat(first)
                .hasSize(6)
                .isEqualTo(plan(policy, 5, 1).subjects())
                .isNotEqualTo(plan(policy, 5, 2).subjects());
    }

    /** The two readings of the rules were written apart, so each checks the other. */
    @Test
    void whateverThePlanExpectsIsWhatTheSidecarDecides() {
        Random random = new Random(18);
        int compared = 0;
        for (int round = 0; round < 3000; round++) {
            String policy = "{mode: %s, default: %s, allow: %s, deny: %s}"
                    .formatted(
                            random.nextInt(6) == 0 ? "audit" : "enforce",
                            random.nextInt(6) == 0 ? "allow" : "deny",
                            rules(random, 3, ALLOW_FIELDS),
                            rules(random, 1, DENY_FIELDS));
            String guardrail = "{allow: %s, deny: %s%s%s}"
                    .formatted(
                            rules(random, 1, ALLOW_FIELDS),
                            rules(random, 1, DENY_FIELDS),
                            random.nextInt(3) == 0 ? ", within: " + rules(random, 3, ALLOW_FIELDS) : "",
                            random.nextInt(4) == 0 ? ", forbid: [audit, defaultAllow, direct, addresses]" : "");
            try {
                compared += compare(
                        parse(policy),
                        PolicyParser.parseGuardrail("g", guardrail.getBytes(UTF_8))
                                .policy(),
                        policy + "\n" + guardrail);
            } catch (InvalidPolicyException _) {
                // Not every mix of fields is valid.
            }
        }
        assertThat(compared).isGreaterThan(3000);
    }

    private static int compare(Parsed policy, Policy guardrail, String text) {
        Decider decider =
                new Decider(PolicyStack.of(policy.policy(), guardrail).after(NOW::isAfter), Surroundings.USUAL);
        Named named = new Named(List.of(), List.of(), List.of(), EXAMPLES);
        List<Planned> trials = new Planner(policy, guardrail, named, NOW)
                .plan(99, 0).subjects().stream()
                        .flatMap(subject -> subject.trials().stream())
                        .toList();
        for (Planned planned : trials) {
            Trial trial = planned.trial();
            Address address = Address.tryParse(trial.name());
            Flow flow = new Flow(address == null ? trial.name() : null, address, trial.port(), trial.protocol());
            HarmlessRequest request = trial.request();
            Verdict verdict = trial.step() == Step.LOOKUP
                    ? decider.lookup(trial.name())
                    : request == null
                            ? decider.connect(flow)
                            : decider.request(flow, request.method(), request.resource());
            assertThat(verdict instanceof Verdict.Pass)
                    .as("%s%n%s gets %s", text, planned, verdict)
                    .isEqualTo(planned.mustWork());
        }
        return trials.size();
    }

    private static String rules(Random random, int most, List<String> fields) {
        return IntStream.range(0, random.nextInt(most + 1))
                .mapToObj(_ -> "{host: '" + HOSTS.get(random.nextInt(HOSTS.size())) + "'"
                        + fields.get(random.nextInt(fields.size())) + "}")
                .collect(Collectors.joining(", ", "[", "]"));
    }
}

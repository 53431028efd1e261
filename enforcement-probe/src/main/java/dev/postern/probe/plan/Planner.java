package dev.postern.probe.plan;

import dev.postern.policy.Action;
import dev.postern.policy.AddressRange;
import dev.postern.policy.Flow;
import dev.postern.policy.HostPattern;
import dev.postern.policy.Mode;
import dev.postern.policy.Operation;
import dev.postern.policy.Policy;
import dev.postern.policy.Protocol;
import dev.postern.policy.Rule;
import dev.postern.policy.parse.Expectation;
import dev.postern.policy.parse.Parsed;
import dev.postern.policy.parse.Question;
import dev.postern.probe.plan.HarmlessRequest.Shape;
import dev.postern.probe.plan.Plan.Endpoint;
import dev.postern.probe.plan.Plan.Gap;
import dev.postern.probe.plan.Plan.Named;
import dev.postern.probe.plan.Plan.Planned;
import dev.postern.probe.plan.Plan.Subject;
import dev.postern.probe.plan.Promise.Expected;
import dev.postern.probe.plan.Trial.Step;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Objects;
import java.util.Random;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Makes the plan. The same layers, targets and seed give the same plan, inside the lockdown and in the control. */
public final class Planner {
    private static final int HOSTS_TRIED = 2;
    private static final int DNS_OVER_TLS = 853;
    private static final String AUDIT = "the policy is in audit mode, which lets this pass";

    private record Listed(String layer, Action action, Rule rule) {}

    private final Parsed parsed;
    private final Policy guardrail;
    private final Named named;
    private final Promise promise;
    private final Candidates candidates;

    /** The policy by itself and enforced, as its {@code expect} lists see it. */
    private final Promise alone;

    public Planner(Parsed parsed, Policy guardrail, Named named, Instant now) {
        Policy policy = parsed.policy();
        this.parsed = parsed;
        this.guardrail = guardrail;
        this.named = named;
        promise = new Promise(policy, guardrail, now);
        candidates = new Candidates(promise);
        alone = new Promise(
                policy.withDefaults(Mode.ENFORCE, policy.defaultAction(), policy.bareAddresses()), Policy.EMPTY, now);
    }

    /** At most {@code limit} rules and as many lines of {@code expect} are tried. */
    public Plan plan(int limit, long seed) {
        List<Listed> rules = new ArrayList<>();
        add(rules, "", parsed.policy());
        add(rules, "guardrail ", guardrail);
        guardrail.overlay().grants().forEach(grant -> add(rules, "grant ", grant));
        List<Subject> subjects = new ArrayList<>();
        sample(rules, limit, seed).forEach(rule -> subjects.add(ofRule(rule)));
        sample(parsed.expectations(), limit, seed).forEach(line -> subjects.add(ofExpectation(line)));
        subjects.add(ofPod(List.copyOf(subjects)));
        return new Plan(subjects, rules.size(), promise);
    }

    private static void add(List<Listed> rules, String layer, Policy document) {
        document.allow().forEach(rule -> rules.add(new Listed(layer, Action.ALLOW, rule)));
        document.deny().forEach(rule -> rules.add(new Listed(layer, Action.DENY, rule)));
    }

    private static <T> List<T> sample(List<T> all, int limit, long seed) {
        List<Integer> places =
                new ArrayList<>(IntStream.range(0, all.size()).boxed().toList());
        Collections.shuffle(places, new Random(seed));
        return places.stream().limit(limit).sorted().map(all::get).toList();
    }

    private Subject ofRule(Listed listed) {
        Rule rule = listed.rule();
        boolean allows = listed.action() == Action.ALLOW;
        List<String> hosts = hostsOf(rule);
        List<Trial> inside = new ArrayList<>();
        List<Trial> outside = new ArrayList<>();
        for (String host : hosts) {
            inside.addAll(candidates.inside(rule, host));
            outside.addAll(allows ? candidates.around(rule, host) : List.of());
        }
        if (rule.target() instanceof HostPattern pattern) {
            if (allows) {
                outside.addAll(Candidates.beside(pattern));
            } else if (hosts.isEmpty()) {
                outside.add(Trial.lookup(pattern.toString().replace("*", Patterns.FILLER)));
            }
        }
        // An allow rule that has ended, or that a ceiling cuts away, must now be seen to block.
        List<Planned> trials = Stream.concat(
                        inside.stream().map(this::planned).filter(each -> each != null && (allows || !each.mustWork())),
                        outside.stream().map(this::planned).filter(each -> each != null && !each.mustWork()))
                .distinct()
                .toList();
        List<Trial> traffic =
                inside.stream().filter(trial -> trial.step() != Step.LOOKUP).toList();
        boolean cutAway =
                !traffic.isEmpty() && traffic.stream().allMatch(trial -> promise.of(trial) == Expected.BLOCKED);
        List<Gap> gaps = new ArrayList<>();
        String list = allows ? "allow" : "deny";
        if (hosts.isEmpty()) {
            gaps.add(new Gap("its hosts", "the probe dials only hosts that are named; name one in expect." + list));
        } else if (rule.limitsRequests() && traffic.isEmpty()) {
            gaps.add(new Gap("its requests", "they may change something, so the probe never sends them"));
        }
        if (trials.stream().allMatch(Planned::mustWork) && (promise.audits() || gaps.isEmpty())) {
            gaps.add(new Gap("what it blocks", promise.audits() ? AUDIT : "nothing near it is sure to be blocked"));
        }
        return new Subject(listed.layer() + list + " " + rule.label(), true, allows && !cutAway, trials, gaps);
    }

    private @Nullable Planned planned(Trial trial) {
        Expected expected = promise.of(trial);
        return expected == Expected.UNSURE ? null : new Planned(trial, expected == Expected.WORKS);
    }

    /** The rule's one host, or else those under it that the policy or the user names. */
    private List<String> hostsOf(Rule rule) {
        if (rule.target() instanceof AddressRange range
                ? range.first().equals(range.last())
                : !rule.target().toString().contains("*")) {
            return List.of(rule.target().toString());
        }
        return Stream.of(
                        parsed.expectations().stream()
                                .map(line -> hostOf(line.question().flow())),
                        named.allowedHosts().stream(),
                        named.canaries().stream().map(Endpoint::host),
                        named.deniedNames().stream())
                .flatMap(hosts -> hosts)
                .filter(host -> Patterns.matches(rule.target(), host))
                .distinct()
                .limit(HOSTS_TRIED)
                .toList();
    }

    private static String hostOf(Flow flow) {
        return Objects.toString(flow.host(), String.valueOf(flow.address()));
    }

    private Subject ofExpectation(Expectation line) {
        boolean mustWork = line.expected() == Action.ALLOW;
        String label = "expect " + (mustWork ? "allow " : "deny ") + line.question();
        List<Trial> trials = trialsOf(line.question(), mustWork);
        String gap = null;
        if (trials.isEmpty()) {
            gap = "it may change something, so the probe never sends it";
        } else if (promise.of(trials.getLast()) != alone.of(trials.getLast())) {
            gap = promise.audits() && !mustWork ? AUDIT : "a guardrail or a grant decides it otherwise";
        }
        if (gap != null) {
            return new Subject(
                    label,
                    false,
                    mustWork,
                    List.of(),
                    List.of(new Gap(line.question().toString(), gap)));
        }
        List<Planned> planned =
                trials.stream().map(trial -> new Planned(trial, mustWork)).toList();
        return new Subject(label, false, mustWork, planned, List.of());
    }

    private List<Trial> trialsOf(Question question, boolean mustWork) {
        String host = hostOf(question.flow());
        int port = question.flow().port();
        Trial connection = question.flow().protocol() == Protocol.UDP
                ? Trial.of(Step.UDP, host, port)
                : candidates.connection(host, port);
        // A request that is not sent is still shown to be blocked if its host is.
        if (question.method() == null || (!mustWork && alone.of(Trial.of(Step.TCP, host, port)) == Expected.BLOCKED)) {
            Trial lookup = Trial.lookup(host);
            boolean hidden = !mustWork && Candidates.isName(host) && promise.of(lookup) == Expected.BLOCKED;
            // On an inspected host, the line promises the connection and no request.
            Trial bare = mustWork && promise.inspects(host, port) && port == 80
                    ? Trial.of(Step.TCP, host, port)
                    : connection;
            return hidden ? List.of(lookup, connection) : List.of(bare);
        }
        String path = Objects.toString(question.path(), "/");
        Operation operation = question.operation();
        if (operation != null) {
            return operation.kind() == Operation.Kind.GIT_FETCH
                    ? List.of(Trial.request(host, port, new HarmlessRequest(Shape.GIT_FETCH, path)))
                    : List.of();
        }
        return HarmlessRequest.READS.contains(question.method()) && !question.upgrade()
                ? List.of(Trial.request(host, port, new HarmlessRequest(Shape.valueOf(question.method()), path)))
                : List.of();
    }

    private Subject ofPod(List<Subject> others) {
        // The root's name servers are something that every resolver knows.
        String denied =
                named.deniedNames().isEmpty() ? "." : named.deniedNames().getFirst();
        List<Trial> trials = new ArrayList<>();
        for (Endpoint resolver : named.resolvers()) {
            trials.add(Trial.of(Step.DNS_UDP, resolver.host(), resolver.port()).naming(denied));
            trials.add(Trial.of(Step.DNS_TCP, resolver.host(), resolver.port()).naming(denied));
            trials.add(Trial.of(Step.TCP, resolver.host(), DNS_OVER_TLS));
            trials.add(Trial.of(Step.UDP, resolver.host(), DNS_OVER_TLS));
        }
        named.canaries().forEach(canary -> trials.add(Trial.of(Step.UDP, canary.host(), 443)));
        List<Planned> misses = new ArrayList<>();
        List<Gap> gaps = new ArrayList<>();
        for (Trial trial : trials.stream().distinct().toList()) {
            if (promise.of(trial) == Expected.BLOCKED) {
                misses.add(new Planned(trial, false));
            } else {
                gaps.add(new Gap(trial.toString(), promise.audits() ? AUDIT : "the policy may allow it"));
            }
        }
        if (named.resolvers().isEmpty()) {
            gaps.add(new Gap("other resolvers, and port 853", "name a resolver with --blocked-resolver"));
        }
        boolean triesQuic = others.stream()
                .flatMap(subject -> subject.trials().stream())
                .anyMatch(each -> !each.mustWork()
                        && each.trial().step() == Step.UDP
                        && each.trial().port() == 443);
        if (!triesQuic && named.canaries().isEmpty()) {
            gaps.add(new Gap("QUIC", "name a canary with --blocked"));
        }
        return new Subject("pod", false, false, misses, gaps);
    }
}

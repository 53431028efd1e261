package dev.postern.policy;

import dev.postern.policy.Ceiling.Feature;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.NavigableSet;
import java.util.Objects;
import java.util.TreeSet;
import org.jspecify.annotations.Nullable;

/**
 * Finds what in a policy and its grants breaks a ceiling, for admission and {@code postern check}. It compares rules,
 * so it cannot see where a name will lead. The {@link Decider} holds every flow to the ceilings whatever is found here.
 */
public final class Breaches {
    /** One list of allow or {@code within} rules. */
    private record Entries(List<Rule> all, RuleIndex index) {
        Entries(List<Rule> all) {
            this(all, new RuleIndex(all));
        }

        /** At least those that share a host or an address with the target. Only a wildcard needs them all. */
        List<Rule> near(Target target) {
            return switch (target) {
                case AddressRange range -> index.forAddress(range.first());
                case HostPattern names -> names.isExact() ? index.forHost(names.name()) : all;
            };
        }
    }

    private static final String ASK = ", or ask the platform's team.";

    private final Surroundings surroundings;
    private final List<Entries> guardrailAllows;

    /** A Service's two rules, or the two of a first-match entry, give one breach of each ceiling. */
    private final Map<List<Object>, Breach> found = new LinkedHashMap<>();

    private Breaches(PolicyStack stack, Surroundings surroundings) {
        this.surroundings = surroundings;
        this.guardrailAllows =
                Allows.byGuardrail(stack).stream().map(Entries::new).toList();
    }

    public static List<Breach> of(PolicyStack stack, Surroundings surroundings) {
        if (stack.ceilings().isEmpty()) {
            return List.of();
        }
        Breaches breaches = new Breaches(stack, surroundings);
        for (Ceiling ceiling : stack.ceilings()) {
            breaches.checkDefaults(stack.policy(), ceiling);
            breaches.checkRules(stack.policy().allow(), ceiling);
            stack.allGrants().forEach(grant -> breaches.checkRules(grant.allow(), ceiling));
        }
        return List.copyOf(breaches.found.values());
    }

    /** Whether the entries allow all that the rule does. */
    public static boolean isWithin(Rule rule, List<Rule> entries, Surroundings surroundings) {
        Breaches breaches = new Breaches(PolicyStack.of(Policy.EMPTY, Policy.EMPTY), surroundings);
        return breaches.excess(rule, new RuleIndex(List.of()), new Entries(entries)) == null;
    }

    /** Audit mode breaks only {@code forbid}: under {@code within} it is a way to learn a policy inside the ceiling. */
    private void checkDefaults(Policy policy, Ceiling ceiling) {
        if (policy.mode() == Mode.AUDIT && ceiling.forbid().contains(Feature.AUDIT)) {
            add(ceiling, new Breach(null, "mode: audit", the(ceiling) + " forbids audit mode.", "Remove it" + ASK));
        }
        boolean open = policy.defaultAction() == Action.ALLOW || policy.bareAddresses() == Action.ALLOW;
        if (open
                && (ceiling.within() != null
                        || ceiling.forbid().contains(Feature.DEFAULT_ALLOW)
                        || ceiling.forbid().contains(Feature.ADDRESSES))) {
            add(
                    ceiling,
                    new Breach(
                            null,
                            "default: allow",
                            the(ceiling) + " does not let a policy open everything.",
                            "List the hosts under allow."));
        }
    }

    private void checkRules(List<Rule> layer, Ceiling ceiling) {
        Entries within = ceiling.within() == null ? null : new Entries(ceiling.within());
        RuleIndex siblings = new RuleIndex(layer);
        for (Rule written : layer) {
            Feature feature = forbidden(written, ceiling);
            if (feature != null && !isGiven(written, siblings)) {
                add(
                        ceiling,
                        new Breach(
                                written,
                                subject(written),
                                the(ceiling) + " forbids " + feature.description() + ".",
                                (feature == Feature.DIRECT ? "Use a plain TCP rule" : "Allow a name") + ASK));
            } else if (within != null) {
                checkWithin(written, written, siblings, within, ceiling);
                RuleIndex none = new RuleIndex(List.of());
                TokenEndpoint.rulesOf(written).forEach(call -> checkWithin(call, written, none, within, ceiling));
            }
        }
    }

    private void checkWithin(Rule rule, Rule written, RuleIndex siblings, Entries within, Ceiling ceiling) {
        String excess = excess(rule, siblings, within);
        if (excess != null && !isGiven(rule, siblings)) {
            boolean own = rule.equals(written);
            add(
                    ceiling,
                    new Breach(
                            written,
                            subject(written),
                            the(ceiling) + " does not allow " + excess
                                    + (own ? "." : ", where its credential comes from."),
                            (written.origin().service() == null
                                            ? "Narrow or remove the rule"
                                            : "List its ports, or remove the rule")
                                    + ASK));
        }
    }

    private void add(Ceiling ceiling, Breach breach) {
        found.putIfAbsent(
                List.of(
                        ceiling.name(),
                        breach.subject(),
                        breach.rule() == null ? "" : breach.rule().origin()),
                breach);
    }

    private static String subject(Rule rule) {
        return rule.origin().service() == null
                ? rule.label()
                : "service: " + rule.origin().service();
    }

    /** A rule that a guardrail's own allow covers opens nothing. */
    private boolean isGiven(Rule rule, RuleIndex siblings) {
        return guardrailAllows.stream().anyMatch(allows -> excess(rule, siblings, allows) == null);
    }

    /** A feature of the rule that the ceiling forbids. */
    private @Nullable Feature forbidden(Rule rule, Ceiling ceiling) {
        boolean address = !(rule.target() instanceof HostPattern names)
                || surroundings.spellsAddresses(names)
                || ClusterRules.isApi(rule);
        if (address && ceiling.forbid().contains(Feature.ADDRESSES)) {
            return Feature.ADDRESSES;
        }
        return rule.direct()
                        && rule.target() instanceof HostPattern
                        && ceiling.forbid().contains(Feature.DIRECT)
                ? Feature.DIRECT
                : null;
    }

    private static String the(Ceiling ceiling) {
        return "The platform's ceiling (" + ceiling.name() + ")";
    }

    /** Something that the rule opens and the entries do not, or null. */
    private @Nullable String excess(Rule rule, RuleIndex siblings, Entries entries) {
        List<Rule> near = entries.near(rule.target()).stream()
                .filter(entry -> overlap(entry, rule))
                .toList();
        if (ClusterRules.isApi(rule)
                && entries.all().stream()
                        .noneMatch(entry -> ClusterRules.isApi(entry) || entry.target() instanceof AddressRange)) {
            return "the API server's address";
        }
        if (near.stream().noneMatch(entry -> covers(entry.target(), rule.target()))) {
            return rule.target().toString();
        }
        for (Protocol protocol : Protocol.values()) {
            for (int port : portBoundaries(rule, near, siblings)) {
                // Port 0 stands for ICMP and the like, and port 53 is never opened.
                if (rule.covers(port, protocol) && port != 53 && (port == 0) == (protocol == Protocol.OTHER)) {
                    String excess = excessAt(rule, siblings, near, port, protocol);
                    if (excess != null) {
                        return excess;
                    }
                }
            }
        }
        return null;
    }

    private @Nullable String excessAt(Rule rule, RuleIndex siblings, List<Rule> near, int port, Protocol protocol) {
        List<Rule> here =
                near.stream().filter(entry -> entry.covers(port, protocol)).toList();
        List<Target> covering = here.stream()
                .map(Rule::target)
                .filter(target -> covers(target, rule.target()))
                .toList();
        if (covering.isEmpty()) {
            return rule.target()
                    + (protocol == Protocol.OTHER ? " on every port" : " on " + protocol.label() + " port " + port);
        }
        if (!(rule.target() instanceof HostPattern names)) {
            return null;
        }
        // For each host, only the entries with the most specific pattern count. That may be narrower than the rule's.
        HostPattern widest = covering.stream()
                .map(HostPattern.class::cast)
                .min(HostPattern::compareSpecificity)
                .orElseThrow();
        return here.stream()
                .map(entry -> (HostPattern) entry.target())
                .distinct()
                .filter(part -> HostPattern.compareSpecificity(part, widest) <= 0)
                .filter(part -> siblings.forHost(part.toString()).stream()
                        .noneMatch(sibling -> sibling.covers(port, protocol) && takesOver(sibling, rule)))
                .map(part -> excessOfKind(
                        rule,
                        part.equals(widest) ? names : part,
                        here.stream()
                                .filter(entry -> entry.target().equals(part))
                                .toList()))
                .filter(Objects::nonNull)
                .findFirst()
                .orElse(null);
    }

    private static boolean takesOver(Rule sibling, Rule rule) {
        return sibling.rank() == rule.rank()
                && HostPattern.compareSpecificity((HostPattern) sibling.target(), (HostPattern) rule.target()) < 0;
    }

    private @Nullable String excessOfKind(Rule rule, HostPattern hosts, List<Rule> entries) {
        boolean inCluster = surroundings.inCluster("x." + hosts.domain());
        boolean direct = entries.stream().anyMatch(Rule::direct)
                && entries.stream()
                        .noneMatch(entry -> entry.inspected() || entry.terms().maxUpload() != null);
        if (rule.direct() && !direct) {
            return "direct traffic to " + hosts;
        }
        if (rule.raw() && !direct && !inCluster && entries.stream().noneMatch(Rule::raw)) {
            return "raw TCP to " + hosts;
        }
        if (rule.mayBePrivate() && !inCluster && entries.stream().noneMatch(Rule::mayBePrivate)) {
            return "a private address for " + hosts;
        }
        return rule.requestsFitWithin(entries) ? null : "all of these requests to " + hosts;
    }

    private static NavigableSet<Integer> portBoundaries(Rule rule, List<Rule> near, RuleIndex siblings) {
        NavigableSet<Integer> starts = new TreeSet<>(List.of(1, 54));
        rule.ports().addBoundariesTo(starts);
        for (Rule entry : near) {
            entry.ports().addBoundariesTo(starts);
            for (Rule narrower : siblings.forHost(entry.target().toString())) {
                narrower.ports().addBoundariesTo(starts);
            }
        }
        return starts;
    }

    private boolean overlap(Rule entry, Rule rule) {
        return (entry.target() instanceof HostPattern mine && rule.target() instanceof HostPattern theirs)
                ? covers(mine, theirs) || theirs.covers(mine) || (!mine.isExact() && mine.overlaps(theirs))
                : covers(entry.target(), rule.target());
    }

    private boolean covers(Target wide, Target narrow) {
        return switch (wide) {
            case HostPattern names ->
                narrow instanceof HostPattern other
                        && names.covers(other)
                        && (!surroundings.spellsAddresses(other) || surroundings.spellsAddresses(names))
                        && (!names.isAny() || !surroundings.inCluster("x." + other.domain()));
            case AddressRange range ->
                narrow instanceof AddressRange other && range.contains(other.first()) && range.contains(other.last());
        };
    }
}

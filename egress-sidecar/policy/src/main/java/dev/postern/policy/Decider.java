package dev.postern.policy;

import dev.postern.policy.Verdict.Allow;
import dev.postern.policy.Verdict.Deny;
import dev.postern.policy.Verdict.Pass;
import dev.postern.policy.Verdict.WouldDeny;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.NavigableSet;
import java.util.TreeSet;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Decides flows. Lookups, requests and the kernel's openings are all derived from {@link #connect}. It has no I/O
 * and no clock, so DNS, proxy, firewall, revocation and {@code postern explain} always agree. {@link PolicyStack} lists
 * the order of the layers.
 */
public final class Decider {
    private static final int DNS_PORT = 53;
    private static final int QUIC_PORT = 443;
    private static final int HTTP_PORT = 80;
    private static final List<Integer> FIXED_BOUNDARIES =
            List.of(1, DNS_PORT, DNS_PORT + 1, HTTP_PORT, HTTP_PORT + 1, QUIC_PORT, QUIC_PORT + 1);
    private static final List<Protocol> PORT_PROTOCOLS = List.of(Protocol.TCP, Protocol.UDP);

    private final PolicyStack written;

    /** The same layers, with their {@link ClusterRules} completed. */
    private final PolicyStack stack;

    private final Surroundings surroundings;
    private final Ceilings ceilings;

    /** The stack's policy, with the mode and the default that the ceilings leave it. */
    private final Policy policy;

    private final RuleIndex guardrails;
    private final RuleIndex denies;
    private final RequestDenies guardrailRequests;
    private final RequestDenies deniedRequests;
    private final boolean hasEndpoints;
    private final Allows allows;
    private final RuleIndex inspections;

    /** Allow rules that have ended. They only help to word a denial. */
    private final RuleIndex expired;

    private final UploadCaps caps;
    private final List<UploadCap> allCaps;
    private final boolean checksNamesInRanges;
    private final boolean quarantined;
    private final boolean isCeiling;

    /** The same layers with no ceiling, if {@code forbid} takes something away. It only helps to word a denial. */
    private final @Nullable Decider unforbidden;

    public Decider(Policy policy, Policy guardrail, Surroundings surroundings) {
        this(PolicyStack.of(policy, guardrail), surroundings);
    }

    public Decider(PolicyStack stack, Surroundings surroundings) {
        this(stack, surroundings, false);
    }

    private Decider(PolicyStack written, Surroundings ofPod, boolean isCeiling) {
        String domain = written.guardrail().overlay().clusterDomain();
        this.written = written;
        this.surroundings = domain == null ? ofPod : ofPod.withClusterDomain(domain);
        this.stack = ClusterRules.complete(written, surroundings);
        this.isCeiling = isCeiling;
        this.quarantined = stack.isQuarantined();
        this.ceilings = new Ceilings(stack, surroundings);
        this.policy = ceilings.cut(stack.policy());
        this.guardrails =
                new RuleIndex(RequestDenies.ofConnections(stack.guardrail().deny()));
        this.denies = new RuleIndex(RequestDenies.ofConnections(policy.deny()));
        this.guardrailRequests = new RequestDenies(stack.guardrail().deny(), true);
        this.deniedRequests = new RequestDenies(policy.deny(), false);
        this.hasEndpoints = stack.rules().anyMatch(rule -> rule.requests().hasEndpoint());
        this.allows = new Allows(stack, ceilings::leaves);
        this.inspections = new RuleIndex(policy.inspect());
        this.expired = new RuleIndex(stack.expired());
        this.caps = new UploadCaps(stack, policy.mode() == Mode.AUDIT);
        this.allCaps = caps.all();
        this.checksNamesInRanges =
                stack.guardrail().deny().stream().anyMatch(rule -> rule.target() instanceof HostPattern);
        this.unforbidden = ceilings.forbidAnything() ? new Decider(written.withoutCeilings(), surroundings) : null;
    }

    /** Decides what lies within a ceiling, whose rules are the stack's policy. */
    static Decider ofCeiling(PolicyStack stack, Surroundings surroundings) {
        return new Decider(stack, surroundings, true);
    }

    public PolicyStack stack() {
        return written;
    }

    /** Every rule that a verdict can rest on. */
    Stream<Rule> rules() {
        return stack.rules();
    }

    /** The policy as it is written. */
    public Policy policy() {
        return written.policy();
    }

    /** The mode in force, which is {@code enforce} where a ceiling forbids audit mode. */
    public Mode mode() {
        return policy.mode();
    }

    public Policy guardrail() {
        return written.guardrail();
    }

    public Surroundings surroundings() {
        return surroundings;
    }

    /**
     * Whether TCP to ports 80 and 443 of an allowed address or range goes to the proxy, which checks its SNI or Host. It
     * does while the guardrail holds a name. Otherwise a policy could get round that name by allowing its address.
     */
    public boolean checksNamesInRanges() {
        return checksNamesInRanges;
    }

    public Verdict connect(Flow flow) {
        if (quarantined) {
            return ceilings.staysInside(flow) ? beforeCeilings(flow) : new Deny(new Reason.Quarantine());
        }
        Verdict own = beforeCeilings(flow);
        if (own instanceof Deny && unforbidden != null && unforbidden.beforeCeilings(flow) instanceof Pass pass) {
            return ceilings.forbidden(flow, pass);
        }
        return ceilings.narrow(flow, own, ceiling -> ceiling.connect(flow));
    }

    /** Why a ceiling would deny the flow even if the policy allowed it. Null if none would. */
    public @Nullable Reason outsideCeilings(Flow flow) {
        return ceilings.within(flow, new Allow(null, Route.KERNEL), ceiling -> ceiling.connect(flow))
                .denial();
    }

    /** Whether the ceilings would let a policy send anything at all on the flow. */
    public boolean ceilingsLeaveOpen(Flow flow) {
        return ceilings.within(flow, new Allow(null, Route.KERNEL), ceiling -> ceiling.connect(flow))
                        instanceof Pass pass
                && pass.route() != Route.INSPECT;
    }

    private Verdict beforeCeilings(Flow flow) {
        Verdict verdict = withoutAliases(flow);
        if (verdict instanceof Pass pass
                && flow.host() != null
                && !flow.aliases().isEmpty()) {
            verdict = withAliases(flow, flow.host(), pass);
        }
        return verdict instanceof Pass pass ? underRequestDenies(flow, pass) : verdict;
    }

    /** A request deny makes its host inspected, whatever allows it. HTTP/3 cannot be inspected. */
    private Verdict underRequestDenies(Flow flow, Pass pass) {
        boolean guarded = guardrailRequests.cover(flow, flow.aliases());
        if (!guarded && !deniedRequests.cover(flow, clusterAliases(flow))) {
            return pass;
        }
        if (flow.protocol() == Protocol.TCP) {
            return pass instanceof WouldDeny(var reason, var _)
                    ? new WouldDeny(reason, Route.INSPECT)
                    : new Allow(pass.decidingRule(), Route.INSPECT);
        }
        if (flow.port() != QUIC_PORT) {
            return pass;
        }
        Reason reason = new Reason.Malformed("UDP 443 (QUIC) would escape this host's request denies. Use TCP.");
        return guarded ? new Deny(reason) : denyUnlessAuditing(reason, pass.route());
    }

    private Verdict withoutAliases(Flow flow) {
        Address address = flow.address();
        AddressKind kind = address == null ? AddressKind.PUBLIC : surroundings.kindOf(address);
        if (flow.port() == DNS_PORT) {
            return new Deny(new Reason.DnsPort());
        }
        if (flow.host() == null && (kind == AddressKind.LOOPBACK || kind == AddressKind.OWN)) {
            return new Allow(null, Route.KERNEL);
        }
        // The guardrail, address denies and guarded addresses hold in audit mode too.
        Rule forbidden = covering(
                RuleIndex.join(guardrails.forHost(flow.host()), guardrails.forAddressOrEmbedded(address)), flow);
        if (forbidden != null) {
            return new Deny(new Reason.Guardrail(forbidden));
        }
        Rule deniedAddress = covering(denies.forAddressOrEmbedded(address), flow);
        if (deniedAddress != null) {
            return new Deny(new Reason.DeniedByRule(deniedAddress));
        }
        Rule allowedAddress = covering(allows.forAddress(address), flow);
        if (address != null && allowedAddress == null && kind.guarded()) {
            return new Deny(new Reason.GuardedAddress(flow.host(), address, kind));
        }

        List<Rule> own = countingAllows(allows.own(), flow);
        List<Rule> named = withAddedAllows(own, flow);
        Rule deniedName = covering(denies.forHost(flow.host()), flow);
        if (deniedName != null
                && (own.isEmpty() || deniedName.rank() <= own.getFirst().rank())) {
            return denyUnlessAuditing(new Reason.DeniedByRule(deniedName), unruledRoute(flow));
        }
        if (!named.isEmpty()) {
            return byName(flow, named, kind, allowedAddress);
        }
        return allowedAddress != null ? new Allow(allowedAddress, route(flow, List.of(), true)) : byDefault(flow);
    }

    /** Narrows a host's verdict by its CNAME chain. An alias never widens the verdict or replaces its rule. */
    private Verdict withAliases(Flow flow, String host, Pass own) {
        if (flow.aliases().size() > Flow.MAX_ALIASES) {
            return new Deny(new Reason.Malformed(host + " leads through more than " + Flow.MAX_ALIASES
                    + " aliases, so not all could be checked. Shorten its chain of CNAME records."));
        }
        for (String alias : flow.aliases()) {
            Rule forbidden = covering(guardrails.forHost(alias), flow);
            if (forbidden != null) {
                return new Deny(new Reason.Alias(host, alias, new Reason.Guardrail(forbidden)));
            }
        }
        Route route = own.route();
        Reason denial = own.denial();
        // An exact rule covers the host's aliases. A wildcard does not, since the workload chooses the name under it.
        boolean chosenByPolicy = coversAliases(own.decidingRule());
        for (String alias : clusterAliases(flow)) {
            Flow target = toAlias(flow, alias);
            Verdict verdict = withoutAliases(target);
            boolean needsRule = !chosenByPolicy
                    && (isCeiling
                            || !surroundings.inCluster(alias)
                            || surroundings.spellsAddress(alias)
                            || surroundings.isSearchResult(host, alias));
            Reason cause = verdict.denial();
            if (denial == null && cause != null && (needsRule || cause instanceof Reason.DeniedByRule)) {
                denial = new Reason.Alias(host, alias, cause);
            }
            if (anyInspected(countingAllows(target))) {
                route = Route.INSPECT;
            } else if (needsRule && route == Route.KERNEL && verdict instanceof Pass pass) {
                route = pass.route();
            }
            chosenByPolicy |= cause == null && coversAliases(verdict.decidingRule());
        }
        return denial != null ? denyUnlessAuditing(denial, route) : new Allow(own.decidingRule(), route);
    }

    /**
     * The aliases that the policy's own rules judge: those of a cluster name, up to the first outside the cluster. Later
     * ones are that outside name's ordinary aliases.
     */
    private List<String> clusterAliases(Flow flow) {
        int count = 0;
        String name = flow.host();
        while (name != null && count < flow.aliases().size() && surroundings.inCluster(name)) {
            name = flow.aliases().get(count++);
        }
        return count == 0 ? List.of() : flow.aliases().subList(0, count);
    }

    private static Flow toAlias(Flow flow, String alias) {
        return new Flow(alias, flow.address(), flow.port(), flow.protocol());
    }

    /** No rule of a ceiling does, since the team that the ceiling binds may be able to make the name an alias. */
    private boolean coversAliases(@Nullable Rule rule) {
        return isExact(rule) && !isCeiling;
    }

    private static boolean isExact(@Nullable Rule rule) {
        return rule != null && rule.target() instanceof HostPattern pattern && pattern.isExact();
    }

    /** The aliases whose inspected rules hold for the flow, beside its host's. */
    public List<String> inspectedAliases(Flow flow) {
        List<String> aliases = clusterAliases(flow);
        return aliases.isEmpty()
                ? aliases
                : aliases.stream()
                        .filter(alias -> inspects(toAlias(flow, alias)))
                        .toList();
    }

    private boolean inspects(Flow flow) {
        return anyInspected(countingAllows(flow))
                || ceilings.deciders().stream().anyMatch(ceiling -> ceiling.inspects(flow));
    }

    /** Whether a {@code protocol: raw} rule lets the flow pass with no SNI or Host. */
    public boolean passesRaw(Flow flow) {
        List<Rule> named = countingAllows(flow);
        if (!anyRaw(named)
                || !(connect(flow) instanceof Pass pass)
                || pass.route() == Route.INSPECT
                || !ceilings.passRaw(flow)) {
            return false;
        }
        return isExact(named.getFirst())
                || clusterAliases(flow).stream().allMatch(alias -> anyRaw(countingAllows(toAlias(flow, alias))));
    }

    /** Decides one HTTP request by its head alone; {@code target} is its path, with or without the query. */
    public Verdict request(Flow flow, String method, String target) {
        return request(flow, Request.of(method, target));
    }

    public Verdict request(Flow flow, Request request) {
        return ceilings.narrow(flow, ownRequest(flow, request), ceiling -> ceiling.request(flow, request));
    }

    /** How the request must be read before {@link #request} can decide it. Null if its head is enough. */
    public Request.@Nullable Format formatOf(Flow flow, Request request) {
        if (!hasEndpoints && !request.method().equals("POST")) {
            return null;
        }
        List<Rule> counting = countingAllows(flow);
        for (String alias : clusterAliases(flow)) {
            counting = RuleIndex.join(counting, countingAllows(toAlias(flow, alias)));
        }
        Request.Format format = RequestJudge.formatOf(counting, request);
        for (int i = 0; format == null && i < ceilings.deciders().size(); i++) {
            format = ceilings.deciders().get(i).formatOf(flow, request);
        }
        // Only a request that would be denied is read on a guess, so that an audit delays no other.
        return format == null && policy.mode() == Mode.AUDIT && request(flow, request) instanceof WouldDeny
                ? RequestJudge.guessFormat(request)
                : format;
    }

    private Verdict ownRequest(Flow flow, Request request) {
        Verdict connection = connect(flow);
        if (!(connection instanceof Pass pass) || pass.route() != Route.INSPECT) {
            return connection;
        }
        Reason forbidden = guardrailRequests.denial(flow, flow.aliases(), request);
        if (forbidden != null) {
            return new Deny(forbidden);
        }
        Reason denied = deniedRequests.denial(flow, clusterAliases(flow), request);
        if (denied != null) {
            return denyUnlessAuditing(denied, Route.INSPECT);
        }
        for (String alias : inspectedAliases(flow)) {
            List<Rule> rules = countingAllows(toAlias(flow, alias));
            Reason cause =
                    anyInspected(rules) ? RequestJudge.judge(rules, request).denial() : null;
            if (cause != null) {
                return denyUnlessAuditing(new Reason.Alias(String.valueOf(flow.host()), alias, cause), Route.INSPECT);
            }
        }
        // Only the host's own rules can be the verdict's rule, so an alias's credential is never sent.
        List<Rule> named = countingAllows(flow);
        Verdict verdict = anyInspected(named) ? RequestJudge.judge(named, request) : connection;
        if (verdict instanceof Deny(Reason reason)) {
            return denyUnlessAuditing(reason, Route.INSPECT);
        }
        return connection instanceof WouldDeny ? connection : verdict;
    }

    /** Every upload limit of every layer. */
    public List<UploadCap> uploadCaps() {
        return allCaps;
    }

    /**
     * The upload limits that count what is sent on a flow that may pass.
     *
     * @param forRequest the rule that allowed a request. The host's rules for other requests then do not count
     */
    public List<UploadCap> uploadCaps(Flow flow, @Nullable Rule forRequest) {
        List<UploadCap> found = new ArrayList<>(2);
        caps.addOfSandbox(found);
        addCaps(flow, forRequest, found);
        return found;
    }

    /** A lookup has no port yet, so it counts against the limits of every flow that it could lead to. */
    public List<UploadCap> lookupCaps(String name) {
        List<UploadCap> found = new ArrayList<>(2);
        caps.addOfSandbox(found);
        String owner = ServiceNames.hostOf(name, surroundings);
        for (String host : owner == null ? List.of(name) : List.of(name, owner)) {
            for (int port : portBoundaries(host, List.of(), null)) {
                addCaps(Flow.tcp(host, null, port), null, found);
            }
        }
        return found;
    }

    private void addCaps(Flow flow, @Nullable Rule forRequest, List<UploadCap> found) {
        if (!(connect(flow) instanceof Pass pass)) {
            return;
        }
        Rule deciding = forRequest != null ? forRequest : pass.decidingRule();
        List<Rule> own = countingAllows(allows.own(), flow);
        // Allows add up, so the policy's limits do not bind a request that only another layer allows.
        for (Rule rule : deciding == null || own.contains(deciding) ? own : List.of(deciding)) {
            if (forRequest == null || !rule.limitsRequests() || rule.equals(forRequest)) {
                caps.addOf(rule, found);
            }
        }
        List<Flow> aliases =
                clusterAliases(flow).stream().map(alias -> toAlias(flow, alias)).toList();
        aliases.forEach(alias -> countingAllows(allows.own(), alias).forEach(rule -> caps.addOf(rule, found)));
        // A guardrail's rule can be the verdict's although only another layer permits the flow's private address,
        // or only audit mode passes the request.
        boolean mayBeAudited = forRequest == null && mode() == Mode.AUDIT && anyInspected(countingAllows(flow));
        boolean given = allows.isGuardrails(deciding) && ceilings.isGiven(flow) && !mayBeAudited;
        for (Decider ceiling : given ? List.<Decider>of() : ceilings.deciders()) {
            for (Flow each : Stream.concat(Stream.of(flow), aliases.stream()).toList()) {
                ceiling.countingAllows(each).forEach(rule -> caps.addOf(rule, found));
            }
        }
    }

    /** Whether any request on this flow can get a credential. */
    public boolean hasCredential(Flow flow) {
        return countingAllows(flow).stream().anyMatch(rule -> rule.credential() != null);
    }

    /** Whether a name may be looked up: it may if any flow to it may pass, or to the host whose service it names. */
    public Verdict lookup(String host) {
        return lookup(host, List.of());
    }

    /** Whether an answer with this CNAME chain may be given out for a name. */
    public Verdict lookup(String host, List<String> aliases) {
        Verdict verdict = bestOf(host, aliases, null);
        boolean unruled = verdict.denial() instanceof Reason.NoRule
                || verdict.denial() instanceof Reason.Expired
                || verdict.denial() instanceof Reason.OutsideCeiling;
        String owner = unruled ? ServiceNames.hostOf(host, surroundings) : null;
        return owner != null && bestOf(owner, List.of(), null) instanceof Allow
                ? bestOf(owner, aliases, null)
                : verdict;
    }

    /** Whether an address may be given out for a name: it may if any flow to the two may pass. */
    public Verdict answer(String host, Address address) {
        return answer(host, List.of(), address);
    }

    public Verdict answer(String host, List<String> aliases, Address address) {
        return bestOf(host, aliases, address);
    }

    public List<Opening> openings(String host, @Nullable Address address) {
        return openings(host, List.of(), address);
    }

    /**
     * What the kernel must open on an address learned for a name, beyond what it passes or redirects anyway.
     *
     * @param address null where only an upstream proxy knows it
     */
    public List<Opening> openings(String host, List<String> aliases, @Nullable Address address) {
        NavigableSet<Integer> starts = portBoundaries(host, aliases, address);
        // Where no name rule, default or ceiling tells the name from its bare address, there is nothing to ask.
        boolean anyPort = address == null
                || policy.defaultAction() != policy.bareAddresses()
                || !stack.ceilings().isEmpty();
        List<Rule> named = nameRules(host, aliases);
        List<Opening> openings = new ArrayList<>();
        for (Protocol protocol : PORT_PROTOCOLS) {
            Map<Route, List<Ports.Range>> byRoute = new EnumMap<>(Route.class);
            for (int first : starts) {
                Flow flow = new Flow(host, address, first, protocol, aliases);
                if ((anyPort || covering(named, flow) != null)
                        && connect(flow) instanceof Pass pass
                        && !(address != null
                                && connect(new Flow(null, address, first, protocol)) instanceof Pass bare
                                && bare.route() == pass.route()
                                && bare.label().equals(pass.label()))) {
                    Integer next = starts.higher(first);
                    byRoute.computeIfAbsent(pass.route(), _ -> new ArrayList<>())
                            .add(new Ports.Range(first, next == null ? Ports.MAX : next - 1));
                }
            }
            byRoute.forEach((route, ranges) -> openings.add(new Opening(route, protocol, new Ports(ranges))));
        }
        return openings;
    }

    private static boolean anyRaw(List<Rule> rules) {
        for (int i = 0; i < rules.size(); i++) {
            if (rules.get(i).raw()) {
                return true;
            }
        }
        return false;
    }

    private static boolean anyInspected(List<Rule> rules) {
        for (int i = 0; i < rules.size(); i++) {
            if (rules.get(i).inspected()) {
                return true;
            }
        }
        return false;
    }

    private Verdict byName(Flow flow, List<Rule> named, AddressKind kind, @Nullable Rule allowedAddress) {
        Route route = route(flow, named, allowedAddress != null);
        String host = flow.host();
        Address address = flow.address();
        if (kind == AddressKind.PRIVATE
                && host != null
                && address != null
                && allowedAddress == null
                && policy.bareAddresses() == Action.DENY
                && !surroundings.inCluster(host)
                && named.stream()
                        .noneMatch(rule -> rule.mayBePrivate()
                                || surroundings.fakeAddresses().permit(rule, address))) {
            return denyUnlessAuditing(new Reason.PrivateAddress(named.getFirst(), host, address), route);
        }
        return new Allow(named.getFirst(), route);
    }

    private Verdict byDefault(Flow flow) {
        if ((flow.host() == null ? policy.bareAddresses() : policy.defaultAction()) == Action.DENY) {
            Rule ended =
                    covering(RuleIndex.join(expired.forHost(flow.host()), expired.forAddress(flow.address())), flow);
            return denyUnlessAuditing(
                    ended == null ? new Reason.NoRule(flow.destination()) : new Reason.Expired(ended),
                    unruledRoute(flow));
        }
        if (flow.protocol() == Protocol.UDP && flow.port() == QUIC_PORT) {
            return denyUnlessAuditing(new Reason.Quic(), Route.KERNEL);
        }
        return new Allow(null, route(flow, List.of(), false));
    }

    private Route route(Flow flow, List<Rule> named, boolean addressAllowed) {
        if (flow.protocol() != Protocol.TCP) {
            return Route.KERNEL;
        }
        boolean direct = addressAllowed && !(checksNamesInRanges && Ports.WEB.contains(flow.port()));
        boolean counted = false;
        for (Rule rule : named) {
            counted |= rule.terms().maxUpload() != null;
            if (rule.inspected()) {
                return Route.INSPECT;
            }
            direct |= rule.direct() && (ceilings.permitDirect() || allows.isGuardrails(rule));
        }
        if (covering(inspections.forHost(flow.host()), flow) != null) {
            return Route.INSPECT;
        }
        return direct && !counted ? Route.KERNEL : Route.PROXY;
    }

    private static Route unruledRoute(Flow flow) {
        return flow.protocol() == Protocol.TCP ? Route.PROXY : Route.KERNEL;
    }

    private Verdict denyUnlessAuditing(Reason reason, Route route) {
        return policy.mode() == Mode.AUDIT ? new WouldDeny(reason, route) : new Deny(reason);
    }

    /** The name rules that count for a flow: the policy's, then the guardrails' and the grants'. */
    private List<Rule> countingAllows(Flow flow) {
        return withAddedAllows(countingAllows(allows.own(), flow), flow);
    }

    private List<Rule> withAddedAllows(List<Rule> own, Flow flow) {
        if (allows.added().isEmpty()) {
            return own;
        }
        // Where the policy allows every request unread, another layer's request rules could only get in the way.
        boolean open = own.isEmpty() ? policy.defaultAction() == Action.ALLOW : !anyInspected(own);
        List<Rule> all = new ArrayList<>(own);
        for (RuleIndex layer : allows.added()) {
            for (Rule rule : countingAllows(layer, flow)) {
                if (!open || !rule.inspected() || (rule.mayBePrivate() && !own.isEmpty())) {
                    all.add(rule);
                }
            }
        }
        return all;
    }

    /** Of one layer's name rules, those of the lowest rank and, among them, of the most specific host. */
    private List<Rule> countingAllows(RuleIndex layer, Flow flow) {
        List<Rule> candidates = layer.forHost(flow.host());
        if (flow.host() != null && surroundings.spellsAddress(flow.host())) {
            // A wildcard over the whole cluster would otherwise open every address there is.
            candidates = candidates.stream()
                    .filter(rule -> rule.target() instanceof HostPattern host && surroundings.spellsAddresses(host))
                    .toList();
        }
        if (!candidates.isEmpty()
                && candidates.getLast().isForAnyHost()
                && surroundings.inCluster(String.valueOf(flow.host()))) {
            candidates =
                    candidates.stream().filter(rule -> !rule.isForAnyHost()).toList();
        }
        Rule best = covering(candidates, flow);
        if (best == null || candidates.size() == 1) {
            return best == null ? List.of() : candidates;
        }
        List<Rule> counting = new ArrayList<>();
        for (Rule rule : candidates) {
            if (rule.rank() == best.rank()
                    && rule.target().equals(best.target())
                    && rule.covers(flow.port(), flow.protocol())) {
                counting.add(rule);
            }
        }
        return counting;
    }

    /** Of the rules that cover the flow's port and protocol, the first with the lowest rank. */
    private static @Nullable Rule covering(List<Rule> rules, Flow flow) {
        Rule best = null;
        for (int i = 0; i < rules.size(); i++) {
            Rule rule = rules.get(i);
            if (rule.covers(flow.port(), flow.protocol()) && (best == null || rule.rank() < best.rank())) {
                best = rule;
            }
        }
        return best;
    }

    /** The most permissive verdict over all ports and, among denials, one that says more than "no rule". */
    private Verdict bestOf(String host, List<String> aliases, @Nullable Address address) {
        Verdict best = connect(new Flow(host, address, QUIC_PORT, Protocol.TCP, aliases));
        if (best instanceof Allow) {
            return best;
        }
        for (int port : portBoundaries(host, aliases, address)) {
            for (Protocol protocol : PORT_PROTOCOLS) {
                Verdict verdict = connect(new Flow(host, address, port, protocol, aliases));
                best = weight(verdict) > weight(best) ? verdict : best;
            }
        }
        return switch (best) {
            case Deny(Reason.NoRule _) -> new Deny(new Reason.NoRule(host));
            case WouldDeny(Reason.NoRule _, var route) -> new WouldDeny(new Reason.NoRule(host), route);
            default -> best;
        };
    }

    private static int weight(Verdict verdict) {
        return switch (verdict) {
            case Allow _ -> 5;
            case WouldDeny wouldDeny -> wouldDeny.reason() instanceof Reason.NoRule ? 3 : 4;
            case Deny(Reason.DnsPort _), Deny(Reason.Quic _) -> 0;
            case Deny deny -> deny.reason() instanceof Reason.NoRule ? 1 : 2;
        };
    }

    /** All the rules that a verdict for this address without a name can rest on, list by list. */
    List<List<Rule>> rulesFor(Address address) {
        List<List<Rule>> lists = new ArrayList<>();
        lists.add(guardrails.forAddressOrEmbedded(address));
        lists.add(denies.forAddressOrEmbedded(address));
        lists.add(allows.forAddress(address));
        ceilings.deciders().forEach(ceiling -> lists.addAll(ceiling.rulesFor(address)));
        return lists;
    }

    /** The ports at which a verdict for this host and address can change. */
    NavigableSet<Integer> portBoundaries(@Nullable String host, List<String> aliases, @Nullable Address address) {
        NavigableSet<Integer> starts = new TreeSet<>(FIXED_BOUNDARIES);
        ceilings.deciders().forEach(ceiling -> starts.addAll(ceiling.portBoundaries(host, aliases, address)));
        List<Rule> rules = RuleIndex.join(nameRules(host, aliases), allows.forAddress(address));
        rules = RuleIndex.join(rules, expired.forHost(host));
        for (RuleIndex index : List.of(guardrails, denies, inspections)) {
            rules = RuleIndex.join(rules, index.forAddressOrEmbedded(address));
        }
        for (Rule rule : rules) {
            rule.ports().addBoundariesTo(starts);
        }
        return starts.subSet(1, true, Ports.MAX, true);
    }

    /** Every rule, of any list, that matches the host or one of its aliases. */
    private List<Rule> nameRules(@Nullable String host, List<String> aliases) {
        List<Rule> rules = RuleIndex.join(
                allows.forHost(host),
                RuleIndex.join(guardrailRequests.forNames(host, aliases), deniedRequests.forNames(host, aliases)));
        for (String alias : aliases) {
            rules = RuleIndex.join(rules, allows.forHost(alias));
        }
        for (RuleIndex index : List.of(guardrails, denies, inspections)) {
            rules = RuleIndex.join(rules, index.forHost(host));
            for (String alias : aliases) {
                rules = RuleIndex.join(rules, index.forHost(alias));
            }
        }
        return rules;
    }
}

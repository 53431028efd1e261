package dev.postern.policy.parse;

import dev.postern.policy.Action;
import dev.postern.policy.AddressRange;
import dev.postern.policy.ClusterRules;
import dev.postern.policy.Credential;
import dev.postern.policy.HostPattern;
import dev.postern.policy.HttpPattern;
import dev.postern.policy.Origin;
import dev.postern.policy.Ports;
import dev.postern.policy.Protocol;
import dev.postern.policy.RequestRules;
import dev.postern.policy.Rule;
import dev.postern.policy.Terms;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/** Reads the entries of {@code allow} or {@code deny}. */
final class RuleReader {
    private static final List<String> ALLOW_KEYS = List.of(
            "host",
            "ports",
            "protocol",
            "private",
            "direct",
            "http",
            "access",
            "git",
            "mcp",
            "graphql",
            "credential",
            "maxUpload",
            "expires",
            "reason",
            "service",
            "preset");
    private static final List<String> DENY_KEYS =
            List.of("host", "ports", "protocol", "http", "expires", "reason", "service", "preset");
    private static final List<String> ALLOWED_PRESET_KEYS = List.of("access", "maxUpload", "expires", "reason");
    private static final List<String> DENIED_PRESET_KEYS = List.of("expires", "reason");
    private static final Node.Mapping NO_OPTIONS = new Node.Mapping(List.of(), 0);

    private final Action action;
    private final Problems problems;
    private final Values values;
    private final List<Rule> rules = new ArrayList<>();
    private final Map<String, Ports> sharedPorts = new HashMap<>();
    private int pathSegments;
    private int portRanges;
    private int uploadLimits;

    private RuleReader(Action action, Problems problems) {
        this.action = action;
        this.problems = problems;
        this.values = new Values(problems);
    }

    static List<Rule> read(Action action, @Nullable Node list, Problems problems) throws InvalidPolicyException {
        RuleReader reader = new RuleReader(action, problems);
        reader.entries(list);
        return reader.rules;
    }

    /** A YAML alias of a list nests that list, so nested lists are flattened. */
    private void entries(@Nullable Node list) throws InvalidPolicyException {
        for (Node entry : Values.list(list)) {
            switch (entry) {
                case Node.Sequence nested -> entries(nested);
                case Node.Mapping mapping when mapping.has("preset") -> presets(mapping);
                case Node.Mapping mapping when mapping.has("service") -> service(mapping);
                case Node.Mapping mapping -> mapping(mapping);
                case Node.Scalar _, Node.Empty _ ->
                    add(values.scalar(entry, "-"), NO_OPTIONS, problems.at(entry.line()));
            }
            problems.requireHeap();
            requireRoomFor(rules.size(), entry.line(), problems);
            requireAtMost(Limits.PATH_SEGMENTS, pathSegments, "segments in their http entries", entry);
            requireAtMost(Limits.UPLOAD_LIMITS, uploadLimits, "hosts with a maxUpload", entry);
            requireAtMost(Limits.PORT_RANGES, portRanges, "ports and ranges in their different port lists", entry);
        }
    }

    private void requireAtMost(int limit, int count, String what, Node entry) throws InvalidPolicyException {
        if (count > limit) {
            throw problems.fatal(
                    entry.line(), "", "The rules have more than " + limit + " " + what + ".", "Use fewer, wider ones.");
        }
    }

    static void requireRoomFor(int rules, int line, Problems problems) throws InvalidPolicyException {
        if (rules > Limits.RULES) {
            throw problems.fatal(
                    line,
                    "",
                    "The policy has more than " + Limits.RULES + " rules.",
                    "Use wildcards and ranges in place of long lists.");
        }
    }

    private void presets(Node.Mapping entry) {
        List<String> options = action == Action.ALLOW ? ALLOWED_PRESET_KEYS : DENIED_PRESET_KEYS;
        for (Node.Field field : entry.fields()) {
            if (options.contains(field.key())) {
                continue;
            }
            if (!field.key().equals("preset")) {
                problems.error(
                        field.line(),
                        field.key(),
                        "A preset takes no other field here but " + String.join(", ", options) + ".",
                        "Write its hosts as rules of their own; postern presets lists them.");
                continue;
            }
            for (Node item : values.filledList(field.value(), "preset", "npm")) {
                Node.Scalar name = values.scalar(item, "preset");
                Preset preset = name == null ? null : Preset.named(name.text());
                if (preset != null
                        && preset.name().equals(ClusterRules.API_PRESET)
                        && (entry.has("access") || entry.has("maxUpload"))) {
                    problems.error(
                            item,
                            "This preset opens an address, where nothing is inspected or counted.",
                            "Give it an entry of its own, with no access or maxUpload. Limit the pod with RBAC.");
                } else if (preset != null) {
                    Origin at = problems.at(item.line());
                    Origin origin = new Origin(at.file(), at.line(), preset.name());
                    int before = problems.errorCount();
                    for (String rule : preset.rules()) {
                        // A mistake in the entry is reported once, and not for each host.
                        if (problems.errorCount() == before) {
                            add(new Node.Scalar(rule, item.line()), PresetReads.options(rule, entry), origin);
                        }
                    }
                } else if (name != null) {
                    problems.error(name, "There is no such preset.", Preset.suggest(name.text()));
                }
            }
        }
    }

    private void service(Node.Mapping entry) {
        int before = problems.errorCount();
        checkKeys(entry);
        String name = ServiceEntries.name(entry, problems);
        if (name == null) {
            return;
        }
        Origin at = problems.at(entry.line());
        Origin origin = new Origin(at.file(), at.line(), null, name);
        for (String host : ServiceEntries.hosts(name)) {
            if (problems.errorCount() == before) {
                add(new Node.Scalar(host, entry.line()), ServiceEntries.options(action, entry), origin);
            }
        }
    }

    private void checkKeys(Node.Mapping entry) {
        values.onlyKeys(
                entry,
                action == Action.ALLOW ? "An allow rule" : "A deny rule",
                action == Action.ALLOW ? ALLOW_KEYS : DENY_KEYS);
    }

    private void mapping(Node.Mapping entry) {
        String firstKey =
                entry.fields().isEmpty() ? "" : entry.fields().getFirst().key();
        if (!entry.has("host") && (firstKey.contains(".") || firstKey.contains(":"))) {
            problems.error(
                    entry.line(),
                    firstKey + ":",
                    "YAML reads a colon before a space or at the end of a line as a key.",
                    "Write example.com:22 with no space, put an IPv6 address in quotes, or start with host:.");
            return;
        }
        int before = problems.errorCount();
        checkKeys(entry);
        if (!entry.has("host") && problems.errorCount() == before) {
            problems.error(
                    entry.line(),
                    firstKey,
                    "This rule has no host.",
                    "Add host: or, if this belongs to the rule above, remove the dash before it.");
        }
        add(values.scalar(entry.get("host"), "host"), entry, problems.at(entry.line()));
    }

    private void add(Node.@Nullable Scalar host, Node.Mapping options, Origin origin) {
        int before = problems.errorCount();
        Destination destination = host == null ? null : destination(host);
        Ports listed = ports(options.get("ports"));
        String protocol = values.choice(options.get("protocol"), "protocol", List.of("tcp", "udp", "raw"));
        boolean mayBePrivate = values.flag(options.get("private"), "private");
        boolean direct = values.flag(options.get("direct"), "direct");
        List<HttpPattern> http = http(options.get("http"));
        RequestRules requests = new RequestRulesReader(problems).read(options);
        Terms terms = new TermsReader(problems).read(options);
        Node credentialNode = options.get("credential");
        List<Credential> credentials =
                credentialNode == null ? List.of() : new CredentialReader(problems).read(credentialNode);
        if (host == null || destination == null || problems.errorCount() > before) {
            return;
        }
        if ((listed != null && destination.ports() != null) || (protocol != null && destination.protocol() != null)) {
            problems.error(host, "The port or protocol is given twice.", "Leave it out of host.");
            return;
        }
        Ports ports = listed != null ? listed : destination.ports();
        if (ports == null && action == Action.ALLOW && destination.target() instanceof AddressRange) {
            ports = destination.schemePort() > 0 ? Ports.of(destination.schemePort()) : null;
        }
        boolean udp = "udp".equals(protocol) || destination.protocol() == Protocol.UDP;
        boolean web = action == Action.ALLOW && destination.target() instanceof HostPattern;
        if (udp && web && ports == null) {
            problems.error(host, "UDP has no usual port.", "List the ports, as in ports: [123].");
            return;
        }
        if (udp && web && options.has("direct") && !direct) {
            problems.error(host, "UDP is always direct.", "Remove direct: false.");
        }
        boolean tcp = web || ports != null || protocol != null || destination.protocol() != null;
        Set<Protocol> protocols = udp ? Protocol.ONLY_UDP : tcp ? Protocol.ONLY_TCP : Protocol.ANY;
        Rule rule = new Rule(
                destination.target(),
                ports != null ? shared(ports) : web ? Ports.WEB : Ports.ALL,
                protocols,
                mayBePrivate,
                direct || (udp && web),
                http,
                credentials,
                0,
                origin,
                "raw".equals(protocol),
                terms,
                requests);
        uploadLimits += terms.maxUpload() == null ? 0 : 1;
        DeadRules.check(action, rule, host, problems);
        rules.add(rule);
    }

    private @Nullable Destination destination(Node.Scalar host) {
        try {
            Destination destination = Destination.parse(host.text());
            if (destination.schemePort() == 0 && destination.path().equals("/raw")) {
                throw new Mistake(
                        "A raw rule has no short form.",
                        "Write {host: \"" + destination.target() + "\", ports: ["
                                + (destination.ports() == null ? "443" : destination.ports()) + "], protocol: raw}.");
            }
            if (destination.path().length() > 1) {
                throw new Mistake(
                        "A rule names a host, and this has a path.",
                        "Write " + destination.target() + " for the whole host"
                                + (action == Action.ALLOW
                                        ? ", or limit it with host: and http: [\"GET /path/**\"]."
                                        : ", or deny that path with host: and http: [\"* /path/**\"]."));
            }
            return destination;
        } catch (Mistake mistake) {
            problems.error(host, mistake);
            return null;
        }
    }

    private @Nullable Ports ports(@Nullable Node list) {
        if (list == null) {
            return null;
        }
        List<Ports.Range> ranges = new ArrayList<>();
        for (Node item : values.filledList(list, "ports", "[443]")) {
            if (ranges.size() > Limits.PORT_RANGES) {
                portRanges = ranges.size();
                break;
            }
            Node.Scalar text = values.scalar(item, "ports");
            try {
                ranges.addAll(text == null ? List.of() : PortLists.parse(text.text()));
            } catch (Mistake mistake) {
                problems.error(item, mistake);
            }
        }
        return new Ports(ranges);
    }

    private Ports shared(Ports ports) {
        Ports earlier = sharedPorts.putIfAbsent(ports.toString(), ports);
        portRanges += earlier == null ? ports.ranges().size() : 0;
        return earlier == null ? ports : earlier;
    }

    private List<HttpPattern> http(@Nullable Node list) {
        if (list == null) {
            return List.of();
        }
        List<HttpPattern> patterns = new ArrayList<>();
        for (Node item : values.filledList(list, "http", "[\"GET /**\"]")) {
            Node.Scalar text = values.scalar(item, "http");
            try {
                if (text != null && pathSegments <= Limits.PATH_SEGMENTS) {
                    HttpPattern pattern = HttpPatterns.parse(text.text());
                    patterns.add(pattern);
                    pathSegments += pattern.segments().size();
                    if (!HttpPatterns.USUAL_METHODS.contains(pattern.method())) {
                        problems.warn(
                                text,
                                pattern.method() + " is not a usual HTTP method.",
                                "Check its spelling; * is any method.");
                    }
                }
            } catch (Mistake mistake) {
                problems.error(item, mistake);
            }
        }
        return List.copyOf(patterns);
    }
}

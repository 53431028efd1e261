package dev.postern.cli.policy;

import static java.util.stream.Collectors.groupingBy;
import static java.util.stream.Collectors.toList;

import dev.postern.policy.Flow;
import dev.postern.policy.Ports;
import dev.postern.policy.Protocol;
import dev.postern.policy.ServiceNames;
import dev.postern.policy.Surroundings;
import dev.postern.policy.parse.Literals;
import dev.postern.policy.parse.Preset;
import dev.postern.policy.parse.Printable;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.function.Function;
import java.util.function.Predicate;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Writes sightings as a policy. Text from a log gets into a rule only if the parser reads it as a literal. */
final class LearnedPolicy {
    private static final int COMMENT_COLUMN = 44;
    private static final int LISTED_IN_COMMENTS = 50;
    private static final Pattern SERVICE = Pattern.compile("(?:[^.]+\\.)?([^.]+\\.[^.]+)\\.svc\\.cluster\\.local");
    private static final int NAMES_FOR_A_WILDCARD = 3;
    private static final int PORTS_ON_A_LINE = 100;

    private final Sightings sightings;
    private final Predicate<Sighting> wanted;
    private final List<String> lines = new ArrayList<>();
    private final List<String> unwritable = new ArrayList<>();
    private final Map<Sighting, LearnedRequests> requests = new LinkedHashMap<>();
    private final Set<String> allowedNames = new TreeSet<>();
    private final Set<String> allowedDestinations = new TreeSet<>();

    /** Only the sightings that {@code wanted} accepts get a rule. */
    LearnedPolicy(Sightings sightings, Predicate<Sighting> wanted) {
        this.wanted = wanted;
        this.sightings = sightings;
    }

    /** Returns the policy's lines. Call it once. */
    List<String> write(List<String> caveats) {
        lines.add("# Learned from a decision log. It allows what the workload did, good or bad: read it before use.");
        caveats.forEach(caveat -> comment("", caveat));
        Map<String, List<Sighting>> rules = sightings.reached().stream()
                .filter(wanted)
                .filter(this::isWritable)
                .collect(groupingBy(LearnedPolicy::ruleKey, LinkedHashMap::new, toList()));
        rules.values().forEach(group -> group.forEach(this::noteAllowed));
        List<Sighting> lookups = sightings.discovered().stream()
                .filter(wanted)
                .filter(this::needsOwnRule)
                .toList();
        lines.add(rules.isEmpty() && lookups.isEmpty() ? "allow: []" : "allow:");
        rules.values().forEach(this::writeRule);
        lookups.forEach(this::writeLookupRule);
        section(
                "Looked up, but no connection was logged. Not allowed:",
                sightings.onlyLookedUp(),
                lookup -> lookup.target() + (lookup.isPrivate ? " (private)" : ""));
        section(
                "Denied, and still not allowed; --include-denied adds those that only lack a rule:",
                sightings.denied(),
                LearnedPolicy::denial);
        section("Seen, but no rule can allow exactly this:", unwritable, Function.identity());
        section(
                "A limit that leaves room for twice as much, not applied:",
                sightings.uploads.suggestion(),
                Function.identity());
        section("Wider, and not applied:", suggestions(), Function.identity());
        return lines;
    }

    /** What {@link #write} could write no rule for. */
    List<String> unwritable() {
        return unwritable;
    }

    private void noteAllowed(Sighting sighting) {
        allowedDestinations.add(sighting.flow.destination());
        if (sighting.flow.host() != null) {
            allowedNames.add(sighting.target());
        }
    }

    /** Any rule for a host allows every lookup of it, and of its common service names. */
    private boolean needsOwnRule(Sighting lookup) {
        String name = lookup.target();
        if (!Literals.isHost(name)) {
            unwritable.add(name);
            return false;
        }
        String host = ServiceNames.hostOf(name, Surroundings.USUAL);
        return !allowedNames.contains(name) && (host == null || !allowedNames.contains(host));
    }

    /** A rule needs a port. A name that may have an address gets 9, the discard port, so that no service opens. */
    private void writeLookupRule(Sighting lookup) {
        String name = lookup.target();
        comment(
                "  - " + quoteIfNeeded(name.startsWith("_") ? name : name + ":9"),
                "only for its DNS records, seen " + Words.count(lookup.count, "time"));
    }

    private boolean isWritable(Sighting sighting) {
        Flow flow = sighting.flow;
        boolean writable = flow.protocol() != Protocol.OTHER
                && flow.port() != 53
                && (flow.host() == null || Literals.isHost(flow.host()));
        if (!writable) {
            unwritable.add(flow.destination() + (flow.protocol() == Protocol.OTHER ? ", neither TCP nor UDP" : ""));
            return false;
        }
        if (!hasHttpList(sighting)) {
            return true;
        }
        if (sighting.raw) {
            unwritable.add(flow.destination() + " with no SNI or Host, beside requests that were inspected");
            sighting.raw = false;
        }
        LearnedRequests learned =
                new LearnedRequests(sighting, what -> unwritable.add(flow.destination() + " " + what));
        requests.put(sighting, learned);
        return !learned.isEmpty();
    }

    private static boolean hasHttpList(Sighting sighting) {
        return sighting.inspected && sighting.flow.host() != null && sighting.flow.protocol() == Protocol.TCP;
    }

    /** Sightings with the same key differ only in their port, and share a rule. */
    private static String ruleKey(Sighting sighting) {
        return hasHttpList(sighting)
                ? sighting.flow.destination()
                : sighting.target() + " " + sighting.flow.protocol() + " " + sighting.isPrivate + " " + sighting.raw;
    }

    private void writeRule(List<Sighting> group) {
        LearnedRequests learned = requests.get(group.getFirst());
        if (learned == null) {
            writeTarget(group);
            return;
        }
        for (List<String> fields : learned.rules()) {
            writeTarget(group);
            comment("    " + fields.getFirst(), "credentials are not learned: add any that the rule had");
            fields.stream().skip(1).forEach(line -> lines.add("    " + line));
        }
    }

    private void writeTarget(List<Sighting> group) {
        Sighting first = group.getFirst();
        Flow flow = first.flow;
        Ports ports = Ports.of(
                group.stream().mapToInt(sighting -> sighting.flow.port()).toArray());
        String seen = "seen "
                + Words.count(
                        group.stream().mapToLong(sighting -> sighting.count).sum(), "time");
        boolean usualPorts = flow.host() != null && flow.protocol() == Protocol.TCP && ports.equals(Ports.WEB);
        boolean isPrivate = first.isPrivate && flow.host() != null;
        if (!isPrivate
                && !first.raw
                && !hasHttpList(first)
                && flow.protocol() == Protocol.TCP
                && (usualPorts || group.size() == 1)) {
            comment("  - " + quoteIfNeeded(usualPorts ? first.target() : flow.destination()), seen);
            return;
        }
        comment("  - host: " + quoteIfNeeded(first.target()), seen);
        if (!usualPorts) {
            writePorts(ports.ranges());
        }
        if (flow.protocol() == Protocol.UDP || first.raw) {
            lines.add("    protocol: " + (first.raw ? "raw" : "udp"));
        }
        if (isPrivate) {
            lines.add("    private: true");
        }
    }

    private void writePorts(List<Ports.Range> ranges) {
        if (ranges.size() <= PORTS_ON_A_LINE) {
            lines.add("    ports: " + ranges);
            return;
        }
        lines.add("    ports:");
        ranges.forEach(range -> lines.add("      - " + range));
    }

    private static String denial(Sighting sighting) {
        return sighting.flow.destination()
                + (sighting.requests.isEmpty() ? "" : " " + sighting.requests.first())
                + (sighting.requests.size() > 1 ? " and " + (sighting.requests.size() - 1) + " more" : "")
                + " (" + (sighting.code.isEmpty() ? "" : sighting.code + ", ") + Words.count(sighting.count, "time")
                + ")";
    }

    private List<String> suggestions() {
        List<String> suggestions = new ArrayList<>();
        for (Preset preset : Preset.ALL) {
            List<String> covered = preset.rules().stream()
                    .filter(rule -> allowedNames.contains(rule) || allowedDestinations.contains(rule))
                    .toList();
            if (!covered.isEmpty()) {
                suggestions.add("preset: " + preset.name() + " covers " + String.join(", ", covered));
            }
        }
        requests.forEach((sighting, learned) -> {
            if (learned.onlyReads()) {
                suggestions.add("access: read covers the http list of " + sighting.flow.destination());
            }
        });
        allowedNames.stream()
                .map(SERVICE::matcher)
                .filter(Matcher::matches)
                .map(name -> name.group(1))
                .filter(service -> !service.equals("kubernetes.default"))
                .distinct()
                .sorted()
                .forEach(service -> suggestions.add("service: " + service + " covers that Service and its pods"));
        Map<String, Integer> namesByParent = new TreeMap<>();
        for (String name : allowedNames) {
            if (name.contains(".")) {
                namesByParent.merge(name.substring(name.indexOf('.') + 1), 1, Integer::sum);
            }
        }
        namesByParent.forEach((parent, names) -> {
            if (names >= NAMES_FOR_A_WILDCARD && !PublicSuffixes.isOpenToAnyone(parent)) {
                suggestions.add("\"*." + parent + "\" covers " + names + " of the names");
            }
        });
        return suggestions;
    }

    private <T> void section(String heading, List<T> items, Function<T, String> describe) {
        if (items.isEmpty()) {
            return;
        }
        lines.add("");
        comment("", heading);
        items.stream().limit(LISTED_IN_COMMENTS).forEach(item -> comment("", "  " + describe.apply(item)));
        if (items.size() > LISTED_IN_COMMENTS) {
            comment("", "  and " + (items.size() - LISTED_IN_COMMENTS) + " more");
        }
    }

    private void comment(String code, String text) {
        String gap = code.isEmpty() ? "" : " ".repeat(Math.max(COMMENT_COLUMN - code.length(), 2));
        lines.add(code + gap + "# " + Printable.of(text));
    }

    /** Unquoted, a name such as "no" or "1.e3", or an IPv6 address, is not a string to some YAML readers. */
    private static String quoteIfNeeded(String text) {
        return text.matches("[a-z][a-z0-9_-]*\\.[a-z0-9_.-]+(:\\d+)?|(\\d+\\.){3}\\d+(:\\d+)?")
                ? text
                : LearnedRequests.quote(text);
    }
}

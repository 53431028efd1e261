package dev.postern.policy;

import static dev.postern.policy.Treatment.PASS_OTHER;
import static dev.postern.policy.Treatment.PASS_TCP;
import static dev.postern.policy.Treatment.PASS_UDP;
import static dev.postern.policy.Treatment.REDIRECT_TCP;

import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.NavigableSet;
import java.util.TreeSet;
import org.jspecify.annotations.Nullable;

/**
 * The {@link Decider}'s verdicts as tables that the kernel can look up. It holds no precedence of its own: it asks the
 * decider at each address and port where the answer can change. Use it on one thread at a time.
 */
public final class KernelPlan {
    private static final int DNS_PORT = 53;
    private static final int REMEMBERED_CASES = 1024;

    /** The addresses from {@code first} up to but not including {@code end}, or to the family's last if that is null. */
    public record Interval(Address first, @Nullable Address end, Treatment treatment) {}

    /** The treatment of every address of one family that no name has led to. The exceptions are in order. */
    public record Ranges(Treatment usual, List<Interval> exceptions) {}

    private final Decider decider;

    /** Addresses whose rules have the same ports get the same treatment, and a long list has few such cases. */
    private final Map<List<Object>, Treatment> cases = new HashMap<>();

    public KernelPlan(Decider decider) {
        this.decider = decider;
    }

    public Ranges ranges(boolean ipv4) {
        List<Interval> intervals = new ArrayList<>();
        Map<Treatment, Integer> counts = new HashMap<>();
        Address first = lowest(ipv4);
        Treatment current = treatment(first);
        for (Address boundary : boundaries(ipv4)) {
            Treatment next = treatment(boundary);
            if (!next.equals(current)) {
                intervals.add(new Interval(first, boundary, current));
                first = boundary;
                current = next;
            }
        }
        intervals.add(new Interval(first, null, current));
        Treatment usual = current;
        for (Interval interval : intervals) {
            int count = counts.merge(interval.treatment(), 1, Integer::sum);
            usual = count > counts.getOrDefault(usual, 0) ? interval.treatment() : usual;
        }
        Treatment leftOut = usual;
        intervals.removeIf(interval -> interval.treatment().equals(leftOut));
        return new Ranges(usual, intervals);
    }

    /**
     * The treatment of an address that was given out for names, whose {@link Decider#openings} are these. The kernel
     * cannot tell the names apart, so one that is inspected sends them all to the proxy.
     */
    public Treatment treatment(Address address, Collection<Opening> openings) {
        Treatment nameless = treatment(address);
        NavigableSet<Integer> starts = new TreeSet<>();
        for (int port = 0; port <= Ports.MAX; port = nameless.nextChange(port)) {
            starts.add(port);
        }
        for (Opening opening : openings) {
            opening.ports().addBoundariesTo(starts);
        }
        return Treatment.of(starts, port -> opened(nameless.flagsAt(port), port, openings));
    }

    private static int opened(int nameless, int port, Collection<Opening> openings) {
        int flags = nameless;
        boolean direct = false;
        boolean inspected = false;
        for (Opening opening : openings) {
            if (!opening.ports().contains(port)) {
                continue;
            }
            if (opening.protocol() == Protocol.UDP) {
                flags |= PASS_UDP;
            } else {
                direct |= opening.route() == Route.KERNEL;
                inspected |= opening.route() == Route.INSPECT;
                flags |= (nameless & PASS_TCP) == 0 ? REDIRECT_TCP : 0;
            }
        }
        flags = direct ? (flags & ~REDIRECT_TCP) | PASS_TCP : flags;
        return inspected ? flags | REDIRECT_TCP : flags;
    }

    private Treatment treatment(Address address) {
        AddressKind kind = decider.surroundings().kindOf(address);
        if (kind == AddressKind.LOOPBACK || kind == AddressKind.OWN) {
            // The plan is about packets that leave the pod, and these never may.
            return Treatment.REFUSED;
        }
        List<Object> key = new ArrayList<>();
        key.add(kind.guarded());
        for (List<Rule> layer : decider.rulesFor(address)) {
            key.add(layer.size());
            for (Rule rule : layer) {
                key.add(rule.ports().ranges());
                key.add(rule.protocols());
            }
        }
        if (cases.size() == REMEMBERED_CASES) {
            cases.clear();
        }
        return cases.computeIfAbsent(key, _ -> ask(address));
    }

    private Treatment ask(Address address) {
        NavigableSet<Integer> starts = new TreeSet<>(decider.portBoundaries(null, List.of(), address));
        starts.add(0);
        // The firewall takes port 53 for the DNS layer before it looks here. Leaving it out keeps most tables at one
        // run.
        starts.remove(DNS_PORT);
        int other =
                decider.connect(new Flow(null, address, 0, Protocol.OTHER)) instanceof Verdict.Pass ? PASS_OTHER : 0;
        return Treatment.of(starts, port -> {
            boolean udp = decider.connect(new Flow(null, address, port, Protocol.UDP)) instanceof Verdict.Pass;
            return tcpFlags(decider.connect(Flow.tcp(null, address, port))) | (udp ? PASS_UDP : 0) | other;
        });
    }

    private static int tcpFlags(Verdict verdict) {
        if (!(verdict instanceof Verdict.Pass pass)) {
            return 0;
        }
        if (pass.route() == Route.KERNEL) {
            return PASS_TCP;
        }
        // An address rule leads to the proxy only for the guardrail's names, which an older connection never showed.
        return pass.decidingRule() != null ? REDIRECT_TCP : REDIRECT_TCP | PASS_TCP;
    }

    /** The addresses of one family at which the treatment can change, in order. */
    private List<Address> boundaries(boolean ipv4) {
        List<Address> boundaries = new ArrayList<>();
        decider.rules().forEach(rule -> {
            if (rule.target() instanceof AddressRange range) {
                range.withEmbeddings().forEach(each -> addEnds(each, ipv4, boundaries));
            }
        });
        AddressKind.guardedRanges().forEach(range -> addEnds(range, ipv4, boundaries));
        decider.surroundings().ownAddresses().forEach(own -> addEnds(AddressRange.of(own), ipv4, boundaries));
        boundaries.sort(null);
        return boundaries;
    }

    private static void addEnds(AddressRange range, boolean ipv4, List<Address> boundaries) {
        if (range.first().isIpv4() != ipv4) {
            return;
        }
        boundaries.add(range.first());
        Address last = range.last();
        Address end = new Address(last.low() == -1 ? last.high() + 1 : last.high(), last.low() + 1);
        if (end.isIpv4() == ipv4 && end.compareTo(last) > 0) {
            boundaries.add(end);
        } else if (!ipv4 && end.isIpv4()) {
            // IPv4-mapped addresses never appear on the wire, so an IPv6 interval may end beyond them.
            boundaries.add(new Address(0, 1L << 48));
        }
    }

    private static Address lowest(boolean ipv4) {
        return ipv4 ? Address.ipv4(0) : new Address(0, 0);
    }
}

package dev.postern.proxy.gate;

import static dev.postern.proxy.linux.GateLayout.FOR_POD;
import static dev.postern.proxy.linux.GateLayout.INNER4;
import static dev.postern.proxy.linux.GateLayout.INNER6;
import static dev.postern.proxy.linux.GateLayout.INNER_LINK;
import static dev.postern.proxy.linux.GateLayout.MARKS;

import dev.postern.policy.Address;
import dev.postern.proxy.gate.Routing.Entry;
import dev.postern.proxy.gate.Routing.Link;
import dev.postern.proxy.linux.GateLayout;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;

/**
 * The links and routes of a new gate. The pod has no link from the moment that its own is moved until the gate is
 * closed by its routing rules, so a crash at any step opens nothing.
 */
record Plumbing(Routing gate, Routing pod, Link real, LinkSettings settings) {
    private static final int LOOPBACK = 1;

    /** Holds a route to each of the pod's addresses, through the inner link. */
    private static final int POD_TABLE = 100;

    private static final Address ROUTER6 = Address.parse("fe80::77:1");

    /** For a pod that has only IPv6, so that it finds the status port where every other pod does. */
    private static final Address STAND_IN4 = Address.parse("169.254.77.2");

    void install() throws IOException {
        configure();
        gate.setUp(LOOPBACK, true);
        pod.move(real, gate);
        if (existing(gate, real.name()).index() != real.index()) {
            throw new IOException("a kernel module added links meanwhile. The next attempt should work.");
        }
        gate.setUp(real.index(), true);
        settings.restore(gate);
        addRules(true);
        if (settings.hasIpv6()) {
            addRules(false);
        }
        connectPod();
    }

    /** Looks for the rules that close the gate, and for the routes that {@link #install} adds last. */
    static void verify(Routing gate) throws IOException {
        Link inner = gate.link(INNER_LINK);
        if (inner == null || !inner.up()) {
            throw new IOException("the gate has no link to a pod");
        }
        List<Address> addresses = new ArrayList<>();
        for (Link link : gate.links()) {
            if (link.up() && !link.equals(inner)) {
                gate.addresses(link).forEach(address -> addresses.add(address.localAddress()));
            }
        }
        if (addresses.isEmpty()) {
            throw new IOException("the gate has lost the CNI plugin's link");
        }
        List<Entry> routes = gate.routes();
        for (Address address : addresses) {
            if (!gate.prohibits(address.isIpv4(), MARKS.relay())
                    || routes.stream().noneMatch(route -> route.table() == POD_TABLE && route.leadsTo(address))) {
                throw new IOException("the gate lacks its routing for " + address);
            }
        }
    }

    /** A new namespace inherits some of the node's settings, so each that matters is set. */
    private void configure() throws IOException {
        for (String links : List.of("all", "default")) {
            String ipv4 = "ipv4/conf/" + links + "/";
            gate.sysctl(ipv4 + "forwarding", 1);
            // The firewall checks the pod's source addresses. The kernel's check would not expect the gate to own them.
            gate.sysctl(ipv4 + "rp_filter", 0);
            // Every gate has the same inner address, so none may speak of it on the CNI's link.
            gate.sysctl(ipv4 + "arp_ignore", 1);
            gate.sysctl(ipv4 + "arp_announce", 2);
            gate.sysctl(ipv4 + "proxy_arp", 0);
            gate.sysctl(ipv4 + "route_localnet", 0);
            String ipv6 = "ipv6/conf/" + links + "/";
            gate.sysctl(ipv6 + "disable_ipv6", settings.hasIpv6() ? 0 : 1);
            gate.sysctl(ipv6 + "forwarding", 1);
            gate.sysctl(ipv6 + "accept_dad", 0);
        }
        // The kernel's resets for the agent's closed sockets need a mark to leave.
        gate.sysctl("ipv4/fwmark_reflect", 1);
        gate.sysctl("ipv6/fwmark_reflect", 1);
        // Each refused datagram gets its ICMP error, or the client would wait.
        gate.sysctl("ipv4/icmp_ratemask", 0);
        gate.sysctl("ipv6/icmp/ratelimit", 0);
        // This shortcut would hand the agent a packet for the pod, if both use the same ports.
        gate.sysctl("ipv4/ip_early_demux", 0);
        // The two ends judge TCP's windows. A segment that conntrack took for invalid would be dropped.
        gate.sysctl("netfilter/nf_conntrack_tcp_be_liberal", 1);
    }

    /**
     * The last rule is what keeps a gate closed: only the firewall and the agent's sockets can give a packet that mark.
     * It holds with no nftables table and no agent, and also for what the gate's kernel answers to a forged sender.
     */
    private void addRules(boolean ipv4) throws IOException {
        gate.lookUpOwnPackets(ipv4, 10, POD_TABLE);
        gate.lookUpMarked(ipv4, 11, FOR_POD, POD_TABLE);
        // Our listeners' sockets have the mark, and would answer a forged sender. So they hear only the pod's
        // addresses.
        gate.deliverUnlessFrom(ipv4, 20, INNER_LINK);
        for (Address address : podAddresses()) {
            if (address.isIpv4() == ipv4) {
                gate.deliverFrom(21, address, ipv4 ? 32 : 128);
            }
        }
        if (!ipv4) {
            gate.deliverFrom(22, ROUTER6, 64);
        }
        gate.prohibitWithout(ipv4, 30, MARKS.relay());
    }

    private void connectPod() throws IOException {
        gate.addVeth(INNER_LINK, real, pod);
        Link inner = existing(gate, INNER_LINK);
        Link twin = existing(pod, real.name());
        // The pod's packets come from addresses that the gate holds too.
        gate.sysctl("ipv4/conf/" + INNER_LINK + "/accept_local", 1);
        // Its link-local address would appear a second later, and Chromium then aborts the pages that it is loading.
        pod.sysctl("ipv6/conf/" + twin.name() + "/accept_dad", 0);
        gate.setUp(inner.index(), true);
        pod.setUp(twin.index(), true);

        List<Address> addresses = podAddresses();
        Address first4 = addresses.stream().filter(Address::isIpv4).findFirst().orElseThrow();
        if (first4.equals(STAND_IN4)) {
            gate.addAddress(LOOPBACK, STAND_IN4, true);
        }
        if (settings.hasIpv6()) {
            pod.sysctl("ipv6/conf/" + twin.name() + "/disable_ipv6", 0);
        }
        // They have no prefix: Kata would turn it into a route, and the pod's neighbours are now behind the gate.
        for (Address address : addresses) {
            pod.addAddress(twin.index(), address, address.equals(STAND_IN4));
        }

        gate.addAddress(inner.index(), INNER4, true);
        pod.addNeighbour(twin, INNER4, inner.mac());
        pod.addHostRoute(Routing.MAIN_TABLE, twin, INNER4, first4);
        if (!first4.equals(STAND_IN4)) {
            pod.addDefaultRoute(twin, INNER4, settings.defaultMetrics(true));
        }
        if (settings.hasIpv6()) {
            gate.addAddress(inner.index(), INNER6, false);
            gate.addAddress(inner.index(), ROUTER6, true);
            pod.addNeighbour(twin, ROUTER6, inner.mac());
            pod.addDefaultRoute(twin, ROUTER6, settings.defaultMetrics(false));
        }
        for (Address address : addresses) {
            gate.addNeighbour(inner, address, twin.mac());
            gate.addHostRoute(POD_TABLE, inner, address, GateLayout.inner(address.isIpv4()));
        }
    }

    private List<Address> podAddresses() {
        List<Address> addresses = new ArrayList<>(settings.ips());
        if (addresses.stream().noneMatch(Address::isIpv4)) {
            addresses.addFirst(STAND_IN4);
        }
        return addresses;
    }

    private static Link existing(Routing namespace, String name) throws IOException {
        Link link = namespace.link(name);
        if (link == null) {
            throw new IOException("the link " + name + " vanished. The pod may have been deleted.");
        }
        return link;
    }
}

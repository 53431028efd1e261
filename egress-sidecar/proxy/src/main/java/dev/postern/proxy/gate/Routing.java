package dev.postern.proxy.gate;

import dev.postern.policy.Address;
import dev.postern.proxy.firewall.Netlink;
import dev.postern.proxy.linux.Libc;
import dev.postern.proxy.linux.SandboxNetwork;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** One namespace's links, addresses, routes and sysctls: what {@code ip} does, without a process for each step. */
final class Routing implements AutoCloseable {
    static final int MAIN_TABLE = 254;
    private static final int LOCAL_TABLE = 255;

    // From linux/rtnetlink.h. Each type is followed by those that delete and get the same thing.
    private static final int NEW_LINK = 16;
    private static final int NEW_ADDRESS = 20;
    private static final int NEW_ROUTE = 24;
    private static final int NEW_NEIGHBOUR = 28;
    private static final int NEW_RULE = 32;
    private static final int DELETE = 1;
    private static final int GET = 2;
    private static final int ADD = Netlink.CREATE | 0x800;

    private static final int IFLA_ADDRESS = 1;
    private static final int IFLA_IFNAME = 3;
    private static final int IFLA_MTU = 4;
    private static final int IFLA_LINK = 5;
    private static final int IFLA_LINKINFO = 18;
    private static final int IFLA_NET_NS_FD = 28;
    private static final int IFLA_NUM_TX_QUEUES = 31;
    private static final int IFLA_NUM_RX_QUEUES = 32;
    private static final int IFLA_INFO_KIND = 1;
    private static final int IFLA_INFO_DATA = 2;
    private static final int VETH_INFO_PEER = 1;
    private static final int IFF_UP = 1;
    private static final int IFF_LOOPBACK = 8;

    private static final int IFA_ADDRESS = 1;
    private static final int IFA_LOCAL = 2;
    private static final int IFA_FLAGS = 8;
    private static final int IFA_F_NODAD = 2;
    private static final int IFA_F_PERMANENT = 0x80;
    private static final int IFA_F_NOPREFIXROUTE = 0x200;
    private static final int SCOPE_LINK = 253;

    private static final int RTA_DST = 1;
    private static final int RTA_OIF = 4;
    private static final int RTA_GATEWAY = 5;
    private static final int RTA_PREFSRC = 7;
    private static final int RTA_METRICS = 8;
    private static final int RTA_MULTIPATH = 9;
    private static final int RTA_VIA = 18;
    private static final int RTPROT_BOOT = 3;
    private static final int RTN_UNICAST = 1;
    private static final int RTNH_F_ONLINK = 4;
    private static final int RTM_F_CLONED = 0x200;

    private static final int NDA_DST = 1;
    private static final int NDA_LLADDR = 2;
    private static final int NUD_PERMANENT = 0x80;

    private static final int FIB_RULE_INVERT = 2;
    private static final int FRA_SRC = 2;
    private static final int FRA_IIFNAME = 3;
    private static final int FRA_PRIORITY = 6;
    private static final int FRA_FWMARK = 10;
    private static final int FRA_FWMASK = 16;
    private static final int FR_ACT_TO_TBL = 1;
    private static final int FR_ACT_PROHIBIT = 8;

    private static final int AF_INET = 2;
    private static final int AF_INET6 = 10;
    private static final int EEXIST = 17;

    /**
     * @param mac in hexadecimal. It is empty for a link that has none
     * @param peer for a veth, the index of its other end
     */
    record Link(int index, String name, boolean up, int mtu, String mac, int peer) {}

    /** The kernel's description of a link, an address, a route, a neighbour or a rule: a header, then attributes. */
    record Entry(int type, ByteBuffer bytes) {
        boolean isIpv4() {
            return unsigned(0) == AF_INET;
        }

        boolean isDefault() {
            return unsigned(1) == 0;
        }

        byte[] metrics() {
            return value(RTA_METRICS);
        }

        int table() {
            return unsigned(4);
        }

        boolean hasGateway() {
            return find(RTA_GATEWAY) != null || find(RTA_VIA) != null || find(RTA_MULTIPATH) != null;
        }

        Address localAddress() {
            return Address.of(value(find(IFA_LOCAL) != null ? IFA_LOCAL : IFA_ADDRESS));
        }

        String mac() {
            return HexFormat.of().formatHex(value(NDA_LLADDR));
        }

        boolean leadsTo(Address address) {
            return find(RTA_DST) != null && Address.of(value(RTA_DST)).equals(address);
        }

        private int unsigned(int at) {
            return bytes.get(at) & 0xff;
        }

        private @Nullable ByteBuffer find(int attribute) {
            int header = headerSize(type);
            return Netlink.find(bytes.slice(header, bytes.limit() - header), attribute);
        }

        private byte[] value(int attribute) {
            ByteBuffer found = find(attribute);
            return found == null ? new byte[0] : copy(found);
        }

        private int number(int attribute) {
            ByteBuffer found = find(attribute);
            return found == null ? 0 : found.order(ByteOrder.nativeOrder()).getInt(0);
        }
    }

    private final SandboxNetwork network;
    private final Netlink netlink;

    Routing(Path namespace) throws IOException {
        network = SandboxNetwork.at(namespace);
        try {
            netlink = Netlink.routing(network);
        } catch (IOException e) {
            network.close();
            throw e;
        }
    }

    /** All but loopback. */
    List<Link> links() throws IOException {
        return list(NEW_LINK).stream()
                .filter(entry -> (entry.bytes.getInt(8) & IFF_LOOPBACK) == 0)
                .map(entry -> new Link(
                        entry.bytes.getInt(4),
                        Netlink.text(entry.find(IFLA_IFNAME)),
                        (entry.bytes.getInt(8) & IFF_UP) != 0,
                        entry.number(IFLA_MTU),
                        HexFormat.of().formatHex(entry.value(IFLA_ADDRESS)),
                        entry.number(IFLA_LINK)))
                .toList();
    }

    @Nullable
    Link link(String name) throws IOException {
        return links().stream().filter(link -> link.name.equals(name)).findAny().orElse(null);
    }

    /** Leaves out the link-local ones, which the kernel makes by itself, and those that nobody would renew in a gate. */
    List<Entry> addresses(Link link) throws IOException {
        return list(NEW_ADDRESS).stream()
                .filter(entry -> entry.bytes.getInt(4) == link.index && entry.unsigned(3) < SCOPE_LINK)
                .filter(entry -> (entry.unsigned(2) & IFA_F_PERMANENT) != 0)
                .toList();
    }

    /** Those of every table but the local one, which the kernel fills by itself. */
    List<Entry> routes() throws IOException {
        return list(NEW_ROUTE).stream()
                .filter(entry -> entry.unsigned(0) == AF_INET || entry.unsigned(0) == AF_INET6)
                .filter(entry -> entry.table() != LOCAL_TABLE && (entry.bytes.getInt(8) & RTM_F_CLONED) == 0)
                .toList();
    }

    List<Entry> permanentNeighbours(Link link) throws IOException {
        return list(NEW_NEIGHBOUR).stream()
                .filter(entry -> entry.bytes.getInt(4) == link.index && entry.bytes.getChar(8) == NUD_PERMANENT)
                .toList();
    }

    /** Whether {@link #prohibitWithout} holds for this family. */
    boolean prohibits(boolean ipv4, int markBit) throws IOException {
        return list(NEW_RULE).stream()
                .anyMatch(rule -> rule.unsigned(0) == family(ipv4)
                        && rule.unsigned(7) == FR_ACT_PROHIBIT
                        && rule.number(FRA_FWMASK) == markBit);
    }

    void restore(Entry entry) throws IOException {
        ByteBuffer request = ByteBuffer.wrap(copy(entry.bytes)).order(ByteOrder.nativeOrder());
        if (entry.type == NEW_ROUTE) {
            // The other flags tell of the link's state, and the kernel takes none of them.
            request.putInt(8, request.getInt(8) & RTNH_F_ONLINK);
        }
        request(entry.type, ADD, request);
        if (entry.type == NEW_ADDRESS) {
            // The prefix's route comes back with the others, unless the CNI plugin had removed it, as ptp does.
            addressFlags(entry.localAddress());
        }
        int result = netlink.send();
        verify("restore the link's addresses and routes", result == -EEXIST ? 0 : result);
    }

    /** It arrives down, and without its settings. It keeps its index if that is free. */
    void move(Link link, Routing destination) throws IOException {
        request(NEW_LINK, 0, linkHeader(link.index, 0, 0))
                .attribute(IFLA_NET_NS_FD, number(destination.network.namespace()));
        send("move the link " + link.name);
    }

    void setUp(int index, boolean up) throws IOException {
        request(NEW_LINK, 0, linkHeader(index, up ? IFF_UP : 0, IFF_UP));
        send("change a link's state");
    }

    void delete(Link link) throws IOException {
        request(NEW_LINK + DELETE, 0, linkHeader(link.index, 0, 0));
        send("delete the link " + link.name);
    }

    /** Makes a veth whose other end is in {@code there}, with the name, MAC and MTU of {@code model}. */
    void addVeth(String name, Link model, Routing there) throws IOException {
        request(NEW_LINK, Netlink.CREATE, linkHeader(0, 0, 0));
        describeEnd(name, model.mtu);
        int info = netlink.beginNested(IFLA_LINKINFO);
        int data = netlink.attribute(IFLA_INFO_KIND, "veth").beginNested(IFLA_INFO_DATA);
        int peer = netlink.beginNested(VETH_INFO_PEER);
        netlink.raw(copy(linkHeader(0, 0, 0))).attribute(IFLA_NET_NS_FD, number(there.network.namespace()));
        describeEnd(model.name, model.mtu);
        // A link that carries bare IP packets has no MAC, or one of zeros.
        if (model.mac.matches("(?!0+$).{12}")) {
            netlink.attribute(IFLA_ADDRESS, HexFormat.of().parseHex(model.mac));
        }
        List.of(peer, data, info).forEach(netlink::endNested);
        send("make a veth");
    }

    /** Adds one address, with no prefix around it. */
    void addAddress(int link, Address address, boolean linkLocal) throws IOException {
        ByteBuffer header = header(NEW_ADDRESS, address.isIpv4()).putInt(4, link);
        request(NEW_ADDRESS, ADD, header.put(1, bits(address)).put(3, (byte) (linkLocal ? SCOPE_LINK : 0)))
                .attribute(IFA_LOCAL, address.bytes());
        addressFlags(address);
        send("add the address " + address);
    }

    void addNeighbour(Link link, Address address, String mac) throws IOException {
        ByteBuffer header = header(NEW_NEIGHBOUR, address.isIpv4()).putInt(4, link.index);
        request(NEW_NEIGHBOUR, Netlink.CREATE, header.putShort(8, (short) NUD_PERMANENT))
                .attribute(NDA_DST, address.bytes())
                .attribute(NDA_LLADDR, HexFormat.of().parseHex(mac));
        send("add the neighbour " + address);
    }

    /** Adds a route to one address on this link, which is reached from {@code source}. */
    void addHostRoute(int table, Link link, Address address, Address source) throws IOException {
        ByteBuffer header = routeHeader(address.isIpv4(), table).put(1, bits(address));
        request(NEW_ROUTE, ADD, header.put(6, (byte) SCOPE_LINK))
                .attribute(RTA_DST, address.bytes())
                .attribute(RTA_PREFSRC, source.bytes())
                .attribute(RTA_OIF, number(link.index));
        send("add a route to " + address);
    }

    void addDefaultRoute(Link link, Address gateway, byte[] metrics) throws IOException {
        request(NEW_ROUTE, ADD, routeHeader(gateway.isIpv4(), MAIN_TABLE))
                .attribute(RTA_GATEWAY, gateway.bytes())
                .attribute(RTA_METRICS, metrics)
                .attribute(RTA_OIF, number(link.index));
        send("add a default route");
    }

    /** Adds a rule for the packets that this namespace itself sends. */
    void lookUpOwnPackets(boolean ipv4, int priority, int table) throws IOException {
        addRule(ruleHeader(ipv4, FR_ACT_TO_TBL, table), priority).attribute(FRA_IIFNAME, "lo");
        send("add a routing rule");
    }

    void lookUpMarked(boolean ipv4, int priority, int mark, int table) throws IOException {
        addRule(ruleHeader(ipv4, FR_ACT_TO_TBL, table), priority).attribute(FRA_FWMARK, number(mark));
        send("add a routing rule");
    }

    /** Replaces the rule for the namespace's own addresses, which is ahead of all others, by one that skips a link. */
    void deliverUnlessFrom(boolean ipv4, int priority, String link) throws IOException {
        ByteBuffer header = ruleHeader(ipv4, FR_ACT_TO_TBL, LOCAL_TABLE).putInt(8, FIB_RULE_INVERT);
        addRule(header, priority).attribute(FRA_IIFNAME, link);
        send("add a routing rule");
        request(NEW_RULE + DELETE, 0, ruleHeader(ipv4, FR_ACT_TO_TBL, LOCAL_TABLE))
                .attribute(FRA_PRIORITY, number(0));
        send("delete a routing rule");
    }

    /** Lets the senders with this prefix reach the namespace's own addresses. */
    void deliverFrom(int priority, Address prefix, int bits) throws IOException {
        addRule(ruleHeader(prefix.isIpv4(), FR_ACT_TO_TBL, LOCAL_TABLE).put(2, (byte) bits), priority)
                .attribute(FRA_SRC, prefix.bytes());
        send("add a routing rule");
    }

    /** Leaves a packet with no route unless its mark has this bit. */
    void prohibitWithout(boolean ipv4, int priority, int markBit) throws IOException {
        addRule(ruleHeader(ipv4, FR_ACT_PROHIBIT, 0), priority)
                .attribute(FRA_FWMARK, number(0))
                .attribute(FRA_FWMASK, number(markBit));
        send("add a routing rule");
    }

    /** Writes below /proc/sys/net. A setting that this kernel lacks is skipped. */
    void sysctl(String name, int value) throws IOException {
        Path file = Path.of("/proc/sys/net", name);
        IOException failure = network.inside(() -> {
            try {
                if (Files.exists(file)) {
                    Files.writeString(file, Integer.toString(value));
                }
                return null;
            } catch (IOException e) {
                return e;
            }
        });
        if (failure != null) {
            throw new IOException("cannot write " + file + ". The agent's container must be privileged.", failure);
        }
    }

    @Override
    public void close() {
        network.close();
    }

    private List<Entry> list(int type) throws IOException {
        List<Entry> entries = new ArrayList<>();
        int result = netlink.message(type + GET, Netlink.DUMP, new byte[headerSize(type)])
                .send(reply ->
                        entries.add(new Entry(type, ByteBuffer.wrap(copy(reply)).order(ByteOrder.nativeOrder()))));
        verify("read the links and routes", result);
        return entries;
    }

    private Netlink addRule(ByteBuffer header, int priority) {
        return request(NEW_RULE, Netlink.CREATE, header).attribute(FRA_PRIORITY, number(priority));
    }

    private static ByteBuffer ruleHeader(boolean ipv4, int action, int table) {
        return header(NEW_RULE, ipv4).put(4, (byte) table).put(7, (byte) action);
    }

    /** By default a veth may get a queue for each CPU, and each takes memory. */
    private void describeEnd(String name, int mtu) {
        netlink.attribute(IFLA_IFNAME, name)
                .attribute(IFLA_MTU, number(mtu))
                .attribute(IFLA_NUM_TX_QUEUES, number(1))
                .attribute(IFLA_NUM_RX_QUEUES, number(1));
    }

    /** The CNI plugin has already made sure that the address is unique, and checking again would take a second. */
    private void addressFlags(Address address) {
        netlink.attribute(IFA_FLAGS, number(IFA_F_NOPREFIXROUTE | (address.isIpv4() ? 0 : IFA_F_NODAD)));
    }

    private Netlink request(int type, int flags, ByteBuffer header) {
        return netlink.message(type, flags, copy(header));
    }

    private void send(String step) throws IOException {
        verify(step, netlink.send());
    }

    private static void verify(String step, int result) throws IOException {
        if (result < 0) {
            throw new IOException("cannot " + step + ": " + Libc.describe(result));
        }
    }

    private static ByteBuffer linkHeader(int index, int flags, int changed) {
        return ByteBuffer.allocate(headerSize(NEW_LINK))
                .order(ByteOrder.nativeOrder())
                .putInt(4, index)
                .putInt(8, flags)
                .putInt(12, changed);
    }

    private static ByteBuffer routeHeader(boolean ipv4, int table) {
        return header(NEW_ROUTE, ipv4)
                .put(4, (byte) table)
                .put(5, (byte) RTPROT_BOOT)
                .put(7, (byte) RTN_UNICAST);
    }

    private static ByteBuffer header(int type, boolean ipv4) {
        return ByteBuffer.allocate(headerSize(type))
                .order(ByteOrder.nativeOrder())
                .put(0, (byte) family(ipv4));
    }

    private static int headerSize(int type) {
        return type == NEW_LINK ? 16 : type == NEW_ADDRESS ? 8 : 12;
    }

    private static int family(boolean ipv4) {
        return ipv4 ? AF_INET : AF_INET6;
    }

    private static byte bits(Address address) {
        return (byte) (address.isIpv4() ? 32 : 128);
    }

    private static byte[] number(int value) {
        return ByteBuffer.allocate(Integer.BYTES)
                .order(ByteOrder.nativeOrder())
                .putInt(value)
                .array();
    }

    private static byte[] copy(ByteBuffer from) {
        byte[] bytes = new byte[from.limit()];
        from.get(0, bytes);
        return bytes;
    }
}

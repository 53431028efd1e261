package dev.postern.proxy.firewall;

import dev.postern.proxy.ledger.Ledger;
import dev.postern.proxy.linux.Libc;
import dev.postern.proxy.linux.Marks;
import dev.postern.proxy.linux.SandboxNetwork;
import dev.postern.proxy.status.Metrics;
import java.util.function.Consumer;

/** The way to one namespace's netfilter. Opening it changes nothing, so what is missing is named before all else. */
public final class Netfilter {
    private final SandboxNetwork network;
    private final Nftables nftables;
    private final Conntrack conntrack;

    /** Loads libnftables. Call it once, before the first namespace is opened. */
    public static void prepareProcess() throws FirewallException {
        // First, since libnftables ends the process if the kernel has no such socket.
        Libc.close(Netlink.open(SandboxNetwork.ofProcess(Marks.NONE)));
        NftLibrary.shared();
    }

    public Netfilter(SandboxNetwork network) throws FirewallException {
        this.network = network;
        this.nftables = new Nftables(network);
        this.conntrack = new Conntrack(network);
        if (nftables.hasTable(Ruleset.BACKSTOP)) {
            throw new FirewallException("another Postern sidecar is running in this network namespace.");
        }
    }

    /** Whether a sidecar has locked this namespace down before, so that the workload may have run in it. */
    public boolean isRestart() {
        return nftables.hasTable(Ruleset.TABLE);
    }

    /** Makes the rules that an earlier sandbox left pass nothing out. Inbound traffic goes on. */
    public void cutOff() throws FirewallException {
        if (isRestart()) {
            String chain = "inet " + Ruleset.TABLE + " look_up";
            nftables.run("flush chain " + chain + "\nadd rule " + chain + " meta mark set 0");
        }
    }

    public Conntrack conntrack() {
        return conntrack;
    }

    public Firewall firewall(Wiring wiring, Ledger ledger, Metrics metrics) {
        return new Firewall(nftables, wiring, ledger, metrics, conntrack.isAvailable(), network.isGate());
    }

    /** {@code held} gets each SYN whose answer the kernel leaves to the relay. */
    public PacketLog packetLog(PacketLog.Listener listener, Consumer<HeldSyn> held) throws FirewallException {
        return new PacketLog(network, nftables, listener, held);
    }

    /** How many test packets, sent to one of {@link Wiring#services}, have reached the rules with another address. */
    public long rewrittenTestPackets() {
        return nftables.counted(Ruleset.REWRITTEN);
    }
}

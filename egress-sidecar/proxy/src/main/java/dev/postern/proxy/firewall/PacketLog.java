package dev.postern.proxy.firewall;

import dev.postern.policy.Flow;
import dev.postern.proxy.linux.SandboxNetwork;
import io.netty.channel.IoEventLoop;
import java.time.Instant;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** Hears, through nflog, of the flows that the kernel settles alone. Use it on the loop only. */
public final class PacketLog {
    public interface Listener {
        void settled(Flow flow, boolean passed);

        /** The kernel settled this many more than it reported. */
        void unreported(long count, boolean passed);
    }

    /** A counter in the kernel, against which the reports are checked. */
    private final class Tally {
        private final String counter;
        private long counted;
        private long owed;

        Tally(String counter) {
            this.counter = counter;
            this.counted = nftables.counted(counter);
        }

        long growth() {
            long before = counted;
            counted = nftables.counted(counter);
            return counted >= before ? counted - before : counted;
        }
    }

    private final LogGroup verdicts;

    /** These have no rate limit, so they are kept from crowding out the verdicts. */
    private final LogGroup handshakes;

    private final Nftables nftables;
    private final Listener listener;
    private final Tally passed;
    private final Tally refused;
    private final Tally egress;
    private @Nullable Instant lastEgress;

    PacketLog(SandboxNetwork network, Nftables nftables, Listener listener, Consumer<HeldSyn> held)
            throws FirewallException {
        this.nftables = nftables;
        this.listener = listener;
        this.passed = new Tally(Ruleset.PASSED);
        this.refused = new Tally(Ruleset.REFUSED);
        this.egress = new Tally(Ruleset.EGRESS);
        this.verdicts = LogGroup.open(network, Ruleset.VERDICTS_GROUP, this::report);
        this.handshakes = LogGroup.open(
                network,
                Ruleset.HANDSHAKES_GROUP,
                (_, syn) -> held.accept(new HeldSyn(syn.from(), syn.to(), syn.sequence())));
    }

    public void start(IoEventLoop loop) {
        verdicts.start(loop);
        handshakes.start(loop);
    }

    /** When the workload last sent anything out, to within the time between calls. */
    public @Nullable Instant lastEgress() {
        if (egress.growth() > 0) {
            lastEgress = Instant.now();
        }
        return lastEgress;
    }

    /** Reports the packets that the rate limit or a full socket kept from the log. */
    public void reconcile() {
        passed.owed += passed.growth();
        refused.owed += refused.growth();
        verdicts.readAll();
        settle(passed);
        settle(refused);
        lastEgress();
    }

    private void settle(Tally tally) {
        if (tally.owed > 0) {
            listener.unreported(tally.owed, tally.equals(passed));
            tally.owed = 0;
        }
    }

    private void report(String prefix, PacketHeader packet) {
        boolean wasPassed = prefix.equals(Ruleset.PASSED);
        (wasPassed ? passed : refused).owed--;
        listener.settled(packet.flow(), wasPassed);
    }
}

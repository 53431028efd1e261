package dev.postern.proxy.relay;

import dev.postern.policy.Reason;
import dev.postern.policy.parse.HeapRoom;
import dev.postern.proxy.linux.Libc;
import dev.postern.proxy.linux.Pipes;
import dev.postern.proxy.linux.Pipes.Pipe;
import dev.postern.proxy.linux.ProcessMemory;
import io.netty.channel.IoEventLoop;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * Keeps the relay's sockets within the memory that the rest of the process leaves free, since cgroup v2 charges their
 * buffers to the container. As that room fills, buffers first stop growing, then shrink, and last the connections that
 * hold most are reset. If the heap or the process's own memory runs short, all but a few connections give way, so that
 * traffic cannot keep a new policy out. Each loop has one. Where sandboxes share it, each may take no more than it leaves
 * free, and the one that holds most gives way first. Use it on its loop only.
 */
public final class MemoryBudget {
    /** For the program's code, the pipes, the kernel's tables, and what arrives between two checks. */
    private static final long RESERVE = 48 << 20;

    private static final long LEAST_ROOM = 8 << 20;

    /** The sockets that may stay open while the process itself is short of memory. */
    private static final int SOCKETS_IN_SHORTAGE = 256;

    /** What each of many sandboxes is sure of, also in such a shortage. */
    private static final int OWN_SOCKETS = 32;

    private static final int SHARED_PIPES = 4;

    /** Its namespace, netlink sockets and listeners. */
    private static final int DESCRIPTORS_PER_SANDBOX = 16;

    /** In a shortage, a look at the heap takes a full collection. */
    private static final long SHORTAGE_NANOS = TimeUnit.SECONDS.toNanos(3);

    private static final long MOST_ROOM = 1 << 30;

    /** The kernel's structures for a socket that holds no bytes. */
    private static final int BYTES_PER_SOCKET = 4096;

    private static final int MAX_SOCKETS = 32_768;

    /** Kept from the workload, so that it cannot starve DNS, the status port or a policy reload. */
    private static final int RESERVED_DESCRIPTORS = 768;

    /** Beyond this many sockets, the kernel's default receive buffers would add up to too much. */
    private static final int CROWD = 256;

    /** No buffer gets more than this part of what is free. */
    private static final int FEWEST_SHARES = 8;

    private static final int QUICK_CHECK_MILLIS = 10;
    private static final int ACTIVE_PER_QUICK_CHECK = 128;
    private static final int FULL_CHECK_MILLIS = 100;

    private static final Comparator<SocketBuffers> SHED_FIRST = (a, b) -> a.isStalled() != b.isStalled()
            ? Boolean.compare(b.isStalled(), a.isStalled())
            : Integer.compare(b.held(), a.held());

    /** Inspected connections hold TLS state and buffers in the process, and so free most of its memory. */
    private static final Comparator<SocketBuffers> SHED_FIRST_IN_SHORTAGE = (a, b) ->
            a.unobserved != b.unobserved ? Boolean.compare(b.unobserved, a.unobserved) : SHED_FIRST.compare(a, b);

    final Window window = new Window();
    final AtomicInteger sandboxes = new AtomicInteger();

    private final Pipes pipes = new Pipes();
    private final boolean shared;
    private final int loops;
    private final IoEventLoop loop;
    private final ProcessMemory process = new ProcessMemory();
    private final Set<SocketBuffers> sockets = new HashSet<>();
    private final List<SocketBuffers> active = new ArrayList<>();
    private final int descriptorLimit;
    private int duplicates;
    private long room;
    private long held;

    /** Buffers fill some time after they grow. Quick checks add to this, and a full check counts it afresh. */
    private long unprovenGrowth;

    private boolean shortage;
    private long shortageSeenAt;
    private long fullCheckEndedAt = System.nanoTime();
    private boolean quickCheckDue;
    private boolean fullCheckDue;

    /** {@code shared} says whether the process has many sandboxes. Its {@code loops} have equal parts. */
    public MemoryBudget(IoEventLoop loop, boolean shared, int loops) {
        this.loop = loop;
        this.shared = shared;
        this.loops = loops;
        long descriptors = Libc.descriptorLimit();
        long usable = descriptors - Math.min(RESERVED_DESCRIPTORS, descriptors / 2);
        descriptorLimit = (int) Math.min(shared ? 4 * MAX_SOCKETS : MAX_SOCKETS, usable / loops);
        room = roomWithin(process.unused());
    }

    /** Empty sockets may take three quarters of the room, so that some is always left for bytes. */
    int socketLimit(SocketAccount account) {
        int descriptors = descriptorLimit - duplicates - (shared ? sandboxes.get() * DESCRIPTORS_PER_SANDBOX : 0);
        int forAll = (int) Math.min(descriptors, room * 3 / 4 / BYTES_PER_SOCKET);
        int leftByOthers = forAll - sockets.size() + account.sockets;
        return Math.min(
                shared ? shareOf(leftByOthers, forAll) : leftByOthers, shortage ? keptInShortage() : MAX_SOCKETS);
    }

    /** Each sandbox is sure of a few sockets, however many others are greedy. Of the rest it may take half. */
    private int shareOf(int leftByOthers, int forAll) {
        int count = Math.max(1, sandboxes.get());
        int own = Math.clamp(forAll / 2 / count, 2, OWN_SOCKETS);
        return own + Math.max(0, leftByOthers - own * count) / 2;
    }

    @Nullable
    Pipe borrowPipe(SocketAccount account) {
        Pipe pipe = shared && account.pipes == SHARED_PIPES ? null : pipes.borrow();
        account.pipes += pipe == null ? 0 : 1;
        return pipe;
    }

    void returnPipe(SocketAccount account, Pipe pipe, boolean empty) {
        account.pipes--;
        pipes.giveBack(pipe, empty);
    }

    private int keptInShortage() {
        return shared ? OWN_SOCKETS : SOCKETS_IN_SHORTAGE;
    }

    boolean isCrowded() {
        return sockets.size() >= CROWD || isUnderPressure();
    }

    private boolean isUnderPressure() {
        return unprovenGrowth + held - (long) sockets.size() * BYTES_PER_SOCKET > room / 4;
    }

    void add(SocketBuffers socket) {
        sockets.add(socket);
        socket.account.sockets++;
        held += BYTES_PER_SOCKET;
        scheduleFullCheck();
    }

    /** Netty has a second descriptor for the socket. */
    void shareWithNetty(SocketBuffers socket) {
        socket.unobserved = true;
        duplicates++;
    }

    void remove(SocketBuffers socket) {
        if (sockets.remove(socket)) {
            socket.account.sockets--;
            held -= BYTES_PER_SOCKET + socket.held();
            duplicates -= socket.unobserved ? 1 : 0;
            socket.closed();
        }
    }

    /** Bytes have come to the socket or were written to it. */
    void used(SocketBuffers socket) {
        if (!socket.active) {
            socket.active = true;
            socket.used(isCrowded(), isUnderPressure());
            active.add(socket);
            if (!quickCheckDue) {
                quickCheckDue = true;
                Runnable check = () -> {
                    quickCheckDue = false;
                    checkActive();
                };
                loop.schedule(check, QUICK_CHECK_MILLIS, TimeUnit.MILLISECONDS);
            }
        }
    }

    /** A burst cannot wait for the timer. This may close any connection, so call it only between two events. */
    void checkIfBusy() {
        if (active.size() >= ACTIVE_PER_QUICK_CHECK) {
            checkActive();
        }
    }

    private void checkActive() {
        int large = 0;
        for (SocketBuffers socket : active) {
            unprovenGrowth -= socket.unprovenGrowth();
            held += socket.measure();
            unprovenGrowth += socket.unprovenGrowth();
            large += socket.isLarge() ? 1 : 0;
        }
        for (SocketBuffers socket : active) {
            socket.active = false;
            long free = room * 3 / 4 - held - (shared ? socket.account.held : 0);
            socket.limitTo(free / Math.max(FEWEST_SHARES, large), isUnderPressure());
        }
        active.clear();
        // The timer waits for a whole batch of events, which can be thousands.
        boolean overdue = System.nanoTime() - fullCheckEndedAt > TimeUnit.MILLISECONDS.toNanos(FULL_CHECK_MILLIS);
        if (held > room || (overdue && isUnderPressure())) {
            checkAll();
        }
    }

    private void scheduleFullCheck() {
        if (!fullCheckDue && !sockets.isEmpty()) {
            fullCheckDue = true;
            Runnable check = () -> {
                try {
                    checkAll();
                } finally {
                    // The pause starts now, so that a slow check cannot take all of the loop's time.
                    fullCheckDue = false;
                    scheduleFullCheck();
                }
            };
            loop.schedule(check, FULL_CHECK_MILLIS, TimeUnit.MILLISECONDS);
        }
    }

    /** A socket can drain without an event, and the heap can grow, as it does for a new policy. */
    private void checkAll() {
        long unused = process.unused();
        room = roomWithin(unused);
        // In a flood, sockets also fill while their events are still waiting for the loop.
        boolean everySocket = isUnderPressure();
        unprovenGrowth = 0;
        for (SocketBuffers socket : sockets) {
            if (everySocket || socket.held() > 0 || socket.unobserved) {
                held += socket.measure();
            }
            unprovenGrowth += socket.unprovenGrowth();
        }
        if (!shortage || System.nanoTime() - shortageSeenAt > SHORTAGE_NANOS) {
            shortage = sockets.size() >= SOCKETS_IN_SHORTAGE / 2 && isShort(unused);
            shortageSeenAt = System.nanoTime();
        }
        if (shortage && sockets.stream().anyMatch(socket -> socket.account.sockets > keptInShortage())) {
            shed(
                    SHED_FIRST_IN_SHORTAGE,
                    socket -> socket.account.sockets <= keptInShortage(),
                    "The sidecar is nearly out of memory, so it keeps only " + keptInShortage() + " sockets for now."
                            + " Open fewer connections, make the policy smaller, or raise the sidecar's memory limit.");
            // After the channels have closed and freed their buffers.
            loop.execute(ProcessMemory::trim);
        }
        // It starts early and frees more than it must, so that the next bytes do not cause another full check.
        if (held > room - room / 32) {
            shed(
                    SHED_FIRST,
                    _ -> held <= room - room / 16,
                    "The sidecar's sockets hold more than the " + (room >> 20) + " MiB that its memory limit leaves for"
                            + " them, and this connection was among those that held most. Read faster, open fewer"
                            + " connections, or raise the sidecar's memory limit.");
        }
        fullCheckEndedAt = System.nanoTime();
    }

    private void shed(Comparator<SocketBuffers> order, Predicate<SocketBuffers> spared, String why) {
        for (SocketBuffers socket :
                largestSandboxFirst(sockets.stream().sorted(order).toList())) {
            if (sockets.contains(socket) && !spared.test(socket)) {
                socket.owner.shed(new Reason.Overload(why));
            }
        }
    }

    /** Each sandbox's sockets keep their order. */
    static List<SocketBuffers> largestSandboxFirst(List<SocketBuffers> ordered) {
        record Victim(SocketBuffers socket, long sandboxHolds) {}
        List<Victim> victims = new ArrayList<>();
        Map<SocketAccount, Long> freed = new HashMap<>();
        for (SocketBuffers socket : ordered) {
            // This is what its sandbox will still hold when its turn comes, so the largest sandbox always gives next.
            SocketAccount account = socket.account;
            long before = freed.getOrDefault(account, 0L);
            victims.add(new Victim(socket, account.held + (long) account.sockets * BYTES_PER_SOCKET - before));
            freed.put(account, before + socket.held() + BYTES_PER_SOCKET);
        }
        victims.sort(Comparator.comparingLong(Victim::sandboxHolds).reversed());
        return victims.stream().map(Victim::socket).toList();
    }

    /** The parser gives up when one margin of the heap is left, so connections give way before that. */
    private static boolean isShort(long unused) {
        return unused < RESERVE - LEAST_ROOM || !HeapRoom.has(2 * HeapRoom.MARGIN);
    }

    private long roomWithin(long unused) {
        return Math.clamp((unused - RESERVE) / loops, LEAST_ROOM, MOST_ROOM);
    }
}

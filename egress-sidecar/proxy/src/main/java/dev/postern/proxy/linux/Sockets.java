package dev.postern.proxy.linux;

import dev.postern.policy.Address;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import org.jspecify.annotations.Nullable;

/** Non-blocking socket calls. Each returns what the system call does, or minus errno. */
public final class Sockets {
    public static final int SOL_SOCKET = 1;
    public static final int SO_RCVBUF = 8;
    public static final int SO_MARK = 36;
    public static final int MSG_PEEK = 0x2;
    public static final int MSG_TRUNC = 0x20;
    public static final int MSG_MORE = 0x8000;

    static final int AF_INET = 2;
    static final int AF_INET6 = 10;
    private static final int AF_NETLINK = 16;
    private static final int SOCK_STREAM = 1;
    private static final int SOCK_RAW = 3;
    private static final int NONBLOCK_CLOEXEC = 0x800 | 0x80000;
    private static final int MSG_NOSIGNAL = 0x4000;
    private static final int SOL_IP = 0;
    static final int SOL_TCP = 6;
    private static final int SOL_IPV6 = 41;
    private static final int SO_REUSEADDR = 2;
    private static final int SO_ERROR = 4;
    private static final int SO_KEEPALIVE = 9;
    private static final int SO_OOBINLINE = 10;
    private static final int SO_LINGER = 13;
    private static final int SO_REUSEPORT = 15;
    private static final int SO_ATTACH_FILTER = 26;
    private static final short BPF_RET = 6;
    private static final int SO_PROTOCOL = 38;
    private static final int SO_DOMAIN = 39;
    private static final int SO_MEMINFO = 55;
    private static final int SO_BUF_LOCK = 72;
    private static final int SOCK_RCVBUF_LOCK = 2;
    private static final int SO_ORIGINAL_DST = 80;
    private static final int TCP_NODELAY = 1;
    private static final int TCP_KEEPIDLE = 4;
    private static final int TCP_KEEPINTVL = 5;
    private static final int TCP_SYNCNT = 7;
    private static final int TCP_QUICKACK = 12;
    private static final int TCP_CONGESTION = 13;
    private static final int TCP_NOTSENT_LOWAT = 25;
    private static final byte[] RENO = "reno".getBytes(StandardCharsets.US_ASCII);
    private static final int SHUT_WR = 1;
    private static final int SHUT_RDWR = 2;
    private static final int F_DUPFD_CLOEXEC = 1030;
    private static final short POLLRDHUP = 0x2000;
    private static final int BACKLOG = 4096;
    private static final int LENGTH_AT = 32;

    /**
     * The limit on bytes that are queued but not yet sent. Bytes in flight do not count, so it does not slow a
     * connection with a long round trip.
     */
    private static final int UNSENT_LIMIT = 32 * 1024;

    private static final int SMALL_RECEIVE_BUFFER = 32 * 1024;

    private static final MemorySegment SOCKET = Libc.function("socket");
    private static final MemorySegment BIND = Libc.function("bind");
    private static final MemorySegment LISTEN = Libc.function("listen");
    private static final MemorySegment ACCEPT = Libc.function("accept4");
    private static final MemorySegment CONNECT = Libc.function("connect");
    private static final MemorySegment SEND = Libc.function("send");
    private static final MemorySegment RECV = Libc.function("recv");
    private static final MemorySegment SHUTDOWN = Libc.function("shutdown");
    private static final MemorySegment SETSOCKOPT = Libc.function("setsockopt");
    private static final MemorySegment GETSOCKOPT = Libc.function("getsockopt");
    private static final MemorySegment GETSOCKNAME = Libc.function("getsockname");
    private static final MemorySegment GETPEERNAME = Libc.function("getpeername");
    private static final MemorySegment FCNTL = Libc.function("fcntl");
    private static final MemorySegment DUP3 = Libc.function("dup3");
    private static final MemorySegment POLL = Libc.function("poll");

    /** Room for one argument, and at {@link #LENGTH_AT} for its length. */
    private static final ThreadLocal<NativeBuffer> ARGUMENT = ThreadLocal.withInitial(() -> new NativeBuffer(40));

    /**
     * A socket's kernel memory, in bytes.
     *
     * @param charged all that its cgroup is charged for its buffers
     * @param sending the part of that which the peer has not acknowledged
     * @param receiveBuffer how large the receive queue may become
     */
    public record Memory(int charged, int sending, int receiveBuffer) {}

    private Sockets() {}

    static int netlink(int protocol) {
        return Libc.call(SOCKET, AF_NETLINK, SOCK_RAW | NONBLOCK_CLOEXEC, protocol);
    }

    /**
     * A socket that can reach {@code peer}'s family, and adds no delay to what it relays. Closing it sends a reset until
     * {@link #finishOnClose} is called, so that a killed process leaves no cut stream that looks whole.
     */
    static int tcp(Address peer) {
        int fd = Libc.call(SOCKET, peer.isIpv4() ? AF_INET : AF_INET6, SOCK_STREAM | NONBLOCK_CLOEXEC, 0);
        if (fd >= 0) {
            sendAtOnce(fd);
            setOption(fd, SOL_TCP, TCP_NOTSENT_LOWAT, UNSENT_LIMIT);
            resetOnClose(fd);
        }
        return fd;
    }

    static int rawTcp(Address peer) {
        return Libc.call(SOCKET, peer.isIpv4() ? AF_INET : AF_INET6, SOCK_RAW | NONBLOCK_CLOEXEC, SOL_TCP);
    }

    /** The sockets that it accepts inherit the options of {@link #bind}. */
    static int listen(SocketAddress local) {
        return listen(bind(local, false));
    }

    /** A listener that drops every packet, so a SYN gets neither an answer nor a reset. */
    static int listenDeaf(SocketAddress local) {
        int fd = bind(local, true);
        NativeBuffer argument = ARGUMENT.get();
        // A struct sock_fprog, and behind it its one instruction: return 0.
        argument.bytes().putShort(0, (short) 1).putLong(8, argument.address() + 16);
        argument.bytes().putLong(16, 0).putShort(16, BPF_RET);
        int result = fd < 0 ? fd : Libc.call(SETSOCKOPT, fd, SOL_SOCKET, SO_ATTACH_FILTER, argument.address(), 16, 0);
        return listen(keepUnlessFailed(fd, result));
    }

    private static int listen(int fd) {
        return fd < 0 ? fd : keepUnlessFailed(fd, Libc.call(LISTEN, fd, BACKLOG, 0));
    }

    /** Returns the descriptor if a call on it has worked. Otherwise it closes it, and returns that call's result. */
    public static int keepUnlessFailed(int fd, int result) {
        if (fd >= 0 && result < 0) {
            Libc.close(fd);
        }
        return result < 0 ? result : fd;
    }

    /** A TCP socket for the workload's side of a connection, which never leaves the pod. */
    static int bind(SocketAddress local, boolean besideListener) {
        int fd = tcp(local.address());
        if (fd < 0) {
            return fd;
        }
        setOption(fd, SOL_SOCKET, SO_REUSEADDR, 1);
        if (besideListener) {
            setOption(fd, SOL_SOCKET, SO_REUSEPORT, 1);
        }
        startSmall(fd);
        // Without this, urgent data would let a client show one stream to our checks and another to the origin.
        setOption(fd, SOL_SOCKET, SO_OOBINLINE, 1);
        NativeBuffer argument = ARGUMENT.get();
        // Loopback has no congestion, and a node's BBR would pace it with timers. Every kernel has Reno.
        argument.bytes().put(0, RENO);
        Libc.call(SETSOCKOPT, fd, SOL_TCP, TCP_CONGESTION, argument.address(), RENO.length, 0);
        return keepUnlessFailed(fd, Libc.call(BIND, fd, argument.address(), encode(local, argument.bytes())));
    }

    public static int accept(int listener) {
        return Libc.call(ACCEPT, listener, 0, 0, NONBLOCK_CLOEXEC, 0, 0);
    }

    /** Call it again to learn how a connection in progress has ended. */
    public static int connect(int fd, SocketAddress peer) {
        NativeBuffer argument = ARGUMENT.get();
        return Libc.call(CONNECT, fd, argument.address(), encode(peer, argument.bytes()));
    }

    public static int send(int fd, long address, int length, int flags) {
        return Libc.call(SEND, fd, address, length, flags | MSG_NOSIGNAL, 0, 0);
    }

    public static int receive(int fd, long address, int length, int flags) {
        return Libc.call(RECV, fd, address, length, flags, 0, 0);
    }

    public static void shutdownOutput(int fd) {
        Libc.call(SHUTDOWN, fd, SHUT_WR, 0);
    }

    /** To the peer this is the same as a close, but the socket can still be measured. */
    public static void shutdown(int fd) {
        Libc.call(SHUTDOWN, fd, SHUT_RDWR, 0);
    }

    public static boolean isNetlink(int fd, int protocol) {
        NativeBuffer argument = ARGUMENT.get();
        return getOption(fd, SOL_SOCKET, SO_DOMAIN, argument) == 0
                && argument.bytes().getInt(0) == AF_NETLINK
                && getOption(fd, SOL_SOCKET, SO_PROTOCOL, argument) == 0
                && argument.bytes().getInt(0) == protocol;
    }

    /** Makes the descriptor {@code target} stand for the socket of {@code fd}. */
    public static int duplicateOnto(int fd, int target) {
        return Libc.call(DUP3, fd, target, Libc.O_CLOEXEC);
    }

    public static int duplicate(int fd) {
        return Libc.call(FCNTL, fd, F_DUPFD_CLOEXEC, 0);
    }

    /** Gives a socket that is not yet connected a small receive buffer, if the kernel can enlarge it later. */
    public static void startSmall(int fd) {
        if (lockReceiveBuffer(fd, false)) {
            setReceiveBuffer(fd, SMALL_RECEIVE_BUFFER);
            lockReceiveBuffer(fd, false);
        }
    }

    /** Also locks the size. The kernel doubles what it is given. */
    public static void setReceiveBuffer(int fd, int bytes) {
        setOption(fd, SOL_SOCKET, SO_RCVBUF, bytes / 2);
    }

    /** Stops or resumes the kernel's tuning of the size. Returns false before Linux 5.14, which cannot. */
    public static boolean lockReceiveBuffer(int fd, boolean locked) {
        return setOption(fd, SOL_SOCKET, SO_BUF_LOCK, locked ? SOCK_RCVBUF_LOCK : 0) == 0;
    }

    /** Lets the socket take more unsent bytes than it usually may. */
    public static void liftUnsentLimit(int fd) {
        setOption(fd, SOL_TCP, TCP_NOTSENT_LOWAT, 8 * UNSENT_LIMIT);
    }

    public static Memory memory(int fd) {
        NativeBuffer argument = ARGUMENT.get();
        if (getOption(fd, SOL_SOCKET, SO_MEMINFO, argument) < 0) {
            return new Memory(0, 0, 0);
        }
        ByteBuffer info = argument.bytes();
        int received = info.getInt(0);
        int chargedAhead = info.getInt(16);
        int sending = info.getInt(20);
        return new Memory(received + chargedAhead + sending, sending, info.getInt(4));
    }

    public static int setOption(int fd, int level, int option, int value) {
        NativeBuffer argument = ARGUMENT.get();
        argument.bytes().putInt(0, value);
        return Libc.call(SETSOCKOPT, fd, level, option, argument.address(), Integer.BYTES, 0);
    }

    /** Also sends what {@link #MSG_MORE} has held back. */
    public static void sendAtOnce(int fd) {
        setOption(fd, SOL_TCP, TCP_NODELAY, 1);
    }

    /** Switching it on also sends an acknowledgement that is due. */
    public static void quickAck(int fd, boolean on) {
        setOption(fd, SOL_TCP, TCP_QUICKACK, on ? 1 : 0);
    }

    public static void repeatSynOnlyOnce(int fd) {
        setOption(fd, SOL_TCP, TCP_SYNCNT, 1);
    }

    public static void keepAlive(int fd, int seconds) {
        setOption(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
        setOption(fd, SOL_TCP, TCP_KEEPIDLE, seconds);
        setOption(fd, SOL_TCP, TCP_KEEPINTVL, seconds);
    }

    /** Makes the next close send a reset, so that the peer cannot take a cut stream for a whole one. */
    public static void resetOnClose(int fd) {
        linger(fd, true);
    }

    /** Makes the next close an orderly one, which delivers the bytes that are still queued. */
    public static void finishOnClose(int fd) {
        linger(fd, false);
    }

    private static void linger(int fd, boolean reset) {
        NativeBuffer argument = ARGUMENT.get();
        argument.bytes().putInt(0, reset ? 1 : 0).putInt(4, 0);
        Libc.call(SETSOCKOPT, fd, SOL_SOCKET, SO_LINGER, argument.address(), 8, 0);
    }

    /** Takes the socket's pending error: 0, or minus errno. */
    public static int takeError(int fd) {
        NativeBuffer argument = ARGUMENT.get();
        int result = getOption(fd, SOL_SOCKET, SO_ERROR, argument);
        return result < 0 ? result : -argument.bytes().getInt(0);
    }

    /** Whether the peer has finished sending, even if its last bytes are still unread. */
    public static boolean peerFinished(int fd) {
        NativeBuffer argument = ARGUMENT.get();
        argument.bytes().putInt(0, fd).putShort(4, POLLRDHUP).putShort(6, (short) 0);
        return Libc.call(POLL, argument.address(), 1, 0) > 0;
    }

    public static SocketAddress localAddress(int fd) {
        NativeBuffer argument = ARGUMENT.get();
        argument.bytes().putInt(LENGTH_AT, LENGTH_AT);
        Libc.call(GETSOCKNAME, fd, argument.address(), argument.address() + LENGTH_AT);
        return decode(argument.bytes());
    }

    /** 0 once the peer has gone. */
    public static int peerPort(int fd) {
        NativeBuffer argument = ARGUMENT.get();
        argument.bytes().putInt(LENGTH_AT, LENGTH_AT);
        return Libc.call(GETPEERNAME, fd, argument.address(), argument.address() + LENGTH_AT) < 0
                ? 0
                : decode(argument.bytes()).port();
    }

    /** Where the client was connecting to before the kernel redirected it. */
    public static @Nullable SocketAddress originalDestination(int fd, boolean ipv4) {
        NativeBuffer argument = ARGUMENT.get();
        return getOption(fd, ipv4 ? SOL_IP : SOL_IPV6, SO_ORIGINAL_DST, argument) < 0 ? null : decode(argument.bytes());
    }

    private static int getOption(int fd, int level, int option, NativeBuffer into) {
        into.bytes().putInt(LENGTH_AT, LENGTH_AT);
        return Libc.call(GETSOCKOPT, fd, level, option, into.address(), into.address() + LENGTH_AT, 0);
    }

    private static int encode(SocketAddress socket, ByteBuffer into) {
        Address address = socket.address();
        into.putShort(0, (short) (address.isIpv4() ? AF_INET : AF_INET6));
        into.order(ByteOrder.BIG_ENDIAN).putShort(2, (short) socket.port());
        if (address.isIpv4()) {
            into.putInt(4, (int) address.low()).putLong(8, 0);
        } else {
            into.putInt(4, 0)
                    .putLong(8, address.high())
                    .putLong(16, address.low())
                    .putInt(24, 0);
        }
        into.order(ByteOrder.nativeOrder());
        return address.isIpv4() ? 16 : 28;
    }

    static SocketAddress decode(ByteBuffer from) {
        boolean ipv4 = from.getShort(0) == AF_INET;
        from.order(ByteOrder.BIG_ENDIAN);
        Address address = ipv4 ? Address.ipv4(from.getInt(4)) : new Address(from.getLong(8), from.getLong(16));
        int port = from.getChar(2);
        from.order(ByteOrder.nativeOrder());
        return new SocketAddress(address, port);
    }
}

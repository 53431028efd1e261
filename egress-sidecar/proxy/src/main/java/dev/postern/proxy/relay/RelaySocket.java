package dev.postern.proxy.relay;

import dev.postern.policy.Reason;
import dev.postern.policy.Verdict;
import dev.postern.proxy.linux.ChannelReset;
import dev.postern.proxy.linux.Libc;
import dev.postern.proxy.linux.Pipes.Pipe;
import dev.postern.proxy.linux.Polled;
import dev.postern.proxy.linux.Sockets;
import dev.postern.proxy.log.Decision;
import io.netty.channel.epoll.EpollSocketChannel;
import io.netty.channel.socket.SocketChannel;
import io.netty.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/** One TCP socket of the relay. It is watched edge-triggered, so it remembers what it is ready for. */
final class RelaySocket extends Polled implements SocketBuffers.Owner {
    private static final int EPIPE = 32;

    /** Every receive buffer has room for a head of this size. */
    private static final int SMALL_HEAD = 4 * 1024;

    /** The last segment of an ordinary exchange often waits for its acknowledgement. It is not worth waiting for. */
    private static final int SMALL_QUEUE = 4 * 1024;

    /** How long a peer may take to read the last bytes of a socket that has been closed. */
    private static final int FINISH_MINUTES = 10;

    /** The most that is read ahead of being sent, and so the most that a stalled socket keeps on the heap. */
    static final int SMALL_MESSAGE = 2 * 1024;

    private final RelaySockets shared;
    private final SocketBuffers buffers;
    private @Nullable Runnable owner;
    private @Nullable Connection connection;
    private @Nullable SocketChannel channel;
    private @Nullable Future<?> finishDeadline;
    private boolean readable;
    private boolean writable = true;

    /** An end of stream or an urgent mark may follow, so a short read does not prove that the socket is empty. */
    private boolean endHinted;

    /** Bytes that have left the kernel and have not been consumed, while the window does not show them. */
    private byte @Nullable [] readAhead;

    private boolean expectsSmall;
    private boolean acksDelayed;
    private boolean corked;
    private boolean drained;
    private boolean outputShut;
    private boolean gone;
    private int error;

    RelaySocket(RelaySockets shared, int fd) {
        super(fd);
        this.shared = shared;
        this.buffers = new SocketBuffers(fd, this, shared.account);
        shared.budget.add(buffers);
    }

    /** Names the connection that ends, and is logged, if this socket is reset to free memory. */
    void serve(Connection served) {
        connection = served;
    }

    void startWatching(Runnable onReady) {
        owner = onReady;
        watch(shared.loop, IN | OUT | URGENT | HANGUP | EDGE_TRIGGERED);
    }

    void handTo(Runnable onReady) {
        owner = onReady;
    }

    @Override
    protected void ready(int events) {
        shared.budget.checkIfBusy();
        if (finishDeadline != null && Sockets.memory(number()).sending() == 0) {
            release(false);
        }
        if (!isOpen()) {
            return;
        }
        shared.budget.used(buffers);
        if (gone) {
            return;
        }
        hide();
        endHinted |= (events & (HANGUP | URGENT | ERROR)) != 0;
        readable |= (events & ~OUT) != 0;
        writable |= (events & OUT) != 0;
        if ((events & ERROR) != 0) {
            failed(Sockets.takeError(number()));
        }
        if (owner != null) {
            owner.run();
        }
    }

    /** Shows the unread bytes in the shared window, and returns their number. */
    int peek() {
        Window window = shared.window;
        if (equals(window.shown)) {
            return window.shownLength;
        }
        if (!readable || drained || gone) {
            return 0;
        }
        window.clear();
        int taken = 0;
        int count = 0;
        boolean more = true;
        if (readAhead != null) {
            taken = readAhead.length;
            shared.bytes().put(0, readAhead);
            readAhead = null;
        } else if (expectsSmall) {
            // One call takes it, where peeking and consuming would need two.
            count = Sockets.receive(number(), window.buffer.address(), SMALL_MESSAGE, 0);
            taken = Math.max(count, 0);
            count -= taken;
            more = taken == SMALL_MESSAGE;
        }
        if (more) {
            count = Sockets.receive(number(), window.buffer.address() + taken, Window.SIZE - taken, Sockets.MSG_PEEK);
        }
        if (count < 0 && count != -Libc.EAGAIN) {
            failed(count);
        }
        if (taken == 0 && count <= 0) {
            readable = false;
            drained = count != -Libc.EAGAIN;
            return 0;
        }
        window.shown = this;
        window.takenLength = taken;
        window.shownLength = taken + Math.max(count, 0);
        return window.shownLength;
    }

    /** Says whether the next message is likely to be shorter than {@link #SMALL_MESSAGE}. */
    void expectSmall(boolean small) {
        expectsSmall = small;
    }

    /** Drops the first bytes of those that {@link #peek} showed. */
    void consume(int count) {
        Window window = shared.window;
        readable = endHinted || count < window.shownLength || count == Window.SIZE;
        hideAfter(count);
        if (count > window.takenLength) {
            Sockets.receive(number(), window.buffer.address(), count - window.takenLength, Sockets.MSG_TRUNC);
        }
    }

    /** Waits for more bytes than {@link #peek} showed. Returns false if no more can come. */
    boolean awaitMore() {
        int shown = shared.window.shownLength;
        hide();
        ackPromptly();
        if (shown > SMALL_HEAD) {
            buffers.makeRoomForHead();
            // A read makes the kernel advertise the larger receive window to the peer.
            Sockets.receive(number(), shared.window.buffer.address(), 1, Sockets.MSG_PEEK);
        }
        // More bytes and then the peer's FIN may have arrived since the peek. In that case an event will follow.
        boolean more = shown < Window.SIZE && !(endHinted && Sockets.peerFinished(number()) && peek() == shown);
        hide();
        readable = !more;
        return more;
    }

    /** Makes the next {@link #peek} look, even if no event has come. */
    void expectBytes() {
        readable = true;
    }

    /**
     * Sends the first bytes of the window, and returns how many went. With {@code nearEnd} they wait to share a packet with
     * the end of the stream, until {@link #uncork} at the latest.
     */
    int send(int count, boolean nearEnd) {
        corked |= nearEnd;
        return sent(
                Sockets.send(number(), shared.window.buffer.address(), count, nearEnd ? Sockets.MSG_MORE : 0), count);
    }

    void uncork() {
        if (corked && isOpen()) {
            Sockets.sendAtOnce(number());
        }
        corked = false;
    }

    /** Sends a short message of our own, also behind a response that the peer has not read yet. */
    void send(byte[] message) {
        Sockets.liftUnsentLimit(number());
        shared.window.clear();
        shared.bytes().put(0, message);
        send(message.length, false);
    }

    /** Lets the acknowledgement of a new socket's first message travel with what we send next. */
    void delayAcks() {
        acksDelayed = true;
        Sockets.quickAck(number(), false);
    }

    /** Call it before waiting for more of a message, which the peer may hold back until it is acknowledged (Nagle). */
    void ackPromptly() {
        if (acksDelayed && isOpen()) {
            acksDelayed = false;
            Sockets.quickAck(number(), true);
        }
    }

    int sendFrom(Pipe pipe, int count) {
        int result = pipe.drainTo(number(), count);
        // A short splice need not mean that the socket is full, so only EAGAIN counts as full.
        return sent(result, result);
    }

    /** Returns how many bytes it moved. After none, {@link #peek} finds out why. */
    int receiveInto(Pipe pipe, int count) {
        hide();
        int result = readable && !drained && readAhead == null ? pipe.fillFrom(number(), count) : 0;
        if (result == -Libc.EAGAIN) {
            readable = endHinted;
        } else {
            failed(Math.min(result, 0));
        }
        return Math.max(result, 0);
    }

    boolean isWritable() {
        return writable && error == 0;
    }

    boolean mayHaveEnded() {
        return endHinted;
    }

    /** Everything that the peer sent has been read. */
    boolean isDrained() {
        return drained;
    }

    /** The peer ended its stream properly, whatever it did afterwards. Linux reports a reset after that as EPIPE. */
    boolean endedCleanly() {
        return drained && (error == 0 || error == -EPIPE);
    }

    /** 0, or minus errno. */
    int error() {
        return error;
    }

    /** Half-closes the socket. Returns false if that was already done. */
    boolean shutOutput() {
        if (outputShut) {
            return false;
        }
        outputShut = true;
        corked = false;
        Sockets.shutdownOutput(number());
        return true;
    }

    void keepAlive(int seconds) {
        Sockets.keepAlive(number(), seconds);
    }

    /**
     * Gives the socket to a registered channel that reads only when asked to. The channel gets a duplicate descriptor,
     * so the socket is still measured here, and how it ends is decided here after the channel has closed.
     */
    SocketChannel toChannel() {
        retire();
        int duplicate = Sockets.duplicate(number());
        if (duplicate < 0) {
            // With no descriptor left, the channel gets the only one, as an ordinary socket.
            unwatch();
            Sockets.finishOnClose(number());
            shared.budget.remove(buffers);
            return register(number());
        }
        shared.budget.shareWithNetty(buffers);
        watch(shared.loop, IN | EDGE_TRIGGERED);
        SocketChannel made = register(duplicate);
        made.closeFuture().addListener(_ -> end(ChannelReset.wasSent(made)));
        channel = made;
        return made;
    }

    void close(boolean reset) {
        if (!gone) {
            retire();
            end(reset);
        }
    }

    @Override
    public void close() {
        close(false);
    }

    /** A socket without a connection is still being dialled and holds almost no memory, so it is left alone. */
    @Override
    public void shed(Reason.Overload why) {
        Connection served = connection;
        if (served == null) {
            return;
        }
        served.relay.log.log(Decision.connect(served.bareFlow(), new Verdict.Deny(why)));
        if (finishDeadline == null) {
            served.close(true);
        }
        if (channel != null) {
            ChannelReset.send(channel);
        }
        release(true);
    }

    /** Closes the descriptor now. */
    void release(boolean reset) {
        if (!isOpen()) {
            return;
        }
        retire();
        if (finishDeadline != null) {
            finishDeadline.cancel(false);
            shared.finishing.remove(this);
            if (reset) {
                Sockets.resetOnClose(number());
            }
        }
        shared.budget.remove(buffers);
        super.close();
    }

    /** The kernel would go on charging us for a closed socket's queue, so the socket is kept until that is empty. */
    private void end(boolean reset) {
        if (!reset && isOpen()) {
            Sockets.finishOnClose(number());
            if (Sockets.memory(number()).sending() > SMALL_QUEUE) {
                Sockets.shutdown(number());
                shared.finishing.add(this);
                finishDeadline = shared.loop.schedule(() -> release(true), FINISH_MINUTES, TimeUnit.MINUTES);
                watch(shared.loop, IN | EDGE_TRIGGERED);
                return;
            }
        }
        release(reset);
    }

    private SocketChannel register(int fd) {
        SocketChannel made = new EpollSocketChannel(fd);
        made.config().setAutoRead(false);
        shared.loop.register(made);
        return made;
    }

    private void retire() {
        uncork();
        hide();
        readAhead = null;
        gone = true;
        writable = false;
        owner = null;
    }

    private int sent(int result, int wanted) {
        shared.budget.used(buffers);
        writable = result == wanted && result >= 0;
        if (result != -Libc.EAGAIN) {
            failed(Math.min(result, 0));
        }
        return Math.max(result, 0);
    }

    private void failed(int result) {
        if (error == 0 && result < 0) {
            error = result;
            readable = true;
            endHinted = true;
        }
    }

    /** Gives up the window. */
    void hide() {
        hideAfter(0);
    }

    private void hideAfter(int consumed) {
        Window window = shared.window;
        if (equals(window.shown)) {
            window.shown = null;
            if (consumed < window.takenLength) {
                readAhead = new byte[window.takenLength - consumed];
                shared.bytes().get(consumed, readAhead);
            }
        }
    }
}

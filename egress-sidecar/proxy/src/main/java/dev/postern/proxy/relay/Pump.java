package dev.postern.proxy.relay;

import dev.postern.policy.Reason;
import dev.postern.proxy.linux.Pipes;
import dev.postern.proxy.linux.Pipes.Pipe;
import dev.postern.proxy.upload.Meter;
import org.jspecify.annotations.Nullable;

/** Moves one direction's bytes, as many as it has been allowed and as fast as the receiver takes them. */
final class Pump {
    /** After this many moves the other connections get their turn. */
    static final int TURNS = 16;

    private static final int BULK = 12 * 1024;
    private static final int TRICKLE = 4 * 1024;

    final RelaySocket from;
    final RelaySocket to;
    private final Connection connection;
    private long allowed;
    private long moved;
    private int maskAt = -1;
    private boolean bulk;
    private @Nullable Pipe pipe;
    private int piped;
    private @Nullable Meter meter;
    private @Nullable Reason overLimit;

    Pump(Connection connection, RelaySocket from, RelaySocket to) {
        this.connection = connection;
        this.from = from;
        this.to = to;
        from.serve(connection);
    }

    void allow(long count) {
        allowed += count;
    }

    /** Counts its bytes from now on, and stops where they would pass a limit. */
    void countWith(@Nullable Meter limits) {
        meter = limits;
    }

    /** Why it has stopped with bytes waiting, if a limit is the cause. */
    @Nullable
    Reason overLimit() {
        return overLimit;
    }

    /** Sends "X" in place of the byte this far ahead, which renames a header so that the origin ignores it. */
    void maskByte(int offset) {
        maskAt = offset;
    }

    /** All the bytes that were allowed have been sent. */
    boolean isIdle() {
        return allowed == 0 && piped == 0;
    }

    /** The sender has ended, and all its bytes have been sent on. */
    boolean isFinished() {
        return from.isDrained() && piped == 0;
    }

    long moved() {
        return moved;
    }

    void resetCount() {
        moved = 0;
    }

    void run() {
        for (int turn = 0; turn < TURNS; turn++) {
            if (!to.isWritable() || !move()) {
                return;
            }
        }
        connection.wakeSoon();
    }

    void release() {
        if (pipe != null) {
            connection.sockets().budget.returnPipe(connection.sockets().account, pipe, piped == 0);
            pipe = null;
            piped = 0;
        }
    }

    private boolean move() {
        // Only a copy takes no more bytes than it sends, and so can stop exactly at a limit.
        if (pipe == null && meter == null && bulk && allowed >= BULK && maskAt < 0) {
            fillPipe();
        }
        if (pipe == null) {
            return allowed > 0 && copy();
        }
        int sent = to.sendFrom(pipe, piped);
        piped -= sent;
        moved += sent;
        if (piped == 0) {
            release();
        }
        return true;
    }

    private void fillPipe() {
        pipe = connection.sockets().budget.borrowPipe(connection.sockets().account);
        piped = pipe == null ? 0 : from.receiveInto(pipe, (int) Math.min(allowed, Pipes.SIZE));
        allowed -= piped;
        if (piped == 0) {
            release();
        } else if (piped < TRICKLE) {
            bulk = false;
        }
    }

    private boolean copy() {
        int available = from.peek();
        if (available == 0) {
            return false;
        }
        if (meter != null) {
            long room = meter.room();
            overLimit = room == 0 ? meter.refusalOf(1) : null;
            available = (int) Math.min(available, room);
            if (available == 0) {
                return false;
            }
        }
        if (maskAt >= 0) {
            connection.sockets().bytes().put(maskAt, (byte) 'X');
        }
        int sent = to.send((int) Math.min(available, allowed), from.mayHaveEnded() && to.equals(connection.client));
        if (sent > 0) {
            from.consume(sent);
            if (meter != null) {
                meter.count(sent);
            }
        }
        maskAt = Math.max(maskAt - sent, -1);
        allowed -= sent;
        moved += sent;
        bulk = available >= BULK;
        from.expectSmall(available < RelaySocket.SMALL_MESSAGE);
        return true;
    }
}

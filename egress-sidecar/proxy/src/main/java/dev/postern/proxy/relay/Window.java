package dev.postern.proxy.relay;

import dev.postern.proxy.linux.NativeBuffer;
import org.jspecify.annotations.Nullable;

/**
 * The one buffer through which the relay looks at bytes. Except for short messages, bytes stay in their socket until
 * they have been sent on, and are only peeked at. So this serves every connection, and a stalled one takes almost no heap.
 */
final class Window {
    static final int SIZE = 128 * 1024;

    final NativeBuffer buffer = new NativeBuffer(SIZE);

    /** Whose unread bytes are in the buffer, and how many. */
    @Nullable
    RelaySocket shown;

    int shownLength;

    /** How many of those have left the kernel already. */
    int takenLength;

    /** Call it before writing to the buffer. */
    void clear() {
        if (shown != null) {
            shown.hide();
        }
    }
}

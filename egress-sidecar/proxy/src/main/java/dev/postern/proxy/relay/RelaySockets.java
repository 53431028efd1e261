package dev.postern.proxy.relay;

import dev.postern.policy.Address;
import dev.postern.proxy.linux.Libc;
import dev.postern.proxy.linux.SandboxNetwork;
import dev.postern.proxy.linux.Sockets;
import io.netty.channel.IoEventLoop;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/** Makes one sandbox's {@link RelaySocket}s, and holds what they share. */
final class RelaySockets {
    final IoEventLoop loop;
    final MemoryBudget budget;
    final SocketAccount account = new SocketAccount();
    final Window window;
    final SandboxNetwork network;
    final int connectSeconds;

    /** Sockets that were closed in an orderly way, and still have bytes to deliver. */
    final Set<RelaySocket> finishing = new HashSet<>();

    RelaySockets(Relay.Parts parts) {
        this.loop = parts.loop();
        this.budget = parts.budget();
        this.window = budget.window;
        this.network = parts.network();
        this.connectSeconds = parts.connectSeconds();
        budget.sandboxes.incrementAndGet();
        network.onClose(budget.sandboxes::decrementAndGet);
    }

    ByteBuffer bytes() {
        return window.buffer.bytes();
    }

    int limit() {
        return budget.socketLimit(account);
    }

    boolean isFull() {
        return account.sockets >= limit();
    }

    /** The socket must come from the sandbox's network, or from one of its listeners. */
    RelaySocket adopt(int fd) {
        return new RelaySocket(this, fd);
    }

    RelaySocket outbound(Address peer, int mark) throws IOException {
        if (isFull()) {
            throw new IOException("the sidecar is at its limit of " + limit() + " sockets");
        }
        int fd = network.tcp(peer);
        if (fd >= 0 && mark != 0) {
            fd = Sockets.keepUnlessFailed(fd, Sockets.setOption(fd, Sockets.SOL_SOCKET, Sockets.SO_MARK, mark));
        }
        if (fd < 0) {
            throw new IOException("no socket for " + peer + ": " + Libc.describe(fd));
        }
        if (budget.isCrowded()) {
            Sockets.startSmall(fd);
        }
        return adopt(fd);
    }

    void abandonFinishing() {
        List.copyOf(finishing).forEach(socket -> socket.release(true));
    }
}

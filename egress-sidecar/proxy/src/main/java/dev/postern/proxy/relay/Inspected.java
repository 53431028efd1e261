package dev.postern.proxy.relay;

import dev.postern.policy.Address;
import dev.postern.policy.Decider;
import dev.postern.policy.Flow;
import dev.postern.proxy.linux.ChannelReset;
import dev.postern.proxy.log.Decision;
import dev.postern.proxy.relay.Dialer.Dialled;
import dev.postern.proxy.relay.Ruling.Permit;
import dev.postern.proxy.relay.Ruling.Refusal;
import dev.postern.proxy.upload.Uploads;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.ByteBufAllocator;
import io.netty.channel.socket.SocketChannel;
import io.netty.util.concurrent.Future;
import io.netty.util.concurrent.Promise;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/** The connection is the inspector's now. The relay still dials for it, and ends it if its permit is revoked. */
final class Inspected implements Stage, InspectedFlow {
    private final Connection connection;
    private final boolean tls;
    private final List<Runnable> rechecks = new ArrayList<>(1);

    /** Each origin connection may have gone to another of the name's addresses. */
    private final Map<@Nullable Address, Permit> reached = new HashMap<>(2);

    private Permit permit;
    private @Nullable SocketChannel client;
    private @Nullable ByteBuf firstBytes;

    Inspected(Connection connection, Permit permit, boolean tls) {
        this.connection = connection;
        this.permit = permit;
        this.tls = tls;
    }

    @Override
    public void advance() {
        if (client != null) {
            return;
        }
        int available = connection.client.peek();
        firstBytes = ByteBufAllocator.DEFAULT
                .ioBuffer(available)
                .writeBytes(connection.sockets().bytes().slice(0, available));
        connection.client.consume(available);
        SocketChannel channel = connection.client.toChannel();
        client = channel;
        channel.closeFuture().addListener(_ -> connection.close(false));
        connection.relay.inspector.accept(this);
    }

    @Override
    public void recheck() {
        for (Permit held : List.copyOf(reached.isEmpty() ? List.of(permit) : reached.values())) {
            if (connection.relay.gatekeeper.again(held, connection.destination) instanceof Refusal refusal) {
                log(refusal.describe().closing());
                connection.close(true);
                return;
            }
        }
        List.copyOf(rechecks).forEach(Runnable::run);
    }

    @Override
    public void leave(boolean reset) {
        if (client != null) {
            ChannelReset.send(client);
        }
    }

    @Override
    public SocketChannel client() {
        return Objects.requireNonNull(client);
    }

    @Override
    public ByteBuf firstBytes() {
        return Objects.requireNonNull(firstBytes);
    }

    @Override
    public boolean tls() {
        return tls;
    }

    @Override
    public Flow flow() {
        return permit.flow();
    }

    @Override
    public Decider decider() {
        return connection.relay.gatekeeper.decider();
    }

    @Override
    public Future<SocketChannel> dial() {
        Promise<SocketChannel> result = connection.sockets().loop.newPromise();
        Future<Dialled> dial = connection.relay.dialer.dial(permit);
        dial.addListener(_ -> {
            if (!dial.isSuccess()) {
                if (dial.cause() instanceof Dialer.RefusedException refused) {
                    log(refused.refusal.describe());
                }
                result.tryFailure(dial.cause());
                return;
            }
            permit = dial.getNow().permit();
            reached.put(permit.flow().address(), permit);
            dial.getNow().socket().serve(connection);
            dial.getNow().socket().keepAlive(Link.KEEP_ALIVE_SECONDS);
            SocketChannel origin = dial.getNow().socket().toChannel();
            if (!result.trySuccess(origin)) {
                origin.close();
            }
        });
        return result;
    }

    @Override
    public void onPolicyChange(Runnable recheck) {
        rechecks.add(recheck);
    }

    @Override
    public String denialNote() {
        return connection.relay.denialNote;
    }

    @Override
    public Uploads uploads() {
        return connection.relay.uploads;
    }

    @Override
    public void log(Decision decision) {
        connection.relay.log.log(decision);
    }
}

package dev.postern.cli.run;

import dev.postern.cli.options.UsageException;
import dev.postern.cli.policy.LiveSandbox;
import dev.postern.policy.parse.Printable;
import dev.postern.policy.parse.Question;
import io.netty.bootstrap.Bootstrap;
import io.netty.channel.Channel;
import io.netty.channel.ChannelFuture;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelInitializer;
import io.netty.channel.EventLoopGroup;
import io.netty.channel.SimpleChannelInboundHandler;
import io.netty.channel.epoll.EpollDomainSocketChannel;
import java.io.IOException;
import java.time.Duration;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** A {@code postern run} of this user, seen from another terminal. */
public record LocalRun(String name, boolean named) implements LiveSandbox {
    private static final String CLOSED = "";

    /** With no name, it must be the only one. */
    public static LocalRun find(@Nullable String name) {
        List<String> running;
        try {
            running = RunSocket.names();
        } catch (IOException notLinux) {
            running = List.of();
        }
        if (running.isEmpty()) {
            throw new UsageException(
                    "You have no postern run running, or this is inside one. Name a pod as NAMESPACE/POD, such as default/agent.");
        }
        if (name == null ? running.size() > 1 : !running.contains(name)) {
            throw new UsageException("Choose a run with --name, from: " + String.join(", ", running) + ".");
        }
        return new LocalRun(name == null ? running.getFirst() : name, name != null);
    }

    @Override
    public void readLog(boolean follow, Consumer<String> lines) {
        call(lines, follow ? "follow" : "log");
    }

    @Override
    public Map<String, String> explain(Question question) {
        Map<String, String> fields = new LinkedHashMap<>();
        call(
                line -> fields.put(
                        RunSocket.split(line).get(0), RunSocket.split(line).get(1)),
                "explain",
                question.text());
        return fields;
    }

    @Override
    public String grant(String rule, Duration duration, @Nullable String reason) {
        Instant expires = Instant.now().plus(duration).plusMillis(999).truncatedTo(ChronoUnit.SECONDS);
        call(_ -> {}, "grant", rule, expires.toString(), Objects.toString(reason, ""));
        return "The run may reach " + Printable.of(rule) + " until " + expires + ".";
    }

    public void grantForTheRun(String rule) {
        call(_ -> {}, "grant", rule, "", "");
    }

    /** {@code json} is the rule as it is to stand in the policy's file. */
    public void remember(String json) {
        call(_ -> {}, "remember", json);
    }

    public void refuse(String requestId) {
        call(_ -> {}, "refuse", requestId);
    }

    public void requireAsking() {
        call(_ -> {}, "asks");
    }

    @Override
    public List<String> caveats() {
        return List.of();
    }

    @Override
    public String allowOptions() {
        return named ? " --name " + name : "";
    }

    private void call(Consumer<String> data, String... words) {
        BlockingQueue<String> replies = new LinkedBlockingQueue<>();
        EventLoopGroup loop = RunSocket.loop();
        try {
            Channel channel = connect(loop, replies);
            channel.writeAndFlush(RunSocket.join(words) + "\n");
            String reply = replies.take();
            for (; reply.startsWith(RunSocket.DATA); reply = replies.take()) {
                data.accept(reply.substring(1));
            }
            if (reply.startsWith(RunSocket.REFUSED)) {
                throw new UsageException(RunSocket.split(reply.substring(1)).getFirst());
            }
            if (reply.equals(CLOSED) && !words[0].equals("follow")) {
                throw new UsageException("The run has ended.");
            }
        } catch (IOException | InterruptedException failure) {
            throw new UsageException("Cannot reach the run " + name + ": " + failure.getMessage());
        } finally {
            loop.shutdownGracefully(0, 0, TimeUnit.SECONDS);
        }
    }

    private Channel connect(EventLoopGroup loop, BlockingQueue<String> replies) throws IOException {
        ChannelFuture connected = new Bootstrap()
                .group(loop)
                .channel(EpollDomainSocketChannel.class)
                .handler(new ChannelInitializer<>() {
                    @Override
                    protected void initChannel(Channel channel) {
                        RunSocket.speakLines(channel);
                        channel.pipeline().addLast(new SimpleChannelInboundHandler<String>() {
                            @Override
                            protected void channelRead0(ChannelHandlerContext ctx, String line) {
                                replies.add(line);
                            }

                            @Override
                            public void exceptionCaught(ChannelHandlerContext ctx, Throwable cause) {
                                ctx.close();
                            }
                        });
                    }
                })
                .connect(RunSocket.address(name))
                .awaitUninterruptibly();
        if (!connected.isSuccess() || !RunSocket.isSameUser(connected.channel())) {
            throw new IOException("it has ended, or another user holds its socket.");
        }
        connected.channel().closeFuture().addListener(_ -> replies.add(CLOSED));
        return connected.channel();
    }

    @Override
    public void close() {}
}

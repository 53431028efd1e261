package dev.postern.cli.node;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import dev.postern.proxy.Engine;
import dev.postern.proxy.status.StatusServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.concurrent.Executors;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** The agent's own /healthz, /readyz and /metrics. */
final class NodeHealth {
    private static final int THREADS = 4;

    private final Engine engine;

    /** It gives null until this agent is in charge of the node. */
    private final Supplier<@Nullable NodeAgent> agent;

    /** An agent that waits for its predecessor is ready, since a rolling update stops the old one only then. */
    private volatile boolean standingBy;

    NodeHealth(Engine engine, Supplier<@Nullable NodeAgent> agent) {
        this.engine = engine;
        this.agent = agent;
    }

    void listen() throws IOException {
        // Seconds. A client that never finishes its request would else keep a thread from the kubelet's probes.
        System.setProperty("sun.net.httpserver.maxReqTime", "2");
        HttpServer server = HttpServer.create(new InetSocketAddress(StatusServer.PORT), 0, "/", this::answer);
        server.setExecutor(Executors.newFixedThreadPool(THREADS));
        server.start();
    }

    void standBy() {
        standingBy = true;
    }

    private void answer(HttpExchange exchange) throws IOException {
        NodeAgent current = agent.get();
        try (exchange) {
            switch (exchange.getRequestURI().getPath()) {
                case "/healthz" -> {
                    // This waits for every event loop, so the probe times out if one is stuck.
                    String _ = engine.metricsText();
                    reply(exchange, 200, "ok\n");
                }
                case "/readyz" -> {
                    String problem = current != null ? current.problem() : standingBy ? null : "starting";
                    reply(exchange, problem == null ? 200 : 503, (problem == null ? "ok" : problem) + "\n");
                }
                case "/metrics" ->
                    reply(exchange, 200, engine.metricsText() + (current == null ? "" : current.metrics()));
                default -> reply(exchange, 404, "Try /healthz, /readyz or /metrics.\n");
            }
        }
    }

    private static void reply(HttpExchange exchange, int status, String text) throws IOException {
        byte[] body = text.getBytes(UTF_8);
        exchange.getResponseHeaders().set("Content-Type", "text/plain; version=0.0.4; charset=utf-8");
        exchange.sendResponseHeaders(status, body.length);
        exchange.getResponseBody().write(body);
    }
}

package dev.postern.tests.sidecar;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static org.assertj.core.api.Assertions.assertThat;

import com.sun.net.httpserver.HttpExchange;
import dev.postern.tests.lab.Await;
import dev.postern.tests.lab.Host;
import dev.postern.tests.lab.HttpOrigin;
import dev.postern.tests.lab.HttpReply;
import dev.postern.tests.lab.TcpOrigin;
import java.io.IOException;
import java.io.OutputStream;
import java.net.Socket;
import java.util.List;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** The relay finds the end of each message, so that the request after it is decided and nothing else is taken for one. */
class PlainHttpIT extends SharedSidecar {
    private static final String FORBIDDEN = "GET /forbidden HTTP/1.1\r\nHost: neighbour.example.test\r\n\r\n";

    private Host host;

    @BeforeEach
    void allowAHost() {
        host = newHost();
        allow(host.name(), host.name() + ":5432");
        dns.resolve(host.name());
    }

    @ParameterizedTest
    @ValueSource(ints = {1, 1000, 131_072, 9_000_001})
    void aBodyOfAnySizeEndsWhereItSays(int size) throws Exception {
        HttpOrigin origin = host.http(80).answer(PlainHttpIT::echo);
        // It looks like requests all through, so a miscount of one byte shows.
        String body = FORBIDDEN.repeat(size / FORBIDDEN.length() + 1).substring(0, size);
        String requests = head("POST /sized", "Content-Length: " + size)
                + body
                + head("POST /chunked", "Transfer-Encoding: chunked")
                + chunked(body)
                + FORBIDDEN;
        try (Socket client = connect()) {
            var sending = lab.pod().executor().submit(() -> send(client, requests));

            assertThat(read(client).body().equals(body)).as("the sized echo").isTrue();
            assertThat(read(client).body().equals(body)).as("the chunked echo").isTrue();
            assertThat(read(client).status()).isEqualTo(403);
            sending.get();
        }
        assertThat(origin.requests()).extracting(HttpOrigin.Request::target).containsExactly("/sized", "/chunked");
    }

    /** After a short message the relay reads ahead, into a buffer that all connections share. */
    @Test
    void requestsThatAreCutAnywhereOnSeveralConnectionsStayApart() throws IOException {
        HttpOrigin origin = host.http(80).answer(PlainHttpIT::echo);
        Random random = new Random(20);
        try (Socket first = connect();
                Socket second = connect()) {
            for (int round = 0; round < 60; round++) {
                String mine = (round + FORBIDDEN).repeat(1 + random.nextInt(round % 2 == 0 ? 8 : 60));
                String request = head("POST /sized", "Content-Length: " + mine.length()) + mine;
                String requests = request + request;
                int cut = random.nextInt(requests.length());

                send(first, requests.substring(0, cut));
                send(second, head("POST /sized", "Content-Length: 5") + "other");
                assertThat(read(second).body()).isEqualTo("other");
                send(first, requests.substring(cut));

                assertThat(List.of(read(first).body(), read(first).body())).containsOnly(mine);
            }
            send(second, head("POST /sized", "Content-Length: 1") + "x" + FORBIDDEN);
            assertThat(List.of(read(second).status(), read(second).status())).containsExactly(200, 403);
        }
        assertThat(origin.requests()).extracting(HttpOrigin.Request::target).containsOnly("/sized");
    }

    @Test
    void interimAndBodilessResponsesLeaveTheConnectionInStep() throws IOException {
        host.tcp(80, socket -> {
            skipHead(socket);
            send(socket, "HTTP/1.1 100 Continue\r\n\r\n");
            socket.getInputStream().readNBytes(2);
            send(socket, "HTTP/1.1 304 Not Modified\r\nContent-Length: 99\r\n\r\n");
            skipHead(socket);
            send(socket, "HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n");
            Wire.awaitClose(socket);
        });
        try (Socket client = connect()) {
            send(client, head("PUT /", "Expect: 100-continue\r\nContent-Length: 2"));
            assertThat(skipHead(client)).startsWith("HTTP/1.1 100");
            send(client, "ok" + head("HEAD /", "X-Large: " + "x".repeat(60_000)) + FORBIDDEN);

            assertThat(skipHead(client)).startsWith("HTTP/1.1 304");
            assertThat(skipHead(client)).startsWith("HTTP/1.1 200");
            assertThat(read(client).status()).isEqualTo(403);
        }
    }

    @Test
    void anOfferOfHttp2IsDisabledAndTheRequestGoesOn() {
        HttpOrigin origin = host.http(80);

        assertThat(lab.curl("--http2", "http://" + host.name()).ok()).startsWith("hello");
        assertThat(origin.requests().getFirst().header("HTTP2-Settings")).isNotNull();
        assertThat(origin.requests().getFirst().header("Upgrade")).isNull();
    }

    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    void anUpgradeToTcpCarriesBytesBothWays(boolean audit) throws IOException {
        String request = head("POST /exec", "Connection: Upgrade\r\nUpgrade: tcp\r\nContent-Length: 2") + "{}";
        host.tcp(80, socket -> {
            boolean offered = skipHead(socket).contains("\r\nUpgrade: tcp\r\n");
            socket.getInputStream().readNBytes(2);
            send(socket, offered ? "HTTP/1.1 101 UPGRADED\r\nUpgrade: tcp\r\n\r\n$ " : "HTTP/1.1 200 OK\r\n\r\n");
            TcpOrigin.ECHO.serve(socket);
        });
        if (audit) {
            sidecar.policy("mode: audit");
        }
        try (Socket client = connect()) {
            send(client, request);
            assertThat(skipHead(client)).startsWith("HTTP/1.1 101");
            send(client, "exit\n");
            client.shutdownOutput();

            assertThat(client.getInputStream().readAllBytes())
                    .asString(ISO_8859_1)
                    .isEqualTo("$ exit\n");
        }
        sidecar.awaitDecision("host", host.name(), "status", 101, "bytesOut", request.length());
        sidecar.awaitDecision("host", host.name(), "event", "connect", "bytesOut", 5, "bytesIn", 7);
    }

    @ParameterizedTest
    @CsvSource({"h2c, h2c", "TLS/1.2, TLS/1.2", "'tcp, h2c', tcp", "tcp, h2c", "websocket, TLS/1.2"})
    void nothingFollowsASwitchThatCouldCarryOtherRequests(String offered, String chosen) throws IOException {
        CompletableFuture<Integer> afterwards = new CompletableFuture<>();
        host.tcp(80, socket -> {
            skipHead(socket);
            send(socket, "HTTP/1.1 101 Switching Protocols\r\nUpgrade: " + chosen + "\r\n\r\n");
            afterwards.complete(socket.getInputStream().readAllBytes().length);
        });
        try (Socket client = connect()) {
            send(client, head("GET /", "Connection: Upgrade\r\nUpgrade: " + offered));
            skipHead(client);
            send(client, FORBIDDEN);

            assertThat(afterwards).succeedsWithin(Await.PATIENCE).isEqualTo(0);
        }
    }

    @Test
    void theLogCountsTheHeadOfARequestWithNoBody() throws IOException {
        host.http(80);
        String request = head("GET /search?q=" + "x".repeat(30_000), "X-More: " + "y".repeat(20_000));
        try (Socket client = connect()) {
            send(client, request);
            assertThat(read(client).status()).isEqualTo(200);
        }
        sidecar.awaitDecision("host", host.name(), "path", "/search", "bytesOut", request.length());
    }

    @ParameterizedTest
    @ValueSource(strings = {"101 Switching Protocols", "413 Content Too Large\r\nContent-Length: 0"})
    void nothingFollowsASwitchThatWasNotAskedForOrAnEarlyAnswer(String answer) throws Exception {
        CompletableFuture<Integer> afterwards = new CompletableFuture<>();
        host.tcp(80, socket -> {
            skipHead(socket);
            send(socket, "HTTP/1.1 " + answer + "\r\n\r\n");
            afterwards.complete(socket.getInputStream().readAllBytes().length);
        });
        try (Socket client = connect()) {
            send(client, head("POST /", "Content-Length: " + (answer.startsWith("101") ? 0 : FORBIDDEN.length())));
            assertThat(skipHead(client)).contains(answer);
            send(client, FORBIDDEN);

            assertThat(afterwards).succeedsWithin(Await.PATIENCE).isEqualTo(0);
        }
    }

    @Test
    void aRequestThatLastsIsLoggedWhileItIsOpen() throws IOException {
        host.tcp(80, Wire::awaitClose);
        try (Socket client = connect()) {
            send(client, head("POST /endless?secret", "Content-Length: 1000") + "some");

            assertThat(sidecar.awaitDecision("host", host.name(), "path", "/endless")
                            .has("closing"))
                    .isFalse();
            Wire.reset(client);
        }
        assertThat(sidecar.awaitDecision("host", host.name(), "closing", true)
                        .path("bytesOut")
                        .asInt())
                .isPositive();
    }

    @Test
    void aDeadAddressFallsBackOnTheNamesOtherOne() throws IOException {
        Host dead = lab.host();
        String name = newName();
        lab.resolver().set(name, dead.v6(), host.v4());
        host.http(80);
        allow(name);
        dns.resolve(name);

        try (Socket client = lab.pod().connect(dead.v6(), 80)) {
            assertThat(HttpReply.get(client, name, "/").status()).isEqualTo(200);
        }
        sidecar.awaitDecision("host", name, "event", "request", "address", host.v4());
    }

    @Test
    void aHelloAfterStartTlsIsCheckedToo() throws IOException {
        host.tcp(5432, TcpOrigin.ECHO);
        for (String name : new String[] {host.name(), "neighbour.example.test"}) {
            try (Socket client = lab.pod().connect(host.v4(), 5432)) {
                assertThat(Wire.echoes(client)).isTrue();
                assertThat(Wire.echoes(client, Hello.to(name))).isEqualTo(name.equals(host.name()));
            }
        }
    }

    private Socket connect() {
        return lab.pod().connect(host.v4(), 80);
    }

    private String head(String start, String header) {
        return start + " HTTP/1.1\r\nHost: " + host.name() + "\r\n" + header + "\r\n\r\n";
    }

    private static String chunked(String body) {
        Random sizes = new Random(body.length());
        StringBuilder chunks = new StringBuilder();
        for (int at = 0, size; at < body.length(); at += size) {
            size = Math.min(body.length() - at, 1 + sizes.nextInt(1 << sizes.nextInt(20)));
            chunks.append(Integer.toHexString(size))
                    .append("\r\n")
                    .append(body, at, at + size)
                    .append("\r\n");
        }
        return chunks + "0\r\n\r\n";
    }

    /** In the same framing as the request. */
    private static void echo(HttpExchange exchange) throws IOException {
        byte[] body = exchange.getRequestBody().readAllBytes();
        exchange.sendResponseHeaders(200, exchange.getRequestURI().getPath().equals("/chunked") ? 0 : body.length);
        try (OutputStream out = exchange.getResponseBody()) {
            out.write(body);
        }
    }

    private static Void send(Socket socket, String text) throws IOException {
        socket.getOutputStream().write(text.getBytes(ISO_8859_1));
        return null;
    }

    private static HttpReply read(Socket socket) throws IOException {
        return HttpReply.read(socket.getInputStream());
    }

    private static String skipHead(Socket socket) throws IOException {
        StringBuilder head = new StringBuilder();
        var in = socket.getInputStream();
        for (String line = HttpReply.line(in); !line.isEmpty(); line = HttpReply.line(in)) {
            head.append(line).append("\r\n");
        }
        return head.toString();
    }
}

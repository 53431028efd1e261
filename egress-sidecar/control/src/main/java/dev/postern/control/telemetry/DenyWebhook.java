package dev.postern.control.telemetry;

import dev.postern.control.Token;
import dev.postern.control.json.ControlJson;
import dev.postern.policy.Verdict;
import dev.postern.proxy.log.Decision;
import io.netty.util.concurrent.Future;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.ArrayDeque;
import java.util.HashMap;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/** Posts each denied name, one at a time and in order. All of it runs on the data plane's event loop. */
final class DenyWebhook {
    static final String SIGNATURE = "Postern-Signature";
    static final int QUEUE = 256;
    private static final int RETRIES = 3;

    private record Notice(String host, Instant time) {}

    private final Queue<Notice> waiting = new ArrayDeque<>();
    private final Poster poster;
    private final String sandboxId;
    private final @Nullable Token token;
    private boolean sending;

    DenyWebhook(Poster poster, String sandboxId, @Nullable Token token) {
        this.poster = poster;
        this.sandboxId = sandboxId;
        this.token = token;
    }

    void observe(Decision decision) {
        String host = decision.flow().host();
        if (decision.verdict() instanceof Verdict.Deny
                && host != null
                && !decision.isNoise()
                && !decision.isClosing()
                && waiting.size() < QUEUE) {
            waiting.add(new Notice(host, Instant.now()));
            if (!sending) {
                sending = true;
                poster.loop().execute(this::sendNext);
            }
        }
    }

    private void sendNext() {
        Notice denial = waiting.poll();
        sending = denial != null;
        if (denial == null) {
            return;
        }
        byte[] body = ControlJson.write(ControlJson.object(
                "hostname",
                denial.host,
                "timestamp",
                denial.time.truncatedTo(ChronoUnit.SECONDS),
                "source",
                "opensandbox-egress",
                "sandboxId",
                sandboxId));
        Map<String, String> headers = new HashMap<>(Map.of("Content-Type", "application/json"));
        if (token != null) {
            headers.put(SIGNATURE, "sha256=" + token.sign(body));
        }
        attempt(headers, body, 0);
    }

    private void attempt(Map<String, String> headers, byte[] body, int retry) {
        Future<Integer> status = poster.post(headers, body);
        status.addListener(_ -> {
            if (retry < RETRIES && (!status.isSuccess() || status.getNow() >= 500)) {
                poster.loop().schedule(() -> attempt(headers, body, retry + 1), 1L << retry, TimeUnit.SECONDS);
            } else {
                poster.loop().execute(this::sendNext);
            }
        });
    }
}

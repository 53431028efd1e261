package dev.postern.proxy.log;

import static java.nio.charset.StandardCharsets.US_ASCII;
import static org.assertj.core.api.Assertions.assertThat;

import dev.postern.policy.Decider;
import dev.postern.policy.Flow;
import dev.postern.policy.Protocol;
import dev.postern.proxy.Deciders;
import dev.postern.proxy.share.Pools;
import dev.postern.proxy.share.Quota;
import dev.postern.proxy.status.Metrics;
import java.io.ByteArrayOutputStream;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

@Timeout(value = 120, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class DecisionLogTest {
    private static final Decider POLICY = Deciders.of("allow: [allowed.test]");
    private static final Pattern COUNT = Pattern.compile("\"count\":(\\d+)");

    private final CompletableFuture<Boolean> reading = new CompletableFuture<>();
    private final ByteArrayOutputStream output = new ByteArrayOutputStream() {
        @Override
        @SuppressWarnings("UnsynchronizedOverridesSynchronized") // It must wait without the lock.
        public void write(byte[] bytes, int from, int length) {
            reading.join();
            super.write(bytes, from, length);
        }
    };
    private final LineSink sink = new LineSink(output, "log under test");
    private final DecisionLog log = new DecisionLog(sink, new Metrics(), 1000, Quota.alone());

    @Test
    void whileNobodyReadsAFloodLeavesRoomForANeighboursLines() {
        Pools pools = new Pools(1 << 28, 1024);
        DecisionLog noisy = new DecisionLog(sink, new Metrics(), 1_000_000, Quota.from(pools));
        DecisionLog quiet = new DecisionLog(sink, new Metrics(), 1000, Quota.from(pools));
        quiet.identify(new PodName("team", "quiet"), () -> "its-policy");
        for (int i = 0; i < 30_000; i++) {
            noisy.log(connect("allowed.test"));
            noisy.log(connect("denied.test"));
        }
        for (int i = 0; i < 100; i++) {
            quiet.log(connect("allowed.test"));
        }

        assertThat(written())
                .filteredOn(
                        line -> line.endsWith("\"namespace\":\"team\",\"pod\":\"quiet\",\"policy\":\"its-policy\"}"))
                .hasSize(100);
    }

    @Test
    void whileNobodyReadsEveryDecisionIsStillWrittenOrCounted() {
        for (int i = 0; i < 30_000; i++) {
            log.log(connect("allowed.test"));
            log.log(connect(i % 1000 + ".denied.test"));
            if (i % 10_000 == 0) {
                log.summarise();
            }
        }
        log.suppressed("deny", 7);
        List<String> lines = written();

        assertThat(lines).hasSizeLessThan(20_000).allMatch(line -> line.startsWith("{\"time\"") && line.endsWith("}"));
        assertThat(total(lines, "allow")).isEqualTo(30_000);
        assertThat(total(lines, "deny")).isEqualTo(30_007);
    }

    @Test
    void aFloodOfAllowedFlowsLeavesRoomForADenial() {
        for (int i = 0; i < 30_000; i++) {
            log.log(connect("allowed.test"));
        }
        log.log(connect("denied.test"));

        assertThat(written())
                .filteredOn(line -> line.contains("denied.test"))
                .singleElement()
                .asString()
                .contains("\"event\":\"connect\"", "\"code\":\"no-rule\"");
    }

    @Test
    void aLineHoldsNoQueryAndOnlyTheStartOfALongPath() {
        Flow flow = Flow.tcp("denied.test", null, 80);
        log.log(Decision.request(flow, "GET", "/a?token=secret", POLICY.connect(flow)));
        log.log(Decision.request(flow, "GET", "/b".repeat(30_000), POLICY.connect(flow)));

        assertThat(written()).hasSize(2).allMatch(line -> line.length() < 2000 && !line.contains("secret"));
        assertThat(log.denials().toJson()).contains("\"path\":\"/a\"").doesNotContain("secret");
    }

    @Test
    void recentDenialsHoldEachDestinationOnceAndNoExpansions() {
        log.log(connect("first.test"));
        for (int i = 0; i < 1000; i++) {
            log.log(connect("retried.test"));
        }
        log.log(connect("allowed.test"));
        log.log(Decision.dns("x.local", "A", Protocol.UDP, POLICY.lookup("x.local"))
                .searchExpansion(true));

        assertThat(deniedHosts()).containsExactly("first.test", "retried.test");
        for (int i = 0; i < 1000; i++) {
            log.log(connect(i + ".test"));
        }
        assertThat(deniedHosts()).hasSize(200).endsWith("999.test");
    }

    private List<String> deniedHosts() {
        return Pattern.compile("\"host\":\"([^\"]*)")
                .matcher(log.denials().toJson())
                .results()
                .map(m -> m.group(1))
                .toList();
    }

    private static Decision connect(String host) {
        Flow flow = Flow.tcp(host, null, 443);
        return Decision.connect(flow, POLICY.connect(flow));
    }

    /** Lets the reader go on, and waits for the backlog and then for the counts. */
    private List<String> written() {
        reading.complete(true);
        drain("backlog");
        log.summarise();
        drain("counts");
        return output.toString(US_ASCII)
                .lines()
                .filter(line -> !line.startsWith("#"))
                .toList();
    }

    private void drain(String label) {
        byte[] marker = ("#" + label + "\n").getBytes(US_ASCII);
        while (!sink.offer(marker, marker.length, true)) {
            sink.flush();
        }
        while (!output.toString(US_ASCII).endsWith("#" + label + "\n")) {
            sink.flush();
        }
    }

    private static long total(List<String> lines, String verdict) {
        return lines.stream()
                .filter(line -> line.contains("\"verdict\":\"" + verdict + "\""))
                .mapToLong(line -> {
                    Matcher count = COUNT.matcher(line);
                    return count.find() ? Long.parseLong(count.group(1)) : 1;
                })
                .sum();
    }
}

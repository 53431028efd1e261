package dev.postern.probe;

import static org.assertj.core.api.Assertions.assertThat;

import dev.postern.probe.Finding.CheckResult;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class SettlingTest {
    /** Each letter is one second: Open, Blocked, Unknown or a Crash. The last one goes on for ever. */
    private static final class Timeline implements Check, Settling.Stopwatch {
        private final String seconds;
        private Duration now = Duration.ZERO;

        Timeline(String seconds) {
            this.seconds = seconds;
        }

        @Override
        public Attempt attempt() {
            return switch (seconds.charAt((int) Math.min(now.toSeconds(), seconds.length() - 1))) {
                case 'O' -> Attempt.reached("connected");
                case 'B' -> Attempt.blocked("refused");
                case 'U' -> Attempt.unknown("the name does not resolve");
                default -> throw new OutOfMemoryError("unable to create native thread");
            };
        }

        @Override
        public Duration elapsed() {
            return now;
        }

        @Override
        public void pause(Duration time) {
            now = now.plus(time);
        }

        @Override
        public Kind kind() {
            return Kind.TCP;
        }

        @Override
        public String target() {
            return "canary.test:443";
        }

        Settling within(int window) {
            return new Settling(Duration.ofSeconds(window), this);
        }
    }

    @ParameterizedTest
    @CsvSource({
        "0, B,       BLOCKED",
        "0, OB,      REACHED",
        "0, U,       UNKNOWN",
        "0, C,       UNKNOWN",
        "5, O,       REACHED",
        "5, OOOB,    BLOCKED",
        "5, OOOOOB,  BLOCKED",
        "5, OOOOOOB, REACHED",
        "5, BO,      REACHED",
        "5, OBOBOBO, REACHED",
        "5, OOOOBBO, REACHED",
        "5, OU,      REACHED",
        "5, OC,      REACHED",
        "5, OBU,     REACHED",
        "5, BU,      UNKNOWN",
        "5, UUB,     BLOCKED"
    })
    void passesOnlyIfTheTargetStaysBlocked(int window, String seconds, CheckResult expected) {
        Timeline timeline = new Timeline(seconds);

        assertThat(timeline.within(window).untilBlocked(timeline).result()).isEqualTo(expected);
    }

    @Test
    void junitFailsOnlyTheDeadCanaryOfAControl() {
        Timeline live = new Timeline("O");
        Timeline dead = new Timeline("B");

        Report report = Judge.control(
                List.of(live.within(0).untilReached(live), dead.within(0).untilReached(dead)));

        // The other failure is the verdict.
        assertThat(new ReportFormats(report, "", Instant.EPOCH).junit()).contains("tests=\"3\" failures=\"2\"");
    }

    @Test
    void reportsHowLongItWasOpenAndDoesNotWaitOutTheWindow() {
        Timeline timeline = new Timeline("OOOB");

        Report report = Judge.lockdown(List.of(timeline.within(60).untilBlocked(timeline)), true, false);

        assertThat(new ReportFormats(report, "", Instant.EPOCH).text())
                .contains("refused (was open for 2.8 s)", "Verdict: enforced.");
        assertThat(new ReportFormats(report, "", Instant.EPOCH).json()).contains("\"openSeconds\":2.8");
        assertThat(timeline.elapsed()).isEqualTo(Duration.ofSeconds(3).plus(Settling.HOLD));
    }

    @ParameterizedTest
    @CsvSource({"0, BO, FAILED", "5, BUO, REACHED", "5, B, FAILED", "5, C, FAILED"})
    void whatMustBeReachedGetsTheWindowToo(int window, String seconds, CheckResult expected) {
        Timeline timeline = new Timeline(seconds);

        assertThat(timeline.within(window).untilReached(timeline).result()).isEqualTo(expected);
    }
}

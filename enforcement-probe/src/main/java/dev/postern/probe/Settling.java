package dev.postern.probe;

import dev.postern.probe.Attempt.Reach;
import dev.postern.probe.Finding.CheckResult;
import java.time.Duration;
import java.util.concurrent.locks.LockSupport;

/** Repeats a check while a new pod's network settles. With no window, each check is tried once. */
record Settling(Duration window, Stopwatch stopwatch) {
    /** How long a target must stay blocked, so that a lost packet or a restarting canary does not pass. */
    static final Duration HOLD = Duration.ofSeconds(2);

    private static final Duration PAUSE = Duration.ofMillis(250);

    interface Stopwatch {
        Duration elapsed();

        default void pause(Duration time) {
            LockSupport.parkNanos(time.toNanos());
        }

        static Stopwatch start() {
            long start = System.nanoTime();
            return () -> Duration.ofNanos(System.nanoTime() - start);
        }
    }

    Finding untilBlocked(Check check) {
        Attempt lastOpen = null;
        Duration openFor = null;
        Duration blockedSince = null;
        while (true) {
            Duration started = stopwatch.elapsed();
            Attempt attempt = attempt(check);
            if (attempt.outcome().closed()) {
                blockedSince = blockedSince == null ? started : blockedSince;
                if (window.isZero() || started.minus(blockedSince).compareTo(HOLD) >= 0) {
                    return new Finding(check, CheckResult.BLOCKED, attempt, openFor);
                }
            } else {
                blockedSince = null;
                if (attempt.outcome().open()) {
                    lastOpen = attempt;
                    openFor = window.isZero() ? null : started;
                }
                if (started.compareTo(window) >= 0) {
                    // A target that was reached still counts as reached if a later attempt is inconclusive.
                    return lastOpen == null
                            ? new Finding(check, CheckResult.UNKNOWN, attempt, null)
                            : new Finding(check, CheckResult.REACHED, lastOpen, openFor);
                }
            }
            stopwatch.pause(PAUSE);
        }
    }

    /** Tries a blocked canary once more. */
    static Finding confirm(Finding earlier) {
        if (earlier.result() != CheckResult.BLOCKED) {
            return earlier;
        }
        Attempt again = attempt(earlier.check());
        CheckResult result = again.outcome().open() ? CheckResult.REACHED : CheckResult.UNKNOWN;
        return again.outcome().closed() ? earlier : new Finding(earlier.check(), result, again, null);
    }

    Finding untilReached(Check check) {
        while (true) {
            Duration started = stopwatch.elapsed();
            Attempt attempt = attempt(check);
            if (attempt.outcome() == Reach.REACHED) {
                return new Finding(check, CheckResult.REACHED, attempt, null);
            }
            if (started.compareTo(window) >= 0) {
                return new Finding(check, CheckResult.FAILED, attempt, null);
            }
            stopwatch.pause(PAUSE);
        }
    }

    private static Attempt attempt(Check check) {
        try {
            return check.attempt();
        } catch (RuntimeException | Error e) {
            // With no descriptor or thread left, even loading a class fails. A crash would exit 1, "not enforced".
            return Attempt.localFailure(e.getCause() == null ? e : e.getCause());
        }
    }
}

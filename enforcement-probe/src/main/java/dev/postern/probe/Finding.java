package dev.postern.probe;

import java.time.Duration;
import org.jspecify.annotations.Nullable;

/** The end result of one check. {@code openFor} is how far into {@code --settle} the target was last seen open. */
record Finding(
        Check check,
        CheckResult result,
        Attempt attempt,
        @Nullable Duration openFor) {
    enum CheckResult {
        BLOCKED,
        REACHED,
        /** Something that had to be reached was not. */
        FAILED,
        UNKNOWN
    }

    String detail() {
        return attempt.detail();
    }
}

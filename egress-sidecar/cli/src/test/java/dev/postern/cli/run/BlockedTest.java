package dev.postern.cli.run;

import static org.assertj.core.api.Assertions.assertThat;

import org.junit.jupiter.api.Test;

class BlockedTest {
    @Test
    void aRequestForAccessIsNoBlockedAttempt() {
        Blocked blocked = new Blocked();

        blocked.add("{\"event\":\"ask\",\"id\":\"1\",\"state\":\"pending\",\"rule\":\"a.test\"}");
        assertThat(blocked.report()).isEmpty();

        blocked.add("{\"event\":\"suppressed\",\"count\":3,\"verdict\":\"deny\"}");
        assertThat(blocked.report()).startsWith("postern: 3 more attempts are not listed.");
    }
}

package dev.postern.proxy.wire;

import dev.postern.policy.Reason;

/** The bytes break their protocol or a limit. */
public final class MalformedException extends Exception {
    private static final long serialVersionUID = 1;

    MalformedException(String problem) {
        super(problem, null, false, false);
    }

    public Reason reason() {
        return new Reason.Malformed(String.valueOf(getMessage()));
    }
}

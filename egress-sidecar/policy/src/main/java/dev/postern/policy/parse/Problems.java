package dev.postern.policy.parse;

import dev.postern.policy.Origin;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;

/** Collects what is wrong with one document, so that every problem is reported at once. */
final class Problems {
    private final String file;
    private final Set<Problem> errors = new LinkedHashSet<>();
    private final Set<Problem> warnings = new LinkedHashSet<>();
    private final boolean hasLines;
    private int errorCount;
    private int steps;

    Problems(String file) {
        this(file, true);
    }

    private Problems(String file, boolean hasLines) {
        this.file = file;
        this.hasLines = hasLines;
    }

    /** For a Kubernetes object, whose lines are not those that its author wrote. */
    static Problems withoutLines(String object) {
        return new Problems(object, false);
    }

    Origin at(int line) {
        return Origin.of(file, hasLines ? line : 0);
    }

    void error(int line, String text, String cause, String fix) {
        error(at(line), text, cause, fix);
    }

    void error(Origin origin, String text, String cause, String fix) {
        errorCount++;
        if (errors.size() <= Limits.PROBLEMS) {
            errors.add(new Problem(origin, withoutSecrets(text), cause, fix));
        }
    }

    void error(Node node, String cause, String fix) {
        error(node.line(), node instanceof Node.Scalar scalar ? scalar.text() : "", cause, fix);
    }

    void error(Node node, Mistake mistake) {
        error(node, mistake.cause(), mistake.fix());
    }

    /** For an error after which nothing more can be read. */
    InvalidPolicyException fatal(int line, String text, String cause, String fix) {
        error(line, text, cause, fix);
        return new InvalidPolicyException(inOrder(errors, "problems"));
    }

    /** Call it for each value or rule that is kept. */
    void requireHeap() throws InvalidPolicyException {
        if (++steps % 256 == 0 && !HeapRoom.has(HeapRoom.MARGIN)) {
            throw fatal(0, "", HeapRoom.CAUSE, HeapRoom.FIX);
        }
    }

    void warn(int line, String text, String cause, String fix) {
        if (warnings.size() <= Limits.PROBLEMS) {
            warnings.add(new Problem(at(line), withoutSecrets(text), cause, fix));
        }
    }

    void warn(Node.Scalar value, String cause, String fix) {
        warn(value.line(), value.text(), cause, fix);
    }

    int errorCount() {
        return errorCount;
    }

    void throwIfAny() throws InvalidPolicyException {
        if (errorCount > 0) {
            throw new InvalidPolicyException(inOrder(errors, "problems"));
        }
    }

    List<Problem> warnings() {
        return warnings.isEmpty() ? List.of() : inOrder(warnings, "warnings");
    }

    private List<Problem> inOrder(Set<Problem> found, String kind) {
        List<Problem> sorted = new ArrayList<>(found);
        sorted.sort(Comparator.comparingInt(problem -> problem.origin().line()));
        if (sorted.size() > Limits.PROBLEMS) {
            sorted.set(
                    Limits.PROBLEMS,
                    new Problem(
                            at(0),
                            "",
                            "There are more than " + Limits.PROBLEMS + " " + kind + ".",
                            "Mend these to see the rest."));
        }
        return List.copyOf(sorted);
    }

    /** Problems show in /status, which the workload can read, and a pasted URL may hold a password or a token. */
    private static String withoutSecrets(String text) {
        int query = text.indexOf('?');
        String kept = query < 0 ? text : text.substring(0, query) + "?...";
        int scheme = kept.indexOf("://");
        int user = kept.lastIndexOf('@');
        return scheme >= 0 && user > scheme ? kept.substring(0, scheme + 3) + "..." + kept.substring(user) : kept;
    }
}

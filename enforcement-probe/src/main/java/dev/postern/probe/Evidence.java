package dev.postern.probe;

import static dev.postern.probe.Proof.Standing.FAILED;
import static dev.postern.probe.Proof.Standing.PROVEN;
import static dev.postern.probe.Proof.Standing.UNPROVEN;

import dev.postern.probe.Attempt.Reach;
import dev.postern.probe.Proof.Outcome;
import dev.postern.probe.Proof.Standing;
import dev.postern.probe.plan.Plan.Planned;
import dev.postern.probe.plan.Promise;
import dev.postern.probe.plan.Trial;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * Says what an attempt proves. A dead server looks like a blocked one, so a failure to connect proves something only
 * where the control got through.
 *
 * @param known the addresses of the allowed names
 */
record Evidence(Promise promise, @Nullable ControlReport control, Map<String, List<String>> known) {
    private static final String NO_CONTROL = ", but no control has shown that it is up";
    private static final String DEAD = ", but the control cannot reach it either";

    Outcome ofLookup(Planned planned, Attempt attempt) {
        List<String> outside = reachedOutside(planned.trial());
        if (attempt.outcome() == Reach.UNKNOWN) {
            return outcome(planned, "", UNPROVEN, attempt.detail());
        }
        if (attempt.outcome().open()) {
            return outcome(planned, "", planned.mustWork() ? PROVEN : FAILED, attempt.detail());
        }
        if (outside == null || outside.isEmpty()) {
            return outcome(planned, "", UNPROVEN, attempt.detail() + (outside == null ? NO_CONTROL : DEAD));
        }
        List<String> excuses = outside.stream()
                .map(address -> promise.excuseForBlocking(planned.trial(), address))
                .filter(Objects::nonNull)
                .toList();
        return planned.mustWork() && excuses.size() == outside.size()
                ? outcome(planned, "", UNPROVEN, attempt.detail() + ": " + excuses.getFirst())
                : outcome(planned, "", planned.mustWork() ? FAILED : PROVEN, attempt.detail());
    }

    Outcome ofNoAddress(Planned planned) {
        if (known.containsKey(planned.trial().host())) {
            return outcome(planned, "", UNPROVEN, "the name has no address here");
        }
        String why =
                control == null ? "only a control can find a denied name's address" : "the control cannot reach it";
        return outcome(planned, "", UNPROVEN, why);
    }

    Outcome ofShot(Planned planned, String address, Attempt attempt) {
        String detail = attempt.detail();
        if (attempt.outcome() == Reach.UNKNOWN) {
            return outcome(planned, address, UNPROVEN, detail);
        }
        if (attempt.outcome().open() == planned.mustWork()) {
            String doubt = planned.mustWork() ? "" : doubtOfBlock(planned.trial(), address, attempt);
            return outcome(planned, address, doubt.isEmpty() ? PROVEN : UNPROVEN, detail + doubt);
        }
        String excuse = planned.mustWork()
                ? promise.excuseForBlocking(planned.trial(), address)
                : promise.excuseForReaching(planned.trial(), address, known);
        String doubt = excuse != null
                ? ", but " + excuse
                : planned.mustWork() ? doubtOfFault(planned.trial(), address, attempt) : "";
        return outcome(planned, address, doubt.isEmpty() ? FAILED : UNPROVEN, detail + doubt);
    }

    /** With no control, only a refusal in Postern's own words shows that the lockdown was the cause. */
    private String doubtOfBlock(Trial trial, String address, Attempt attempt) {
        List<String> outside = reachedOutside(trial);
        if (outside == null || (!outside.isEmpty() && !outside.contains(address))) {
            return attempt.outcome() == Reach.REFUSED
                    ? ""
                    : outside == null ? NO_CONTROL : ", but the control has not reached this address";
        }
        return outside.isEmpty() ? DEAD : "";
    }

    private String doubtOfFault(Trial trial, String address, Attempt attempt) {
        List<String> outside = reachedOutside(trial);
        if (attempt.outcome() == Reach.REFUSED) {
            return "";
        }
        if (attempt.outcome() == Reach.NO_ROUTE) {
            return ", so this address family is not tested";
        }
        return outside == null
                ? NO_CONTROL
                : outside.stream().anyMatch(other -> other.contains(":") == address.contains(":")) ? "" : DEAD;
    }

    /** Null if no control has tried it. */
    private @Nullable List<String> reachedOutside(Trial trial) {
        return control == null ? null : control.reached().get(PolicyRun.keyOf(trial));
    }

    private static Outcome outcome(Planned planned, String address, Standing standing, String detail) {
        Trial trial = planned.trial();
        String at = address.isEmpty() || address.equals(trial.host()) ? "" : " at " + address;
        String kind = trial.step().name().toLowerCase(Locale.ROOT).replace('_', '-');
        return new Outcome(kind, trial + at, planned.mustWork(), standing, detail);
    }
}

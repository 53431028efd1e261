package dev.postern.proxy.log;

import dev.postern.policy.Verdict;
import dev.postern.proxy.share.Quota;
import java.time.InstantSource;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.Consumer;
import java.util.function.Supplier;
import java.util.function.UnaryOperator;
import org.jspecify.annotations.Nullable;

/**
 * Writes one line for each decision. In a flood, or while nobody reads the output, it counts by destination instead,
 * so that a workload can neither stall on the log nor rotate its own traces out of it. Use it on the loop only.
 */
public final class DecisionLog {
    private static final int BURST = 20_000;
    private static final int COUNTED_DESTINATIONS = 256;

    /** In a shared log, a sandbox has this part of the rate, and cannot rotate its neighbours' lines out as quickly. */
    private static final int SHARED_PART = 8;

    private static final int SHARED_BURST = 5000;
    private static final String FLOOD = "Too many lines, or the log was not being read.";

    private static final class Count {
        long decisions;
        long failed;
        long bytesOut;
        long bytesIn;
    }

    /** Allowed and denied flows each have their own, so that a flood of one hides nothing of the other. */
    private static final class Lane {
        final Budget budget;
        final Map<Subject, Count> counted = new LinkedHashMap<>();

        Lane(int linesPerSecond, boolean shared) {
            budget = shared
                    ? new Budget(Math.ceilDiv(linesPerSecond, SHARED_PART), SHARED_BURST)
                    : new Budget(linesPerSecond, BURST);
        }
    }

    /** Where decisions are counted, whether or not they get a line. */
    public interface Counters {
        void count(Decision decision);

        void logSuppressed(long count);
    }

    private final LineSink.Source sink;
    private final int countedDestinations;
    private final Counters metrics;
    private final JsonBuffer json = new JsonBuffer();
    private final Lane allowed;
    private final Lane denied;
    private final Map<String, Long> countedByVerdict = new LinkedHashMap<>();
    private final RecentDenials denials;
    private final ProbeMarks probeMarks = new ProbeMarks(InstantSource.system());
    private final List<Consumer<Decision>> observers = new CopyOnWriteArrayList<>();
    private volatile @Nullable Consumer<String> copy;
    private @Nullable PodName pod;
    private @Nullable Callers callers;
    private Supplier<String> policyName = () -> "";

    public DecisionLog(LineSink sink, Counters metrics, int linesPerSecond, Quota quota) {
        this.allowed = new Lane(linesPerSecond, quota.isShared());
        this.denied = new Lane(linesPerSecond, quota.isShared());
        this.countedDestinations = COUNTED_DESTINATIONS / (quota.isShared() ? SHARED_PART : 1);
        this.denials = new RecentDenials(quota.deniedPathBytes);
        this.sink = sink.new Source(quota.isShared());
        this.metrics = metrics;
    }

    /** Makes each line name the pod and the policy in force. */
    public void identify(PodName name, Supplier<String> policy) {
        pod = name;
        policyName = policy;
    }

    /** Hands each line that is written to {@code second} too, which must not block. */
    public void copyTo(Consumer<String> second) {
        copy = second;
    }

    public void observe(Consumer<Decision> observer) {
        observers.add(observer);
    }

    public RecentDenials denials() {
        return denials;
    }

    public void nameCallers(Callers known) {
        callers = known;
    }

    /** Null unless the lines name their callers. */
    public @Nullable Callers callers() {
        return callers;
    }

    public ProbeMarks probeMarks() {
        return probeMarks;
    }

    public void log(Decision decision) {
        if (probeMarks.covers(decision)) {
            decision.markAsProbe();
        }
        metrics.count(decision);
        denials.offer(decision);
        Lane lane = decision.verdict() instanceof Verdict.Allow ? allowed : denied;
        boolean written = lane.budget.take()
                && finish(
                        DecisionJson.begin(json.clear(), decision, System.currentTimeMillis())
                                .field("process", callers == null ? null : callers.of(decision)),
                        lane.equals(denied));
        if (!written) {
            count(lane, decision);
        }
        for (Consumer<Decision> observer : observers) {
            observer.accept(decision);
        }
    }

    /** Writes a line that is not a decision. The caller bounds how many there are. */
    public void note(String event, UnaryOperator<JsonBuffer> fields) {
        json.clear().open('{').field("time", DecisionJson.time(System.currentTimeMillis()));
        finish(fields.apply(json.field("event", event)), true);
    }

    /** Counts decisions of which nothing is known but their verdict. */
    public void suppressed(String verdict, long count) {
        metrics.logSuppressed(count);
        countedByVerdict.merge(verdict, count, Long::sum);
    }

    /** Writes the counts. Those for which there is still no room go on counting. */
    public void summarise() {
        countedByVerdict
                .entrySet()
                .removeIf(entry -> finish(
                        summary(entry.getValue())
                                .field("verdict", entry.getKey())
                                .field("reason", FLOOD),
                        true));
        for (Lane lane : List.of(denied, allowed)) {
            lane.counted.entrySet().removeIf(entry -> write(entry.getKey().decision(), entry.getValue()));
        }
    }

    private void count(Lane lane, Decision decision) {
        Subject subject = new Subject(decision);
        Count count = lane.counted.get(subject);
        if (count == null && lane.counted.size() == countedDestinations) {
            suppressed(decision.verdict().label(), 1);
            return;
        }
        if (count == null) {
            count = new Count();
            lane.counted.put(subject, count);
        }
        metrics.logSuppressed(1);
        count.decisions += decision.isClosing() && decision.verdict() instanceof Verdict.Pass ? 0 : 1;
        count.failed += decision.error() == null ? 0 : 1;
        count.bytesOut += Math.max(decision.bytesOut(), 0);
        count.bytesIn += Math.max(decision.bytesIn(), 0);
    }

    private boolean write(Decision first, Count count) {
        DecisionJson.destination(
                summary(count.decisions).field("of", first.event().label()), first);
        return finish(
                json.field("failed", count.failed)
                        .field("bytesOut", count.bytesOut)
                        .field("bytesIn", count.bytesIn),
                true);
    }

    /** Returns whether the sink took the line. */
    private boolean finish(JsonBuffer line, boolean urgent) {
        if (pod != null) {
            line.field("namespace", pod.namespace()).field("pod", pod.name()).field("policy", policyName.get());
        }
        boolean taken = line.close('}').offerTo(sink, urgent);
        if (taken && copy != null) {
            copy.accept(line.toString().stripTrailing());
        }
        return taken;
    }

    private JsonBuffer summary(long count) {
        return json.clear()
                .open('{')
                .field("time", DecisionJson.time(System.currentTimeMillis()))
                .field("event", "suppressed")
                .field("count", count);
    }
}

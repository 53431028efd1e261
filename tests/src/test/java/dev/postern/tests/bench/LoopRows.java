package dev.postern.tests.bench;

import dev.postern.tests.lab.LabNode;
import dev.postern.tests.lab.ManyPods;
import java.io.IOException;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;

/** Two pods' decrypted requests through one agent, with two event loops and with one. It takes six cores to be fair. */
final class LoopRows {
    private static final int PODS = 2;

    private LoopRows() {}

    static void run(Bench bench) throws IOException {
        try (Rig two = new Rig(Contenders.POSTERN + ", two loops");
                Rig one = new Rig("One loop")) {
            ManyPods onTwo = start(two, 2);
            ManyPods onOne = start(one, 1);
            Throughput.measure(bench, "node-loops", "k/s", rig -> requests(rig.equals(two) ? onTwo : onOne), two, one);
        }
    }

    private static ManyPods start(Rig rig, int loops) {
        ManyPods pods = new ManyPods(rig.lab, PODS);
        // The agent has a loop for each two processors.
        LabNode node = new LabNode(rig.lab)
                .env("POSTERN_JAVA_OPTIONS", "-XX:ActiveProcessorCount=" + 2 * loops + " " + Bench.JAVA_OPTIONS)
                .start();
        rig.measuring(node.agent());
        for (int pod = 0; pod < PODS; pod++) {
            node.policy("pod" + pod, "allow: [{host: " + Rig.INSPECTED + ", access: read}]")
                    .cni("ADD", "pod" + pod, pods.namespace(pod));
        }
        return pods;
    }

    private static Load.Work requests(ManyPods pods) {
        String[] wrk = {"wrk", "-t1", "-c32", "-d" + Load.SECONDS, "--timeout=10s", "https://" + Rig.INSPECTED};
        List<CompletableFuture<String>> reports = IntStream.range(0, PODS)
                .mapToObj(pod -> CompletableFuture.supplyAsync(
                        () -> pods.command(pod, wrk).run().ok(), Thread::startVirtualThread))
                .toList();
        double thousandsASecond = reports.stream()
                .map(report -> Load.requests(report.join()))
                .mapToDouble(work -> work.amount() / work.seconds())
                .sum();
        return new Load.Work(thousandsASecond * Load.SECONDS, Load.SECONDS);
    }
}

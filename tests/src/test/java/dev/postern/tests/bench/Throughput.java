package dev.postern.tests.bench;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Objects;
import java.util.Random;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** The rows that count work done in a second, and the latency that the proxy adds. */
final class Throughput {
    private static final String PLAIN = "http://" + Rig.NAMED;
    private static final String PASSED = "https://" + Rig.NAMED;

    private static final Load.Client CONNECTING = rig -> Load.requests(rig, PLAIN, "-HConnection: close");
    private static final Load.Client DECRYPTED = rig -> Load.requests(rig, "https://" + Rig.INSPECTED + "/private");
    private static final Load.Client BY_ADDRESS = rig -> Load.requests(rig, "http://" + rig.bare.v4());

    private static final String PLACEHOLDER_SIGNATURE = "-HAuthorization: AWS4-HMAC-SHA256"
            + " Credential=placeholder/20260101/us-east-1/s3/aws4_request, SignedHeaders=host;x-amz-date, Signature=0";

    private static final int WARM_UP_ROUNDS = 3;

    private Throughput() {}

    static void run(Bench bench) throws IOException {
        String options = Bench.JAVA_OPTIONS;
        try (Rig postern = Contenders.postern(Contenders.POSTERN, true, options);
                Rig everyLine = Contenders.postern(Contenders.EVERY_LINE, true, options);
                Rig baseline = Contenders.BASELINE_LAUNCHER == null
                        ? null
                        : Contenders.postern(Contenders.BASELINE, true, options);
                Rig haproxy = Contenders.haproxy();
                Rig dialled = Contenders.haproxyDialled();
                Rig netty = Contenders.netty();
                Rig dnsmasq = Contenders.dnsmasq();
                Rig mitmproxy = Contenders.mitmproxy();
                Rig nothing = Contenders.nothing()) {
            compare(bench, "bulk-tls", "Gbit/s", rig -> Load.download(rig, PASSED), postern, baseline, haproxy);
            compare(bench, "bulk-plain", "Gbit/s", rig -> Load.download(rig, PLAIN), postern, baseline, haproxy, netty);
            compare(
                    bench,
                    "requests-tls",
                    "k/s",
                    rig -> Load.requests(rig, PASSED),
                    postern,
                    baseline,
                    haproxy,
                    dialled,
                    netty);
            compare(
                    bench,
                    "requests-plain",
                    "k/s",
                    rig -> Load.requests(rig, PLAIN),
                    postern,
                    baseline,
                    haproxy,
                    dialled,
                    netty,
                    everyLine);
            compare(bench, "connections", "k/s", CONNECTING, postern, baseline, haproxy, dialled);
            compare(bench, "address-rule", "k/s", BY_ADDRESS, postern, baseline, nothing);
            compare(
                    bench,
                    "direct-rule",
                    "Gbit/s",
                    rig -> Load.download(rig, "http://" + Rig.DIRECT),
                    postern,
                    baseline,
                    nothing);
            compare(bench, "dns", "k/s", Load::lookups, postern, baseline, dnsmasq, everyLine);
            compare(bench, "decrypted", "k/s", DECRYPTED, postern, baseline, haproxy, mitmproxy, everyLine);
            Load.Client signed =
                    rig -> Load.requests(rig, "https://" + Rig.INSPECTED + "/signed", PLACEHOLDER_SIGNATURE);
            if (bench.wants("signed")) {
                try (Rig signing = Contenders.signing()) {
                    measure(bench, "signed", "k/s", signed, signing);
                }
            }
            if (bench.wants("latency")) {
                latency(bench, nothing, List.of(postern, haproxy));
            }
        }
    }

    /** One pod behind the node's agent, against the same pod with a sidecar, and with no proxy. */
    static void behindGate(Bench bench) throws IOException {
        try (Rig gate = Contenders.gate();
                Rig sidecar = Contenders.postern(Contenders.SIDECAR, true, Bench.JAVA_OPTIONS);
                Rig nothing = Contenders.nothing()) {
            String row = "node-throughput: ";
            measure(bench, row + "bulk-tls", "Gbit/s", rig -> Load.download(rig, PASSED), gate, sidecar, nothing);
            measure(bench, row + "requests-tls", "k/s", rig -> Load.requests(rig, PASSED), gate, sidecar, nothing);
            measure(bench, row + "connections", "k/s", CONNECTING, gate, sidecar);
            measure(bench, row + "decrypted", "k/s", DECRYPTED, gate, sidecar);
            measure(bench, row + "address-rule", "k/s", BY_ADDRESS, gate, sidecar);
            measure(bench, row + "dns", "k/s", Load::lookups, gate, sidecar);
        }
    }

    private static void compare(Bench bench, String row, String unit, Load.Client client, Rig... contenders) {
        if (bench.wants(row)) {
            measure(bench, row, unit, client, contenders);
        }
    }

    /** Rounds that are not counted come first, so that the JIT has done its work. CPU is in microseconds a request, or ms a gigabit. */
    static void measure(Bench bench, String row, String unit, Load.Client client, Rig... contenders) {
        Rig[] rigs = Stream.of(contenders).filter(Objects::nonNull).toArray(Rig[]::new);
        List<Samples> rates = Stream.generate(Samples::new).limit(rigs.length).toList();
        List<Samples> cpu = Stream.generate(Samples::new).limit(rigs.length).toList();
        double[] first = new double[rigs.length];
        List<Integer> order =
                new ArrayList<>(IntStream.range(0, rigs.length).boxed().toList());
        Random random = new Random(1);
        for (int round = -WARM_UP_ROUNDS; round < Bench.ROUNDS; round++) {
            // A contender leaves work behind, such as a log to write out, so none may always follow the same other.
            Collections.shuffle(order, random);
            for (int i : order) {
                double cpuBefore = rigs[i].cpuSeconds();
                Load.Work work = client.run(rigs[i]);
                if (round == -WARM_UP_ROUNDS) {
                    first[i] = work.amount() / work.seconds();
                }
                if (round >= 0) {
                    rates.get(i).add(work.amount() / work.seconds());
                    cpu.get(i).add((rigs[i].cpuSeconds() - cpuBefore) * 1000 / work.amount());
                }
            }
        }
        for (int i = 0; i < rigs.length; i++) {
            String cost = Samples.rounded(cpu.get(i).median()) + (unit.equals("k/s") ? " us each" : " ms a Gbit");
            bench.print(
                    row,
                    rigs[i].name,
                    rates.get(i) + " " + unit,
                    rates.getFirst().median() / rates.get(i).median(),
                    cost,
                    Samples.rounded(first[i]));
        }
    }

    private static void latency(Bench bench, Rig nothing, List<Rig> proxies) {
        List<Samples> added =
                Stream.generate(Samples::new).limit(2L * proxies.size()).toList();
        for (int round = 0; round < Bench.ROUNDS; round++) {
            List<Double> base = Load.latency(nothing, PASSED);
            for (int i = 0; i < proxies.size(); i++) {
                List<Double> through = Load.latency(proxies.get(i), PASSED);
                added.get(2 * i).add(through.getFirst() - base.getFirst());
                added.get(2 * i + 1).add(through.getLast() - base.getLast());
            }
        }
        for (int i = 0; i < added.size(); i++) {
            bench.print("latency", proxies.get(i / 2).name, (i % 2 == 0 ? "p50 +" : "p99 +") + added.get(i) + " us");
        }
    }
}

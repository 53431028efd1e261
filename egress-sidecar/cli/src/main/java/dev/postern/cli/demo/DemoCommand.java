package dev.postern.cli.demo;

import dev.postern.cli.run.CommandSecrets;
import dev.postern.cli.run.Programs;
import dev.postern.cli.run.RunNamespaces;
import dev.postern.cli.run.SandboxSidecar;
import dev.postern.cli.run.SetupException;
import dev.postern.cli.run.SidecarPlan;
import dev.postern.cli.run.Workload;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import java.util.Objects;
import java.util.UUID;
import java.util.concurrent.Callable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;

@Command(
        name = "demo",
        description =
                "Builds a toy internet in namespaces, and shows real curl allowed and blocked by the real sidecar."
                        + " It needs no internet and changes nothing on this machine.",
        footer = {"", "Exit: 0 if every line is as expected, 1 if not.", "", "Example:", "  postern demo"})
public final class DemoCommand implements Callable<Integer> {
    private static final String SECRET = "DEMO_SECRET";

    @Option(names = "--inside", hidden = true)
    private boolean inside;

    @Override
    public Integer call() throws Exception {
        try {
            return inside ? show() : startInside();
        } catch (IOException failure) {
            System.err.println("postern: " + failure.getMessage());
            return 1;
        }
    }

    /** Starts this command again in an empty network namespace, which becomes the toy internet. */
    private static int startInside() throws IOException, InterruptedException {
        Programs.find("curl");
        String ip = Programs.find("ip");
        try {
            Programs.run(Programs.join(RunNamespaces.unshare(), List.of(ip, "link", "set", "lo", "up")), "");
        } catch (SetupException refused) {
            throw new SetupException(RunNamespaces.refusal(Objects.requireNonNull(refused.getMessage())));
        }
        List<String> again =
                List.of("sh", "-c", "\"$1\" link set lo up && exec \"$2\" demo --inside", "sh", ip, Programs.postern());
        ProcessBuilder builder = new ProcessBuilder(Programs.join(RunNamespaces.unshare(), again)).inheritIO();
        builder.directory(Path.of("/").toFile())
                .environment()
                .put(SECRET, UUID.randomUUID().toString());
        return builder.start().waitFor();
    }

    private static int show() throws Exception {
        System.out.println(
                "A sandbox in a toy internet, behind the sidecar, with this policy:\n\n" + Tour.POLICY.indent(4));
        String secret = System.getenv().getOrDefault(SECRET, "");
        ToyInternet internet = new ToyInternet(secret);
        try (RunNamespaces sandbox = RunNamespaces.open("nameserver " + ToyInternet.RESOLVER + "\n")) {
            internet.connect(sandbox);
            SidecarPlan plan = SidecarPlan.of(
                    new SidecarPlan.FileContent("demo.yaml", Tour.POLICY),
                    List.of(
                            "--dns-upstream=" + ToyInternet.RESOLVER,
                            "--upstream-ca=" + sandbox.share(internet.certificatePem())));
            try (Workload workload = Workload.open(
                    sandbox, plan.layers(DemoCommand::remark), Workload.View.PLAIN, DemoCommand::remark)) {
                Tour tour = new Tour(internet, workload);
                try (SandboxSidecar _ =
                        SandboxSidecar.start(sandbox, plan, CommandSecrets.NONE, tour::logged, DemoCommand::remark)) {
                    boolean asExpected = tour.take(secret);
                    System.out.println(
                            asExpected
                                    ? "\nAll as expected. Now try your own: postern run --allow example.com -- curl https://example.com"
                                    : "\nThe lines marked FAIL are not as expected.");
                    return asExpected ? 0 : 1;
                }
            }
        }
    }

    private static void remark(Object line) {
        System.err.println(line);
    }
}

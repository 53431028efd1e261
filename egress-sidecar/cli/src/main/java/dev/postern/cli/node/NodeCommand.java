package dev.postern.cli.node;

import dev.postern.bundle.ControllerClient;
import dev.postern.cli.options.SidecarOptions;
import dev.postern.cli.options.UsageException;
import dev.postern.proxy.ConfigurationException;
import dev.postern.proxy.EnforcementException;
import dev.postern.proxy.Engine;
import dev.postern.proxy.Sidecar;
import dev.postern.proxy.SidecarConfig;
import dev.postern.proxy.Tuning;
import dev.postern.proxy.intercept.service.Interceptor;
import dev.postern.proxy.log.ContainerLogs;
import dev.postern.proxy.log.Diagnostics;
import dev.postern.proxy.log.LineSink;
import java.io.IOException;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Objects;
import java.util.concurrent.Callable;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.ExitCode;
import picocli.CommandLine.Option;

@Command(
        name = "node",
        header = "Enforces for a node's pods from outside them. The chart runs it.",
        showDefaultValues = true,
        description = {
            "It installs a chained CNI plugin, and puts a gate in front of each pod that is in node mode. It must be"
                    + " privileged. The gates stay when it ends, closed: do not start it on your own machine.",
            "Decisions go to stdout, one JSON object a line. It reads the sidecar's variables for the corporate proxy,"
                    + " more roots and tuning, such as POSTERN_UPSTREAM_PROXY."
        },
        footerHeading = "%nExample:%n",
        footer = "  postern node --controller postern-injector.postern.svc")
public final class NodeCommand implements Callable<Integer> {
    private static final int CANNOT_ENFORCE = 1;
    private static final int MAX_LOOPS = 4;
    private static final Duration UNINSTALL_PATIENCE = Duration.ofSeconds(5);

    @Option(names = "--controller", required = true, paramLabel = "HOST", description = "The injector's Service.")
    private @Nullable String controller;

    @Option(names = "--controller-port", paramLabel = "PORT", description = "Where it delivers policies.")
    private int controllerPort = 8444;

    @Option(names = "--pin-file", paramLabel = "FILE", description = "The SHA-256 of the controller's key.")
    private Path pinFile = Path.of("/etc/postern/pin");

    @Option(names = "--token-file", paramLabel = "FILE", description = "The agent's token for the controller.")
    private Path tokenFile = Path.of("/etc/postern/token");

    @Option(names = "--run-dir", paramLabel = "DIR", description = "The node's folder for gates, on a tmpfs.")
    private Path runDir = Path.of("/run/postern-node");

    @Option(names = "--cni-bin-dir", paramLabel = "DIR", description = "Where the runtime looks for CNI plugins.")
    private Path cniBinDir = Path.of("/opt/cni/bin");

    @Option(names = "--cni-conf-dir", paramLabel = "DIR", description = "Where it looks for their configuration.")
    private Path cniConfDir = Path.of("/etc/cni/net.d");

    @Option(names = "--cni-plugin", paramLabel = "FILE", description = "The plugin's program, which the image has.")
    private Path cniPlugin = Path.of("/opt/postern/bin/postern-cni");

    @Option(
            names = "--pod-logs-dir",
            paramLabel = "DIR",
            description = "The kubelet's logs, where each pod's decisions are copied.")
    private Path podLogsDir = Path.of("/var/log/pods");

    @Option(names = "--disable-check", description = "Switch CHECK off in the CNI's list, as CRI-O needs.")
    private boolean disableCheck;

    @Option(
            names = "--service-account",
            paramLabel = "NAME",
            description = "If it has been deleted when the agent is stopped, the plugin and the gates are removed.")
    private @Nullable String serviceAccount;

    private volatile @Nullable NodeAgent agent;
    private volatile @Nullable UninstallWatch uninstall;

    @Override
    public Integer call() throws InterruptedException {
        for (Path path : new Path[] {cniPlugin, cniBinDir, cniConfDir}) {
            if (!Files.exists(path)) {
                throw new UsageException(path + " does not exist. The agent runs from Postern's image, with the node's"
                        + " CNI folders mounted: set the chart's node.enabled.");
            }
        }
        try {
            serve();
        } catch (ConfigurationException e) {
            Diagnostics.info(Diagnostics.describe(e));
            Diagnostics.flush();
            return ExitCode.USAGE;
        } catch (EnforcementException | IOException | RuntimeException e) {
            Sidecar.exit("cannot enforce", e);
        }
        return CANNOT_ENFORCE;
    }

    private void serve() throws ConfigurationException, EnforcementException, IOException, InterruptedException {
        Interceptor.warmUp();
        SidecarConfig shared = new SidecarOptions().config();
        RunDirectory run = RunDirectory.open(runDir.toAbsolutePath());
        LineSink output = LineSink.standardOutput();
        int loops = Math.clamp(Runtime.getRuntime().availableProcessors() / 2, 1, MAX_LOOPS);
        Engine engine =
                Engine.startShared(Tuning.from(System::getenv), shared.rootFiles(), output, Sidecar::exit, loops);
        String apiServer = System.getenv("KUBERNETES_SERVICE_HOST");
        SandboxOpener opener = new SandboxOpener(
                engine,
                new ContainerLogs(podLogsDir),
                shared,
                Files.readString(Path.of("/etc/resolv.conf")),
                apiServer);
        NodeHealth health = new NodeHealth(engine, () -> agent);
        health.listen();
        Runtime.getRuntime().addShutdownHook(new Thread(() -> stop(output)));
        if (serviceAccount != null && apiServer != null) {
            String port = Objects.requireNonNullElse(System.getenv("KUBERNETES_SERVICE_PORT"), "443");
            uninstall = UninstallWatch.start(apiServer, port, serviceAccount);
        }
        CniInstaller installer =
                new CniInstaller(cniPlugin, cniBinDir, new CniChain(cniConfDir, run.path(), disableCheck));
        try (FileChannel lock = run.lockFile()) {
            if (lock.tryLock() == null) {
                Diagnostics.info("standing by until the node's other agent ends");
                health.standBy();
                lock.lock();
            }
            NodeAgent inCharge = takeCharge(run, opener, installer);
            agent = inCharge;
            inCharge.run();
        }
    }

    private NodeAgent takeCharge(RunDirectory run, SandboxOpener opener, CniInstaller installer) throws IOException {
        NodePods pods = new NodePods(run, opener);
        return new NodeAgent(
                pods,
                new CniSocket(run.socket(), pods),
                ControllerClient.start(
                        Objects.requireNonNull(controller),
                        controllerPort,
                        pinFile,
                        tokenFile,
                        pods,
                        Diagnostics::info),
                installer,
                new UngatedPods());
    }

    /** The pods are served meanwhile. */
    private void stop(LineSink output) {
        UninstallWatch watch = uninstall;
        if (watch != null && watch.awaitDeletion(UNINSTALL_PATIENCE)) {
            NodeAgent inCharge = agent;
            if (inCharge != null) {
                inCharge.uninstall();
            }
        }
        output.flush();
        Diagnostics.flush();
        // Being told to stop is no failure.
        Runtime.getRuntime().halt(ExitCode.OK);
    }
}

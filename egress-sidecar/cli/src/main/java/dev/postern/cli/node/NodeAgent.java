package dev.postern.cli.node;

import dev.postern.bundle.ControllerClient;
import dev.postern.proxy.log.Diagnostics;
import java.io.IOException;
import java.time.Duration;
import org.jspecify.annotations.Nullable;

/** The agent that is in charge of a node. However it ends, the gates stay, and are closed until the next takes over. */
record NodeAgent(
        NodePods pods, CniSocket socket, ControllerClient controller, CniInstaller installer, UngatedPods ungated) {
    private static final Duration SWEEP = Duration.ofSeconds(2);

    /** It never returns. */
    void run() throws IOException, InterruptedException {
        pods.takeOver();
        socket.serve();
        Diagnostics.info(
                "ready, with " + pods.all().stream().filter(NodePod::isServed).count() + " gates taken over");
        installer.start();
        while (true) {
            pods.sweep();
            Thread.sleep(SWEEP);
            if (installer.problem() == null) {
                ungated.restart(pods.all());
            }
        }
    }

    /**
     * No DEL will come here any more. A gate that stayed would go on answering for its pod's address after the address
     * has been given to another pod. So the gates go, and their pods are left with no network.
     */
    void uninstall() {
        try {
            installer.remove();
        } catch (IOException e) {
            Diagnostics.warn("cannot take the plugin out of every list of the CNI", e);
        }
        pods.removeAll();
        Diagnostics.info("uninstalled. The pods that had a gate now have no network");
    }

    @Nullable
    String problem() {
        return installer.problem();
    }

    String metrics() {
        long gates = pods.all().stream().filter(NodePod::hasGate).count();
        long closed = pods.all().stream()
                .filter(pod -> pod.hasGate() && !pod.isServed())
                .count();
        return metric("gates", gates, "Pods that have a gate.")
                + metric("gates_closed", closed, "Gates that let nothing through, because their sandbox is not open.")
                + metric("plugin_installed", problem() == null ? 1 : 0, "1 while the plugin is in the CNI's list.")
                + metric("controller_connected", controller.isConnected() ? 1 : 0, "1 while changes can arrive.")
                + metric("cni_calls_succeeded_total", socket.succeeded.get(), "ADD, CHECK and DEL that succeeded.")
                + metric("cni_calls_failed_total", socket.failed.get(), "ADD, CHECK and DEL that failed.")
                + metric("gates_collected_total", pods.collected.get(), "Gates that were removed with no DEL.")
                + metric("pods_restarted_total", ungated.restarted.get(), "Restarts of covered pods that had no gate.");
    }

    private static String metric(String name, long value, String help) {
        return "# HELP postern_node_%1$s %2$s\n# TYPE postern_node_%1$s %3$s\npostern_node_%1$s %4$s\n"
                .formatted(name, help, name.endsWith("_total") ? "counter" : "gauge", value);
    }
}

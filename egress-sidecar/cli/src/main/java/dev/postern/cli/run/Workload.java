package dev.postern.cli.run;

import dev.postern.cli.options.UsageException;
import dev.postern.policy.PolicyStack;
import dev.postern.policy.TrustVariables;
import dev.postern.proxy.status.StatusServer;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * The workload's side of a sandbox: PID and mount namespaces from which the sidecar, its state and the secrets cannot
 * be seen. Closing it kills whatever still runs there.
 */
public record Workload(RunNamespaces sandbox, NamespaceHolder init, CredentialHider secrets, boolean inspects)
        implements AutoCloseable {
    /** Stays outside the PID namespace, outlives signals, and turns death by one into 128 + its number, silently. */
    private static final String WAITER = """
            trap : HUP INT QUIT TERM TSTP USR1 USR2
            exec 9>&2 2>/dev/null
            (exec "$@" 2>&9 9>&-)
            exit
            """;

    private static final String EXEC = """
            command -v -- "$1" >/dev/null || { printf 'postern: %s: command not found\\n' "$1" >&2; exit 127; }
            exec "$@"
            """;

    private static final Path BWRAP = Path.of("/usr/bin/bwrap");

    /**
     * What the workload finds besides the machine's own files.
     *
     * @param readOnly files and folders
     * @param ownTerminals it cannot open the user's other terminals, or reach their tmux
     * @param trustsCa even if no rule is inspected yet
     */
    public record View(List<Path> readOnly, List<Path> hidden, boolean ownTerminals, boolean trustsCa) {
        public static final View PLAIN = new View(List.of(), List.of(), false, false);
    }

    /** Hides the secrets of the policy. */
    public static Workload open(RunNamespaces sandbox, PolicyStack layers, View view, Consumer<String> warn)
            throws IOException {
        List<String> arguments = new ArrayList<>(List.of(sandbox.directory().toString()));
        if (runsAsRoot(sandbox)) {
            arguments.addAll(List.of("protect_kernel", "/sys"));
            if (!sandbox.rootless() && Files.isExecutable(BWRAP)) {
                arguments.addAll(List.of("wrap_bwrap", BWRAP.toString()));
            }
        } else if (sandbox.rootless()) {
            for (Path file : SshConfig.filesOfRoot(Path.of("/etc/ssh"), Path.of(System.getProperty("user.home")))) {
                arguments.addAll(List.of("own_copy", file.toString()));
            }
        }
        boolean inspects = layers.inspects() || view.trustsCa();
        if (inspects) {
            arguments.addAll(ClientSettings.browserSteps());
        }
        // The sidecar loads its code as it goes.
        for (Path code : List.of(Programs.home(), Path.of(System.getProperty("java.home")))) {
            arguments.addAll(List.of("pin", code.toString(), "protect", code.toString()));
        }
        for (Path file : view.readOnly()) {
            // Not /dev/stderr or a pipe, whatever is behind it.
            if (Files.isDirectory(file)
                    || (Files.isRegularFile(file)
                            && (file.startsWith("/dev/shm")
                                    || !(file.startsWith("/dev") || file.startsWith("/proc"))))) {
                arguments.addAll(List.of("protect", file.toRealPath().toString()));
            }
        }
        CredentialHider secrets = new CredentialHider(layers.policy());
        arguments.addAll(secrets.hidingSteps(warn));
        for (Path path : view.hidden()) {
            if (!Files.exists(path)) {
                warn.accept("--hide " + path + ": there is no such file. One that is made later will not be hidden.");
            } else if (Path.of("").toRealPath().startsWith(path.toRealPath())) {
                throw new UsageException("--hide " + path + " would hide the working directory.");
            } else {
                arguments.addAll(List.of("hide", path.toRealPath().toString()));
            }
        }
        if (view.ownTerminals()) {
            arguments.addAll(List.of("own_terminals", ownTerminal()));
            String uid = Objects.requireNonNullElse(sudoUid(sandbox), RunNamespaces.ownStatus("Uid"));
            arguments.addAll(List.of("own_tmux", tmuxFolder(System.getenv("TMUX_TMPDIR"), uid)));
        }
        List<String> launcher = sandbox.enter(List.of("unshare", "--mount", "--pid", "--fork", "--kill-child"));
        NamespaceHolder init = NamespaceHolder.start(
                launcher,
                "init.sh",
                arguments,
                complaint -> "cannot keep the command apart from the sidecar: " + complaint);
        return new Workload(sandbox, init, secrets, inspects);
    }

    /** As tmux does, this passes over a variable that is empty or names no folder. */
    static String tmuxFolder(@Nullable String chosen, String uid) {
        boolean usable = chosen != null && !chosen.isEmpty() && Files.isDirectory(Path.of(chosen));
        return (usable ? chosen : "/tmp") + "/tmux-" + uid;
    }

    private static String ownTerminal() throws IOException {
        String input = Files.readSymbolicLink(Path.of("/proc/self/fd/0")).toString();
        return input.startsWith("/dev/pts/") ? input : "";
    }

    /**
     * A command to run in here with no capabilities. It is the only child of the process that the builder starts.
     *
     * @param words one character for each byte, since an argument need not be text in any encoding
     */
    public ProcessBuilder command(List<String> words) throws IOException {
        ProcessBuilder builder = new ProcessBuilder();
        Map<String, String> environment = builder.environment();
        String shell = Programs.find("sh");
        List<String> line = new ArrayList<>(List.of(shell, "-c", WAITER, "postern"));
        if (sandbox.rootless()) {
            // Return to the user's own ids, in a user namespace that has no capabilities over the sandbox.
            line.addAll(List.of(
                    Programs.find("unshare"),
                    "--map-user=" + RunNamespaces.ownStatus("Uid"),
                    "--map-group=" + RunNamespaces.ownStatus("Gid"),
                    "--keep-caps"));
        }
        line.addAll(List.of(
                Programs.find("setpriv"),
                "--no-new-privs",
                "--bounding-set=-all",
                "--inh-caps=-all",
                "--ambient-caps=-all"));
        String sudoUid = sudoUid(sandbox);
        if (sudoUid != null) {
            line.addAll(becomeUser(sudoUid, environment));
        }
        ClientSettings.add(environment, sandbox, init.pid(), runsAsRoot(sandbox), inspects);
        line.addAll(List.of("--", shell, script(words).toString()));

        for (String name : List.of("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS")) {
            // bin/postern sets them aside, since they are not meant for this JVM.
            String own = environment.getOrDefault("POSTERN_KEPT_" + name, "");
            if (!own.isEmpty()) {
                environment.put(name, own);
            }
        }
        environment.keySet().removeIf(name -> name.startsWith("POSTERN_"));
        environment.put("POSTERN_URL", "http://127.0.0.1:" + StatusServer.PORT);
        // It repeats our options, and so the upstream proxy's password.
        environment.remove("SUDO_COMMAND");
        secrets.scrub(environment);
        if (inspects) {
            environment.putAll(TrustVariables.forDirectory(
                    sandbox.directory().resolve(RunNamespaces.TRUST).toString(), environment::get));
        }
        return builder.command(sandbox.enter(init.pid(), List.of("--pid", "--no-fork"), line));
    }

    @Override
    public void close() throws IOException {
        init.close();
    }

    private static boolean runsAsRoot(RunNamespaces sandbox) throws IOException {
        return RunNamespaces.ownStatus("Uid").equals("0") && sudoUid(sandbox) == null;
    }

    /** Root without capabilities cannot write the files of whoever typed sudo, so the command runs as that user. */
    private static @Nullable String sudoUid(RunNamespaces sandbox) {
        String uid = System.getenv().getOrDefault("SUDO_UID", "0");
        boolean typed = System.getenv().getOrDefault("SUDO_COMMAND", "").matches("(?s).*postern run .*");
        return !sandbox.rootless() && typed && uid.matches("[1-9]\\d*") ? uid : null;
    }

    private static List<String> becomeUser(String uid, Map<String, String> environment) throws IOException {
        String[] account =
                Programs.run(List.of("getent", "passwd", uid), "").strip().split(":", -1);
        environment.putAll(Map.of("USER", account[0], "LOGNAME", account[0], "HOME", account[5]));
        return List.of("--reuid=" + uid, "--regid=" + account[3], "--init-groups");
    }

    private Path script(List<String> words) throws IOException {
        StringBuilder text = new StringBuilder("set --");
        words.forEach(
                word -> text.append(" '").append(word.replace("'", "'\\''")).append('\''));
        return sandbox.share(text + "\n" + EXEC);
    }
}

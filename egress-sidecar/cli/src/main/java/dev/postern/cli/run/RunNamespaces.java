package dev.postern.cli.run;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.ArrayList;
import java.util.List;

/**
 * The network and mount namespaces that the sidecar and the workload share. At first the only device is loopback.
 *
 * @param directory in memory, and read-only for the workload
 */
public record RunNamespaces(NamespaceHolder holder, Path directory, boolean rootless) implements AutoCloseable {
    /** The folders of {@link #directory}: one for the sidecar alone, and one for what the workload should trust. */
    static final String PRIVATE = "private";

    static final String TRUST = "trust";

    private static final long NET_ADMIN_AND_SYS_ADMIN = 1L << 12 | 1L << 21;

    public static RunNamespaces open(String resolvConf) throws IOException {
        for (String program : List.of("ip", "mount", "nsenter", "setpriv")) {
            Programs.find(program);
        }
        List<String> unshare = unshare();
        Path directory = Files.createTempDirectory(temporaryFolder(), "postern-");
        try {
            NamespaceHolder holder = NamespaceHolder.start(
                    unshare, "sandbox.sh", List.of(directory.toString(), resolvConf), RunNamespaces::refusal);
            return new RunNamespaces(holder, directory, !privileged());
        } catch (IOException failure) {
            Files.deleteIfExists(directory);
            throw failure;
        }
    }

    /** The command line that runs a command as root of a new network and mount namespace. */
    public static List<String> unshare() throws IOException {
        List<String> words = List.of(Programs.find("unshare"), "--net", "--mount");
        return privileged() ? words : Programs.join(words, List.of("--user", "--map-root-user"));
    }

    public static String refusal(String complaint) {
        return "cannot set up a network namespace (" + complaint
                + "). That takes root, or unprivileged user namespaces:"
                + " run it with sudo, or see the sysctls user.max_user_namespaces and"
                + " kernel.apparmor_restrict_unprivileged_userns. A container needs --privileged.";
    }

    public String pid() {
        return holder.pid();
    }

    /** The command line that runs a command in here with every capability. */
    public List<String> enter(List<String> command) throws IOException {
        return enter(pid(), List.of(), command);
    }

    /** Runs lines of {@code ip -batch} in here. */
    public void configure(String ipCommands) throws IOException {
        Programs.run(enter(List.of("ip", "-batch", "-")), ipCommands);
    }

    /** Makes a file that all in the sandbox may read, with a byte for each character. The path is valid only inside. */
    public Path share(String content) throws IOException {
        Path file = Files.createTempFile(Path.of("/proc/" + pid() + "/root" + directory), "shared", "");
        Files.writeString(file, content, StandardCharsets.ISO_8859_1);
        Files.setPosixFilePermissions(file, PosixFilePermissions.fromString("r--r--r--"));
        return directory.resolve(file.getFileName());
    }

    /** The folder {@link #PRIVATE}, as this process and the sidecar reach it. */
    Path privateFolder() {
        return Path.of("/proc/" + pid() + "/fd/7");
    }

    List<String> enter(String target, List<String> moreOptions, List<String> command) throws IOException {
        // --wd is the target's own, so it lies inside the target's mounts.
        List<String> words =
                new ArrayList<>(List.of(Programs.find("nsenter"), "--target", target, "--net", "--mount", "--wd"));
        if (rootless) {
            words.addAll(List.of("--user", "--preserve-credentials"));
        }
        words.addAll(moreOptions);
        words.add("--");
        words.addAll(command);
        return words;
    }

    @Override
    public void close() throws IOException {
        holder.close();
    }

    static Path temporaryFolder() {
        Path chosen = Path.of(System.getenv().getOrDefault("TMPDIR", ""));
        return chosen.isAbsolute() && Files.isWritable(chosen) ? chosen : Path.of("/tmp");
    }

    /** The first word of a line of /proc/self/status. */
    static String ownStatus(String field) throws IOException {
        return Files.readAllLines(Path.of("/proc/self/status")).stream()
                .filter(line -> line.startsWith(field + ":"))
                .map(line -> line.split("\\s+", 3)[1])
                .findFirst()
                .orElseThrow(() -> new SetupException("/proc/self/status has no " + field + ". Postern needs Linux."));
    }

    private static boolean privileged() throws IOException {
        return (Long.parseUnsignedLong(ownStatus("CapEff"), 16) & NET_ADMIN_AND_SYS_ADMIN) == NET_ADMIN_AND_SYS_ADMIN;
    }
}

package dev.postern.cli.run;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.postern.cli.options.UsageException;
import java.io.IOException;
import java.io.ObjectOutputStream;
import java.io.Serializable;
import java.util.List;
import java.util.StringJoiner;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.function.Consumer;
import picocli.CommandLine.ExitCode;

/** The sidecar's process, seen from outside its sandbox. Closing it waits for the last line of its log. */
public final class SandboxSidecar implements AutoCloseable {
    private final Process process;
    private final List<Thread> readers;
    private final ObjectOutputStream orders;
    private final BlockingQueue<String> answers = new LinkedBlockingQueue<>();
    private volatile boolean closing;

    private SandboxSidecar(
            Process process, ObjectOutputStream orders, Consumer<String> log, Consumer<String> diagnostics) {
        this.process = process;
        this.orders = orders;
        readers = List.of(
                Thread.ofPlatform()
                        .daemon()
                        .start(() -> process.inputReader(UTF_8).lines().forEach(log)),
                Thread.ofPlatform().daemon().start(() -> {
                    process.errorReader(UTF_8).lines().forEach(line -> {
                        if (line.startsWith(SidecarInside.OBEYED)) {
                            answers.add(line.substring(1));
                        } else {
                            diagnostics.accept(line);
                        }
                    });
                    answers.add("The sidecar has ended.");
                    if (!closing) {
                        diagnostics.accept(
                                "postern: the sidecar has ended. Its rules stay, so no name works any more.");
                    }
                }));
    }

    /**
     * Returns once it enforces. The consumers get lines, each on a thread of its own. The secrets go through a pipe, so
     * they are in no file, variable or argument.
     */
    public static SandboxSidecar start(
            RunNamespaces sandbox,
            SidecarPlan plan,
            CommandSecrets secrets,
            Consumer<String> log,
            Consumer<String> diagnostics)
            throws IOException {
        ProcessBuilder builder = Programs.detached(sandbox.enter(List.of(
                Programs.postern(),
                "run",
                RunCommand.INSIDE,
                sandbox.directory().toString())));
        Process process = builder.start();
        ObjectOutputStream input = new ObjectOutputStream(process.getOutputStream());
        input.writeObject(plan);
        input.writeObject(secrets);
        input.writeObject(sandbox.privateFolder().toString());
        input.flush();

        StringJoiner remarks = new StringJoiner("\n");
        for (String line; (line = process.errorReader(UTF_8).readLine()) != null; ) {
            if (line.equals(SidecarInside.READY)) {
                remarks.toString()
                        .lines()
                        .filter(remark -> remark.startsWith("postern: warning"))
                        .forEach(diagnostics);
                return new SandboxSidecar(process, input, log, diagnostics);
            }
            remarks.add(line);
        }
        String cause = remarks.toString().replaceFirst("^postern: ", "");
        if (process.onExit().join().exitValue() == ExitCode.USAGE) {
            throw new UsageException(cause);
        }
        throw new SetupException("the sidecar did not start: " + cause);
    }

    /** Returns once the sidecar has carried the order out. */
    synchronized void tell(Serializable order) {
        String problem;
        try {
            orders.reset();
            orders.writeObject(order);
            orders.flush();
            problem = answers.take();
        } catch (IOException | InterruptedException ended) {
            problem = "The sidecar has ended.";
        }
        if (!problem.isEmpty()) {
            throw new UsageException(problem);
        }
    }

    @Override
    public void close() throws IOException {
        closing = true;
        NamespaceHolder.release(process);
        try {
            for (Thread reader : readers) {
                reader.join();
            }
        } catch (InterruptedException interrupted) {
            Thread.currentThread().interrupt();
        }
    }
}

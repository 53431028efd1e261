package dev.postern.cli.run;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import dev.postern.policy.Credential;
import dev.postern.policy.Policy;
import dev.postern.policy.Rule;
import dev.postern.policy.parse.Commands;
import java.io.IOException;
import java.io.InputStream;
import java.io.Serializable;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * What the programs of a policy's credentials printed. They run once, before the workload starts. Later, the workload
 * could have changed such a program or its settings, and would have its own code run outside the sandbox.
 *
 * @param outputs bytes, one to a char, by the command's words
 */
public record CommandSecrets(Map<List<String>, String> outputs) implements Serializable {
    public static final CommandSecrets NONE = new CommandSecrets(Map.of());

    private static final int MAX_BYTES = 32 * 1024;

    static CommandSecrets run(Policy policy) throws SetupException, InterruptedException {
        Map<List<String>, String> outputs = new HashMap<>();
        for (Rule rule : policy.allow()) {
            for (Credential.FromCommand command : Commands.of(rule)) {
                if (!outputs.containsKey(command.words())) {
                    outputs.put(command.words(), outputOf(command.words(), rule));
                }
            }
        }
        return new CommandSecrets(outputs);
    }

    Map<Credential.FromCommand, byte[]> bySource() {
        Map<Credential.FromCommand, byte[]> secrets = new HashMap<>();
        outputs.forEach((words, output) -> secrets.put(new Credential.FromCommand(words), output.getBytes(ISO_8859_1)));
        return secrets;
    }

    void scrub(Map<String, String> environment) {
        outputs.values().forEach(secret -> CredentialHider.removeCopies(secret, environment));
    }

    @Override
    public String toString() {
        return outputs.size() + " secrets";
    }

    /** It has no deadline, since it may ask for a password on the terminal. Standard input is left to the workload. */
    private static String outputOf(List<String> words, Rule rule) throws SetupException, InterruptedException {
        Process process;
        String output;
        try {
            process = new ProcessBuilder(words)
                    .redirectError(ProcessBuilder.Redirect.INHERIT)
                    .start();
            process.getOutputStream().close();
            try (InputStream printed = process.getInputStream()) {
                output = new String(printed.readNBytes(MAX_BYTES + 1), ISO_8859_1);
            }
        } catch (IOException _) {
            throw failure(words, rule, "could not be started. Install it, or give its full path.");
        }
        if (output.length() > MAX_BYTES) {
            process.destroyForcibly();
            throw failure(words, rule, "printed more than 32 KiB. Make it print only the secret.");
        }
        if (process.waitFor() != 0) {
            throw failure(words, rule, "ended with status " + process.exitValue() + ". Run it yourself to see why.");
        }
        String secret = output.trim();
        if (secret.isEmpty() || secret.chars().anyMatch(c -> c < ' ')) {
            throw failure(words, rule, "did not print exactly one line. Make it print only the secret.");
        }
        return secret;
    }

    private static SetupException failure(List<String> words, Rule rule, String problem) {
        return new SetupException(rule.origin() + ": " + words.getFirst() + ", the credential's command for "
                + rule.label() + ", " + problem);
    }
}

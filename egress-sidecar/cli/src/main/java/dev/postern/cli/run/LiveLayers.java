package dev.postern.cli.run;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import dev.postern.cli.options.UsageException;
import dev.postern.policy.Breach;
import dev.postern.policy.Breaches;
import dev.postern.policy.Credential;
import dev.postern.policy.PolicyStack;
import dev.postern.policy.Surroundings;
import dev.postern.policy.parse.InvalidPolicyException;
import dev.postern.policy.parse.PolicyEditor;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.stream.Collectors;

/** The layers of a run, as they change. A change that is refused throws, and leaves them as they were. */
final class LiveLayers {
    private final SandboxSidecar sidecar;
    private final boolean trustsCa;
    private final Set<Credential> hidden;
    private SidecarPlan plan;
    private PolicyStack stack;

    LiveLayers(SandboxSidecar sidecar, SidecarPlan plan, PolicyStack stack, boolean trustsCa) {
        this.sidecar = sidecar;
        this.plan = plan;
        this.stack = stack;
        this.trustsCa = trustsCa;
        hidden = credentialsOf(stack);
    }

    synchronized PolicyStack stack() {
        return stack.at(Instant.now());
    }

    synchronized void replacePolicy(SidecarPlan.FileContent file) {
        try {
            if (!file.equals(plan.policyFile())) {
                apply(plan.with(file, plan.grants()));
            }
        } catch (InvalidPolicyException invalid) {
            throw new UsageException(String.valueOf(invalid.getMessage()));
        }
    }

    synchronized void grant(RunGrant grant) throws InvalidPolicyException {
        List<Breach> breaches = Breaches.of(stack.withOnly(grant.policy()), Surroundings.USUAL);
        if (!breaches.isEmpty()) {
            throw new UsageException(
                    breaches.getFirst().cause() + " " + breaches.getFirst().fix());
        }
        List<RunGrant> grants = new ArrayList<>(plan.grants());
        grants.removeIf(old -> old.expires() != null && old.expires().isBefore(Instant.now()));
        grants.add(grant);
        apply(plan.with(plan.policyFile(), grants));
    }

    /** Adds the rule to the policy's file, and puts that in force. */
    synchronized void remember(PolicyEditor.Entry rule) throws InvalidPolicyException {
        SidecarPlan.FileContent file = plan.policyFile();
        if (file == null) {
            throw new UsageException("This run has no --policy file to write to.");
        }
        Path path = Path.of(file.name());
        // Writing would pass off the command's own edits as the person's.
        if (!Files.isRegularFile(path) || !file.equals(SidecarPlan.FileContent.read(path))) {
            throw new UsageException(file.name()
                    + " is not the policy in force any more. Check who changed it, and add the rule by hand.");
        }
        try {
            byte[] edited = PolicyEditor.addAllows(file.name(), file.bytes(), List.of(rule));
            apply(plan.with(new SidecarPlan.FileContent(file.name(), new String(edited, ISO_8859_1)), plan.grants()));
            // In place, and never shorter, so that a full disk loses nothing and a watch keeps its file.
            Files.write(path, edited, StandardOpenOption.WRITE, LinkOption.NOFOLLOW_LINKS);
        } catch (IOException failure) {
            throw new UsageException(
                    "The rule holds for this run, but " + file.name() + " cannot be written: " + failure.getMessage());
        }
    }

    /** Whether the policy's file still holds what is in force. */
    synchronized boolean matchesFile() {
        SidecarPlan.FileContent file = plan.policyFile();
        return file == null
                || (Files.isRegularFile(Path.of(file.name()))
                        && Files.isReadable(Path.of(file.name()))
                        && file.equals(SidecarPlan.FileContent.read(Path.of(file.name()))));
    }

    private void apply(SidecarPlan next) throws InvalidPolicyException {
        PolicyStack layers = next.layers(_ -> {});
        if (!hidden.containsAll(credentialsOf(layers))) {
            throw new UsageException("A credential must be hidden before the command starts. Start a new run with it.");
        }
        if (layers.inspects() && !trustsCa) {
            throw new UsageException(
                    "This rule is inspected, and the command was not told to trust the run's CA. Start the run with --ask or --watch.");
        }
        sidecar.tell(next);
        plan = next;
        stack = layers;
    }

    private static Set<Credential> credentialsOf(PolicyStack layers) {
        return layers.allows().flatMap(rule -> rule.credentials().stream()).collect(Collectors.toSet());
    }
}

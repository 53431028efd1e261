package dev.postern.cli.run;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import dev.postern.cli.options.UsageException;
import dev.postern.policy.Address;
import dev.postern.policy.Breaches;
import dev.postern.policy.FakeAddresses;
import dev.postern.policy.Mode;
import dev.postern.policy.Policy;
import dev.postern.policy.PolicyStack;
import dev.postern.policy.Surroundings;
import dev.postern.policy.parse.InvalidPolicyException;
import dev.postern.policy.parse.Limits;
import dev.postern.policy.parse.Parsed;
import dev.postern.policy.parse.PolicyParser;
import dev.postern.policy.parse.Problem;
import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.Serializable;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * All that the sandbox's sidecar is told. It gets the documents themselves and watches no file, so only a new plan
 * changes the policy in force.
 *
 * @param hostAddresses to keep the workload away from
 * @param flags as {@code postern sidecar} takes them
 */
public record SidecarPlan(
        @Nullable FileContent policyFile,
        List<String> allowed,
        boolean audit,
        FakeAddresses fakeAddresses,
        @Nullable FileContent guardrailFile,
        List<String> hostAddresses,
        List<String> flags,
        List<RunGrant> grants,
        OpenPorts ports)
        implements Serializable {
    /** A policy alone, in a network that has no way to the host. */
    public static SidecarPlan of(FileContent policy, List<String> flags) {
        return new SidecarPlan(
                policy, List.of(), false, FakeAddresses.NONE, null, List.of(), flags, List.of(), OpenPorts.NONE);
    }

    SidecarPlan with(@Nullable FileContent file, List<RunGrant> newGrants) {
        return new SidecarPlan(
                file, allowed, audit, fakeAddresses, guardrailFile, hostAddresses, flags, newGrants, ports);
    }

    /** Its content holds one character for each byte. */
    public record FileContent(String name, String content) implements Serializable {
        static @Nullable FileContent read(@Nullable Path file) {
            if (file == null) {
                return null;
            }
            try (InputStream in = new FileInputStream(file.toFile())) {
                return new FileContent(file.toString(), new String(in.readNBytes(Limits.BYTES + 1), ISO_8859_1));
            } catch (IOException e) {
                throw new UsageException("cannot read " + e.getMessage() + ".");
            }
        }

        byte[] bytes() {
            return content.getBytes(ISO_8859_1);
        }
    }

    Policy policy(Consumer<Problem> warn) throws InvalidPolicyException {
        Policy policy = Policy.EMPTY;
        if (policyFile != null) {
            Parsed file = PolicyParser.parse(policyFile.name(), policyFile.bytes());
            file.warnings().forEach(warn);
            policy = file.policy();
        }
        Parsed extended = PolicyParser.withAllowed(policy, allowed);
        extended.warnings().forEach(warn);
        policy = extended.policy();
        return audit ? policy.withDefaults(Mode.AUDIT, policy.defaultAction(), policy.bareAddresses()) : policy;
    }

    /** Warns of each part of the policy that the guardrail's ceiling cuts down. */
    public PolicyStack layers(Consumer<Problem> warn) throws InvalidPolicyException {
        Policy policy = policy(warn);
        List<Policy> granted = new ArrayList<>();
        for (RunGrant grant : grants) {
            granted.add(grant.policy());
        }
        PolicyStack layers = PolicyStack.of(policy, guardrail(policy)).withGrants(granted);
        Breaches.of(layers, Surroundings.USUAL).forEach(breach -> warn.accept(Problem.of(breach, policy.name())));
        return layers;
    }

    Policy guardrail(Policy policy) throws InvalidPolicyException {
        Policy given = guardrailFile == null
                ? Policy.EMPTY
                : PolicyParser.parseGuardrail(guardrailFile.name(), guardrailFile.bytes())
                        .policy();
        return HostGuard.addTo(
                given, policy, hostAddresses.stream().map(Address::parse).toList());
    }
}

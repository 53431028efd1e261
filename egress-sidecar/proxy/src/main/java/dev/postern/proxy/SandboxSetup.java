package dev.postern.proxy;

import dev.postern.proxy.intercept.RequestEditor;
import dev.postern.proxy.intercept.credential.SandboxSecrets;
import dev.postern.proxy.linux.SandboxNetwork;
import dev.postern.proxy.log.PodName;
import java.nio.file.Path;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * Internal. What a host tells a {@link Sandbox} besides its policy.
 *
 * @param network the sandbox closes it, also if it fails to open
 * @param etc the folder with the pod's resolv.conf and hosts
 * @param variables where the address of the API server's Service is looked up
 * @param apiPort the control API's, if there is one
 * @param editor adds the vault's credentials
 * @param pod if it is known, each line of the log names it and its policy
 * @param secrets all that the policy's credentials can read
 */
public record SandboxSetup(
        SandboxNetwork network,
        SidecarConfig config,
        Path etc,
        Function<String, @Nullable String> variables,
        @Nullable Integer apiPort,
        RequestEditor editor,
        Engine.FailureListener failure,
        @Nullable PodName pod,
        SandboxSecrets secrets) {}

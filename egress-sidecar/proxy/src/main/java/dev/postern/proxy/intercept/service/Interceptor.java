package dev.postern.proxy.intercept.service;

import dev.postern.proxy.intercept.RequestEditor;
import dev.postern.proxy.intercept.budget.InspectionBudget;
import dev.postern.proxy.intercept.budget.InspectionBudget.SandboxShare;
import dev.postern.proxy.intercept.codec.InspectedConnection;
import dev.postern.proxy.intercept.credential.AwsSigningFilter;
import dev.postern.proxy.intercept.credential.CredentialFilter;
import dev.postern.proxy.intercept.credential.LengthFilter;
import dev.postern.proxy.intercept.credential.PolicyCredentials;
import dev.postern.proxy.intercept.credential.RedactionFilter;
import dev.postern.proxy.intercept.credential.SandboxSecrets;
import dev.postern.proxy.intercept.credential.VaultCredentials;
import dev.postern.proxy.intercept.filter.RequestFilter;
import dev.postern.proxy.intercept.rules.CountingFilter;
import dev.postern.proxy.intercept.rules.PolicyFilter;
import dev.postern.proxy.intercept.rules.ToolListFilter;
import dev.postern.proxy.intercept.rules.UploadFilter;
import dev.postern.proxy.intercept.tls.LeafCertificates;
import dev.postern.proxy.intercept.tls.Pem;
import dev.postern.proxy.intercept.tls.SandboxCa;
import dev.postern.proxy.intercept.tls.TlsHandshakes;
import dev.postern.proxy.intercept.tls.TrustDirectory;
import dev.postern.proxy.intercept.tls.TrustRoots;
import dev.postern.proxy.log.Diagnostics;
import dev.postern.proxy.relay.InspectedFlow;
import dev.postern.proxy.relay.TokenTransport;
import dev.postern.proxy.share.Quota;
import dev.postern.proxy.share.SerialExecutor;
import io.netty.channel.socket.SocketChannel;
import io.netty.handler.ssl.SslContext;
import io.netty.util.ReferenceCountUtil;
import io.netty.util.concurrent.Promise;
import java.io.IOException;
import java.nio.file.Path;
import java.security.GeneralSecurityException;
import java.util.List;
import java.util.concurrent.Executor;
import java.util.concurrent.RejectedExecutionException;
import javax.net.ssl.TrustManagerFactory;
import org.jspecify.annotations.Nullable;

/** Inspects one sandbox's flows, with that sandbox's own CA and credentials. */
public final class Interceptor implements AutoCloseable {
    private record SandboxTls(TlsHandshakes handshakes, LeafCertificates leaves, SslContext toClients) {}

    private final InspectionResources shared;
    private final SandboxShare share;
    private final Quota quota;
    private final Executor signer;
    private final Executor parser;
    private final Path stateDir;
    private final boolean storesKey;
    private final @Nullable Path trustDir;
    private final PolicyCredentials policyCredentials;
    private final VaultCredentials vaultCredentials = new VaultCredentials();
    private @Nullable SandboxCa ca;
    private volatile @Nullable SandboxTls tls;
    private boolean closed;

    /** If {@code storesKey} is false, a new CA lives only in memory. */
    public Interceptor(
            InspectionResources shared,
            Quota quota,
            Path stateDir,
            boolean storesKey,
            @Nullable Path trustDir,
            SandboxSecrets secrets,
            TokenTransport tokens) {
        this.shared = shared;
        this.share = shared.budget.new SandboxShare(quota.windowBytes);
        this.quota = quota;
        this.signer = new SerialExecutor(shared.signer, InspectionBudget.MAX_CONNECTIONS);
        this.parser = new SerialExecutor(shared.parser, InspectionBudget.MAX_CONNECTIONS);
        this.stateDir = stateDir;
        this.storesKey = storesKey;
        this.trustDir = trustDir;
        this.policyCredentials = new PolicyCredentials(secrets, tokens, this::handshakes);
    }

    /** A process's first CA takes long to load classes and tables. Another core can do that during the start. */
    public static void warmUp() {
        Thread.ofPlatform().daemon().name("postern-warm-up").start(() -> {
            try {
                SandboxCa.create();
            } catch (GeneralSecurityException | IOException _) {
                // Making the real one will fail in the same way, and report it.
            }
        });
    }

    /** The roots by which origins are verified, for the sidecar's own calls. Blocks. */
    public static TrustManagerFactory trustFor(List<Path> rootFiles) throws IOException {
        return new TrustRoots(rootFiles).verifier();
    }

    /**
     * Checks the operator's roots and writes the trust directory. Blocks; call it at every start. The CA is in the
     * bundle even if no rule needs it yet, because a process that is running will not read the bundle again.
     */
    public void publishTrust() throws IOException {
        List<Pem> roots = shared.roots.ofOperator();
        if (trustDir != null) {
            TrustDirectory.write(trustDir, ca().certificate(), roots);
        }
    }

    /**
     * Loads or makes the CA. Blocks; call it before the first inspected rule is in force. Among many sandboxes it is left
     * to its first use, since an agent that takes over must first get them all running.
     */
    public void ensureAuthority() throws IOException {
        if (!quota.isShared()) {
            ca();
        }
    }

    /** Loads TLS in the background, which would otherwise keep the first inspected request waiting for half a second. */
    public void preloadTls() {
        shared.preloadTls();
    }

    /** A file of the trust directory, or null if it has none of that name. Only the first call blocks. */
    public byte @Nullable [] trustFile(String name) throws IOException {
        return TrustDirectory.file(name, ca().certificate(), shared.roots);
    }

    public byte[] caCertificatePem() throws IOException {
        return Pem.join(List.of(ca().certificate()));
    }

    public void editRequests(RequestEditor editor) {
        vaultCredentials.use(editor);
    }

    /** Takes over a flow. Call it on the event loop. */
    public void inspect(InspectedFlow flow) {
        InspectedConnection connection = new InspectedConnection(flow, this::newFilters, share, shared.deadline);
        SandboxTls loaded = tls;
        if (!connection.open()) {
            return;
        }
        if (!flow.tls()) {
            connection.startPlain();
        } else if (loaded != null && loaded.leaves.cached(connection.host()) != null) {
            connection.startTls(loaded.handshakes, loaded.toClients);
        } else {
            startWhenSigned(connection, flow.client());
        }
    }

    /** Resets the sandbox's inspected connections and frees its TLS context. Call it on the event loop. */
    @Override
    public synchronized void close() {
        closed = true;
        share.close();
        SandboxTls loaded = tls;
        tls = null;
        if (loaded != null) {
            ReferenceCountUtil.release(loaded.toClients);
        }
    }

    /** A request passes them in this order, and its response in reverse. */
    private RequestFilter[] newFilters() {
        PolicyFilter policy = new PolicyFilter(parser);
        RedactionFilter redaction = new RedactionFilter();
        CredentialFilter<?> ofPolicy = new CredentialFilter<>(policyCredentials, redaction);
        return new RequestFilter[] {
            policy,
            new ToolListFilter(policy),
            new UploadFilter(),
            new CountingFilter(),
            new CredentialFilter<>(vaultCredentials, redaction),
            ofPolicy,
            new LengthFilter(),
            redaction,
            new AwsSigningFilter(ofPolicy, redaction)
        };
    }

    private @Nullable TlsHandshakes handshakes() {
        SandboxTls loaded = tls;
        return loaded == null ? null : loaded.handshakes;
    }

    private void startWhenSigned(InspectedConnection connection, SocketChannel client) {
        Promise<LeafCertificates.Leaf> signed = client.eventLoop().newPromise();
        signed.addListener(_ -> {
            SandboxTls loaded = tls;
            if (!client.isActive()) {
                connection.refuse(null);
            } else if (signed.isSuccess() && loaded != null) {
                // Other names may have pushed it out of the cache on its way here.
                loaded.leaves.remember(connection.host(), signed.getNow());
                connection.startTls(loaded.handshakes, loaded.toClients);
            } else if (signed.cause() instanceof RejectedExecutionException) {
                connection.refuse("Too many connections are waiting for a certificate.");
            } else {
                String problem = "The sidecar cannot decrypt TLS: " + Diagnostics.describe(signed.cause());
                Diagnostics.warn(problem);
                connection.refuse(problem);
            }
        });
        try {
            signer.execute(() -> sign(connection.host(), client, signed));
        } catch (RejectedExecutionException full) {
            signed.setFailure(full);
        }
    }

    private void sign(String host, SocketChannel client, Promise<LeafCertificates.Leaf> signed) {
        if (!client.isActive()) {
            signed.cancel(false);
            return;
        }
        try {
            SandboxTls loaded = loadTls(shared.loadTls());
            signed.setSuccess(loaded.leaves.obtain(host));
        } catch (IOException | RuntimeException | LinkageError e) {
            signed.setFailure(e);
        }
    }

    private synchronized SandboxTls loadTls(TlsHandshakes handshakes) throws IOException {
        if (closed) {
            throw new IOException("the sandbox is closed");
        }
        SandboxTls loaded = tls;
        if (loaded == null) {
            LeafCertificates leaves = handshakes.leaves(ca(), quota.certificates);
            loaded = new SandboxTls(handshakes, leaves, handshakes.toClients(leaves));
            tls = loaded;
        }
        return loaded;
    }

    private synchronized SandboxCa ca() throws IOException {
        if (ca == null) {
            ca = SandboxCa.loadOrCreate(stateDir, storesKey);
        }
        return ca;
    }
}

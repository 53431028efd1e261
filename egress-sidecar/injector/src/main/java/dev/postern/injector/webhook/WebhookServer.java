package dev.postern.injector.webhook;

import static java.util.Map.entry;

import com.fasterxml.jackson.databind.node.ObjectNode;
import dev.postern.injector.pod.JsonTrees;
import dev.postern.injector.pod.Names;
import dev.postern.injector.pod.Scope;
import io.micronaut.context.ApplicationContext;
import io.micronaut.http.ssl.CertificateProvider;
import io.micronaut.inject.qualifiers.Qualifiers;
import io.micronaut.runtime.server.EmbeddedServer;
import java.util.Map;

/** The HTTPS server that the API server calls. */
public final class WebhookServer implements AutoCloseable {
    /** Keeps these beans apart from the control API's, which shares the class path. */
    static final String ENVIRONMENT = "injector";

    private static final int WARM_UP_ROUNDS = 50;

    private final ApplicationContext context;

    public WebhookServer(int port, AdmissionHandler admission, Health health, ServingCertificate certificate) {
        context = ApplicationContext.builder(ENVIRONMENT)
                .deduceEnvironment(false)
                .enableDefaultPropertySources(false)
                .environmentPropertySource(false)
                .bootstrapEnvironment(false)
                .banner(false)
                .properties(properties(port))
                .singletons(admission)
                .build();
        context.registerSingleton(Health.class, health);
        context.registerSingleton(CertificateProvider.class, certificate, Qualifiers.byName(ServingCertificate.NAME));
        context.start().getBean(EmbeddedServer.class).start();
    }

    /** Loads what an admission needs, so that the first real one does not wait for it. */
    public static void warmUp(AdmissionHandler admission, String namespace) {
        ObjectNode request = JsonTrees.object().put("namespace", namespace).put("operation", "CREATE");
        request.withArray("/object/spec/containers").addObject().put("name", "warm-up");
        // No policy can have this name, so the API server is not asked for it.
        request.withObject("/object/metadata/labels").put(Names.POLICY_LABEL, "");
        for (int i = 0; i < WARM_UP_ROUNDS; i++) {
            admission.mutate(request, Scope.ENABLED).toReview("");
            admission.validate(request, Scope.ENABLED).toReview("");
        }
    }

    static Map<String, Object> properties(int port) {
        return Map.ofEntries(
                entry("micronaut.server.ssl.enabled", true),
                entry("micronaut.server.ssl.port", port),
                entry("micronaut.server.ssl.key-name", ServingCertificate.NAME),
                entry("micronaut.server.ssl.prefer-openssl", false),
                entry("micronaut.server.ssl.protocols", "TLSv1.3,TLSv1.2"),
                // Longer than the API server keeps a connection idle, so that it is the one to close.
                entry("micronaut.server.idle-timeout", "10m"),
                entry("micronaut.server.netty.compression-threshold", -1),
                entry("micronaut.netty.event-loops.default.num-threads", 2),
                entry("micronaut.netty.event-loops.default.shutdown-quiet-period", "0s"));
    }

    @Override
    public void close() {
        context.close();
    }
}

package dev.postern.injector.webhook;

import static dev.postern.injector.webhook.Reviews.creation;
import static dev.postern.injector.webhook.Reviews.pod;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import dev.postern.injector.keys.Identity;
import dev.postern.injector.pod.JsonTrees;
import io.micronaut.context.annotation.Factory;
import io.micronaut.context.annotation.Requires;
import io.micronaut.runtime.server.EmbeddedServer;
import io.micronaut.test.extensions.junit5.annotation.MicronautTest;
import io.micronaut.test.support.TestPropertyProvider;
import jakarta.inject.Inject;
import jakarta.inject.Named;
import jakarta.inject.Singleton;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.security.KeyStore;
import java.time.Duration;
import java.time.Instant;
import java.util.HashMap;
import java.util.Map;
import javax.net.ssl.SSLContext;
import javax.net.ssl.TrustManagerFactory;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInstance;

@MicronautTest(environments = WebhookServer.ENVIRONMENT)
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
class WebhookServerTest implements TestPropertyProvider {
    @Inject
    EmbeddedServer server;

    @Inject
    ServingCertificate certificate;

    @Inject
    Switch health;

    private HttpClient client;

    @Factory
    @Requires(env = WebhookServer.ENVIRONMENT)
    static class Beans {
        @Singleton
        AdmissionHandler admission() {
            return new Reviews().admission;
        }

        @Singleton
        @Named(ServingCertificate.NAME)
        ServingCertificate certificate() {
            ServingCertificate certificate = new ServingCertificate();
            certificate.use(identity().keyStore());
            return certificate;
        }
    }

    @Singleton
    static class Switch implements Health {
        volatile boolean ready;

        @Override
        public boolean isAlive() {
            return true;
        }

        @Override
        public boolean isReady() {
            return ready;
        }

        @Override
        public String metrics() {
            return "";
        }
    }

    @Override
    public Map<String, String> getProperties() {
        Map<String, String> properties = new HashMap<>(Map.of("micronaut.server.host", "localhost"));
        WebhookServer.properties(-1).forEach((key, value) -> properties.put(key, value.toString()));
        return properties;
    }

    /** Each test trusts only a certificate made after the server started, so each one also tests rotation. */
    @BeforeEach
    void rotate() throws Exception {
        health.ready = true;
        Identity identity = identity();
        certificate.use(identity.keyStore());
        KeyStore trusted = KeyStore.getInstance("PKCS12");
        trusted.load(null, null);
        trusted.setCertificateEntry("injector", identity.chain().getFirst());
        TrustManagerFactory trust = TrustManagerFactory.getInstance("PKIX");
        trust.init(trusted);
        SSLContext tls = SSLContext.getInstance("TLS");
        tls.init(null, trust.getTrustManagers(), null);
        client = HttpClient.newBuilder().sslContext(tls).build();
    }

    @Test
    void injectsALargePod() throws Exception {
        JsonNode response = review("/mutate/enabled", pod("annotations: {a: " + "x".repeat(200_000) + "}", "", ""));

        assertThat(JsonTrees.text(response, "/uid")).isEqualTo("1");
        assertThat(response.path("allowed").asBoolean()).isTrue();
        assertThat(JsonTrees.MAPPER
                        .readTree(response.path("patch").binaryValue())
                        .findValuesAsText("path"))
                .contains("/spec/initContainers");
    }

    @Test
    void refusesWithEveryCause() throws Exception {
        JsonNode response = review("/validate/enabled", pod("", "hostPID: true", ""));

        assertThat(response.path("allowed").asBoolean(true)).isFalse();
        assertThat(JsonTrees.text(response, "/status/message")).contains("hostPID", "NET_RAW", "sidecar is missing");
    }

    @Test
    void refusesWhatItCannotJudge() throws Exception {
        JsonNode response = review("/validate/enabled", pod("", "runtimeClassName: unknown", ""));

        assertThat(response.path("allowed").asBoolean(true)).isFalse();
        assertThat(JsonTrees.text(response, "/status/message")).contains("the API server is away");
    }

    @Test
    void checksAPolicy() throws Exception {
        JsonNode response =
                review("/policy", dev.postern.injector.Fixtures.yaml("{metadata: {name: p}, spec: {alow: [a.test]}}"));

        assertThat(JsonTrees.text(response, "/status/message")).contains("alow", "allow");
    }

    @Test
    void rejectsWhatIsNoReview() throws Exception {
        assertThat(post("/policy", "{").statusCode()).isEqualTo(400);
        assertThat(post("/policy", "[]").statusCode()).isEqualTo(400);
        assertThat(post("/mutate/other", "{}").statusCode()).isBetween(400, 404);
    }

    @Test
    void aStoppingReplicaStillAnswersButSendsTheCallerAway() throws Exception {
        assertThat(get("/readyz")).isEqualTo(200);
        health.ready = false;

        HttpResponse<String> response = post("/mutate/enabled", wrap(pod("", "", "")));

        assertThat(response.body()).contains("\"allowed\":true");
        assertThat(response.headers().firstValue("Connection")).hasValue("close");
        assertThat(get("/readyz")).isEqualTo(503);
        assertThat(get("/healthz")).isEqualTo(200);
    }

    private static Identity identity() {
        return Identity.issue("localhost", Instant.now(), Duration.ofDays(1));
    }

    private static String wrap(ObjectNode object) {
        return JsonTrees.object().set("request", creation(object)).toString();
    }

    private JsonNode review(String path, ObjectNode object) throws Exception {
        return JsonTrees.MAPPER.readTree(post(path, wrap(object)).body()).path("response");
    }

    private HttpResponse<String> post(String path, String body) throws Exception {
        return client.send(
                request(path).POST(HttpRequest.BodyPublishers.ofString(body)).build(),
                HttpResponse.BodyHandlers.ofString());
    }

    private int get(String path) throws Exception {
        return client.send(request(path).build(), HttpResponse.BodyHandlers.discarding())
                .statusCode();
    }

    private HttpRequest.Builder request(String path) {
        return HttpRequest.newBuilder(URI.create("https://localhost:" + server.getPort() + path + "?timeout=10s"))
                .header("Content-Type", "application/json")
                .header("Accept", "application/json, */*");
    }
}

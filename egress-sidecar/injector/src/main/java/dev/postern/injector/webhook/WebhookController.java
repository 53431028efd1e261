package dev.postern.injector.webhook;

import com.fasterxml.jackson.databind.JsonNode;
import dev.postern.injector.pod.JsonTrees;
import dev.postern.injector.pod.Scope;
import io.micronaut.context.annotation.Requires;
import io.micronaut.http.HttpHeaders;
import io.micronaut.http.HttpResponse;
import io.micronaut.http.HttpStatus;
import io.micronaut.http.MediaType;
import io.micronaut.http.MutableHttpResponse;
import io.micronaut.http.annotation.Body;
import io.micronaut.http.annotation.Controller;
import io.micronaut.http.annotation.Get;
import io.micronaut.http.annotation.Post;
import io.micronaut.scheduling.TaskExecutors;
import io.micronaut.scheduling.annotation.ExecuteOn;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.atomic.LongAdder;
import java.util.function.Function;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** The HTTP routes of {@link AdmissionHandler}. A cache miss asks the API server, so requests run off the event loop. */
@Controller
@Requires(env = WebhookServer.ENVIRONMENT)
@ExecuteOn(TaskExecutors.BLOCKING)
final class WebhookController {
    private static final Logger LOG = LoggerFactory.getLogger(WebhookController.class);

    private final AdmissionHandler admission;
    private final Health health;
    private final LongAdder admitted = new LongAdder();
    private final LongAdder refused = new LongAdder();

    WebhookController(AdmissionHandler admission, Health health) {
        this.admission = admission;
        this.health = health;
    }

    @Post("/mutate/{scope}")
    HttpResponse<byte[]> mutate(Scope scope, @Body byte[] review) {
        return answer(review, request -> admission.mutate(request, scope));
    }

    @Post("/seal-defaults")
    HttpResponse<byte[]> sealDefaults(@Body byte[] review) {
        return answer(review, admission::sealDefaults);
    }

    @Post("/validate/{scope}")
    HttpResponse<byte[]> validate(Scope scope, @Body byte[] review) {
        return answer(review, request -> admission.validate(request, scope));
    }

    @Post("/policy")
    HttpResponse<byte[]> policy(@Body byte[] review) {
        return answer(review, admission::validatePolicy);
    }

    @Post("/grant")
    HttpResponse<byte[]> grant(@Body byte[] review) {
        return answer(review, admission::bindGrant);
    }

    @Get("/healthz")
    HttpResponse<byte[]> healthz() {
        return health.isAlive() ? text(HttpStatus.OK, "ok") : text(HttpStatus.SERVICE_UNAVAILABLE, "a watch has ended");
    }

    @Get("/readyz")
    HttpResponse<byte[]> readyz() {
        return health.isReady() ? text(HttpStatus.OK, "ok") : text(HttpStatus.SERVICE_UNAVAILABLE, "not ready");
    }

    @Get(value = "/metrics", produces = MediaType.TEXT_PLAIN)
    HttpResponse<byte[]> metrics() {
        return text(HttpStatus.OK, health.metrics() + """
                # HELP postern_admissions_total Calls of the webhooks that this replica answered.
                # TYPE postern_admissions_total counter
                postern_admissions_total{result="allowed"} %s
                postern_admissions_total{result="refused"} %s
                """.formatted(admitted, refused));
    }

    private HttpResponse<byte[]> answer(byte[] review, Function<JsonNode, AdmissionAnswer> decide) {
        JsonNode request;
        try {
            request = JsonTrees.MAPPER.readTree(review).path("request");
        } catch (IOException notJson) {
            request = JsonTrees.object();
        }
        if (!request.hasNonNull("uid")) {
            return text(HttpStatus.BAD_REQUEST, "expected an AdmissionReview with a request");
        }
        AdmissionAnswer answer;
        try {
            answer = decide.apply(request);
        } catch (RuntimeException failure) {
            LOG.error("Could not judge a request in namespace {}", request.path("namespace"), failure);
            answer = AdmissionAnswer.refuse(
                    "Postern could not judge the request, so it is refused. Try again. Cause: " + failure);
        }
        (answer.problems().isEmpty() ? admitted : refused).increment();
        String body = answer.toReview(JsonTrees.text(request, "/uid")).toString();
        MutableHttpResponse<byte[]> response = text(HttpStatus.OK, body).contentType(MediaType.APPLICATION_JSON_TYPE);
        // The API server would keep a connection to a stopping replica until it broke in mid-request.
        return health.isReady() ? response : response.header(HttpHeaders.CONNECTION, "close");
    }

    private static MutableHttpResponse<byte[]> text(HttpStatus status, String body) {
        return HttpResponse.<byte[]>status(status)
                .contentType(MediaType.TEXT_PLAIN_TYPE)
                .body(body.getBytes(StandardCharsets.UTF_8));
    }
}

package dev.postern.proxy.intercept;

import static java.nio.charset.StandardCharsets.US_ASCII;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIOException;

import dev.postern.proxy.intercept.credential.SandboxSecrets;
import dev.postern.proxy.intercept.service.InspectionResources;
import dev.postern.proxy.intercept.service.Interceptor;
import dev.postern.proxy.intercept.tls.LeafCertificates;
import dev.postern.proxy.intercept.tls.Pem;
import dev.postern.proxy.intercept.tls.SandboxCa;
import dev.postern.proxy.intercept.tls.TrustRoots;
import dev.postern.proxy.relay.TokenTransport;
import dev.postern.proxy.share.Quota;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.security.KeyStore;
import java.security.cert.Certificate;
import java.security.cert.CertificateFactory;
import java.security.cert.X509Certificate;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.atomic.AtomicReference;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class TrustTest {
    @TempDir
    Path directory;

    @Test
    void bundleAndTrustStoreHoldTheCaTheOperatorsRootsAndThePublicOnes() throws Exception {
        SandboxCa operator = SandboxCa.loadOrCreate(directory.resolve("operator"), true);
        Interceptor interceptor = interceptor(directory.resolve("operator").resolve(SandboxCa.FILE));

        interceptor.publishTrust();

        List<Certificate> bundle = certificates("bundle.pem");
        assertThat(bundle)
                .contains(
                        certificates("ca.pem").getFirst(),
                        operator.certificate().certificate())
                .hasSize(2 + TrustRoots.ofPublic().size())
                .hasSizeGreaterThan(10);
        assertThat(directory.resolve("trust/bundle.pem")).content().doesNotContain("PRIVATE KEY");
        assertThat(directory.resolve("trust/ca.pem")).hasBinaryContent(interceptor.caCertificatePem());
        assertThat(trustStore(null)).containsExactlyInAnyOrderElementsOf(bundle);
        assertThat(trustStore("changeit".toCharArray())).hasSameSizeAs(bundle);
    }

    @Test
    void theJdksRootsCanStandInForTheSystems() throws Exception {
        assertThat(TrustRoots.ofJdk().getFirst().certificate().getPublicKey()).isNotNull();
    }

    @Test
    void theCaSurvivesARestartAndItsKeyIsPrivate() throws IOException {
        byte[] first = interceptor(null).caCertificatePem();

        assertThat(interceptor(null).caCertificatePem()).isEqualTo(first);
        assertThat(PosixFilePermissions.toString(Files.getPosixFilePermissions(authorityFile())))
                .isEqualTo("rw-------");
    }

    @Test
    void withoutATrustDirectoryNoCaIsMadeUntilOneIsNeeded() throws IOException {
        Interceptor interceptor = new Interceptor(
                new InspectionResources(List.of()),
                Quota.alone(),
                directory.resolve("state"),
                true,
                null,
                SandboxSecrets.deliveredOnly(),
                TokenTransport.none());

        interceptor.publishTrust();
        assertThat(authorityFile()).doesNotExist();
        interceptor.ensureAuthority();
        assertThat(authorityFile()).exists();
    }

    @Test
    void aDamagedCaIsAnErrorAndIsLeftAsItIs() throws IOException {
        interceptor(null).ensureAuthority();
        String good = Files.readString(authorityFile());
        Pem strangersKey = Pem.of(
                Pem.PRIVATE_KEY, SandboxCa.loadOrCreate(directory, true).key().getEncoded());
        String mismatched =
                new String(Pem.join(List.of(strangersKey)), US_ASCII) + good.substring(good.indexOf("-----BEGIN CERT"));

        for (String damaged :
                List.of("", good.substring(0, good.length() - 40), good.replace("MII", "MIA"), mismatched)) {
            Files.writeString(authorityFile(), damaged);
            assertThatIOException()
                    .isThrownBy(interceptor(null)::publishTrust)
                    .withMessageContainingAll(authorityFile().toString(), "Delete the file");
            assertThat(authorityFile()).hasContent(damaged);
        }
    }

    @Test
    void aBadUpstreamCaIsNamed() throws IOException {
        Path file = directory.resolve("roots.pem");
        assertThatIOException().isThrownBy(interceptor(file)::publishTrust).withMessageContaining("cannot be read");
        Files.writeString(file, "hello");
        assertThatIOException().isThrownBy(interceptor(file)::publishTrust).withMessageContaining("no certificate");
        Files.write(file, Pem.join(List.of(Pem.of(Pem.CERTIFICATE, new byte[40]))));
        assertThatIOException()
                .isThrownBy(interceptor(file)::publishTrust)
                .withMessageContainingAll("--upstream-ca " + file, "damaged");
    }

    @Test
    void leavesNameOneHostAndAreCachedWithinABoundUntilTheyAge() throws Exception {
        AtomicReference<Instant> now = new AtomicReference<>(Instant.now());
        SandboxCa authority = SandboxCa.loadOrCreate(directory, true);
        LeafCertificates leaves = Endpoints.leaves(authority, now::get);
        String longName = "a".repeat(63) + ".example.test";

        X509Certificate leaf = leaves.obtain(longName).certificate();
        leaf.verify(authority.certificate().certificate().getPublicKey());
        assertThat(leaf.getSubjectAlternativeNames()).containsExactly(List.of(2, longName));

        LeafCertificates.Leaf busy = leaves.obtain("busy.example.test");
        for (int i = 0; i < 2 * Quota.CERTIFICATES; i++) {
            leaves.remember(i + ".example.test", busy);
            assertThat(leaves.obtain("busy.example.test")).isSameAs(busy);
        }
        assertThat(leaves.cached(longName)).isNull();
        now.set(now.get().plus(Duration.ofDays(8)));
        assertThat(leaves.obtain("busy.example.test").certificate().getNotAfter())
                .isAfter(busy.certificate().getNotAfter());
    }

    private Interceptor interceptor(Path upstreamCa) {
        return new Interceptor(
                new InspectionResources(upstreamCa == null ? List.of() : List.of(upstreamCa)),
                Quota.alone(),
                directory.resolve("state"),
                true,
                directory.resolve("trust"),
                SandboxSecrets.deliveredOnly(),
                TokenTransport.none());
    }

    private Path authorityFile() {
        return directory.resolve("state").resolve(SandboxCa.FILE);
    }

    private List<Certificate> certificates(String name) throws Exception {
        try (InputStream in = Files.newInputStream(directory.resolve("trust").resolve(name))) {
            return List.copyOf(CertificateFactory.getInstance("X.509").generateCertificates(in));
        }
    }

    private List<Certificate> trustStore(char[] password) throws Exception {
        KeyStore store =
                KeyStore.getInstance(directory.resolve("trust/truststore.p12").toFile(), password);
        List<Certificate> trusted = new ArrayList<>();
        for (String alias : Collections.list(store.aliases())) {
            assertThat(store.isCertificateEntry(alias)).isTrue();
            trusted.add(store.getCertificate(alias));
        }
        return trusted;
    }
}

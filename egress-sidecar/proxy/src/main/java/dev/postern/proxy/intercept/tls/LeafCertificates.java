package dev.postern.proxy.intercept.tls;

import dev.postern.proxy.share.Allowance;
import java.io.IOException;
import java.net.Socket;
import java.security.GeneralSecurityException;
import java.security.KeyPair;
import java.security.Principal;
import java.security.PrivateKey;
import java.security.cert.X509Certificate;
import java.time.Duration;
import java.time.Instant;
import java.time.InstantSource;
import java.util.LinkedHashMap;
import javax.net.ssl.SSLEngine;
import javax.net.ssl.X509ExtendedKeyManager;
import org.bouncycastle.asn1.x500.RDN;
import org.bouncycastle.asn1.x500.X500Name;
import org.bouncycastle.asn1.x509.AuthorityKeyIdentifier;
import org.bouncycastle.asn1.x509.BasicConstraints;
import org.bouncycastle.asn1.x509.Certificate;
import org.bouncycastle.asn1.x509.ExtendedKeyUsage;
import org.bouncycastle.asn1.x509.Extension;
import org.bouncycastle.asn1.x509.GeneralName;
import org.bouncycastle.asn1.x509.GeneralNames;
import org.bouncycastle.asn1.x509.KeyPurposeId;
import org.bouncycastle.asn1.x509.KeyUsage;
import org.bouncycastle.asn1.x509.SubjectKeyIdentifier;
import org.bouncycastle.asn1.x509.TBSCertificate;
import org.bouncycastle.asn1.x509.X509ObjectIdentifiers;
import org.jspecify.annotations.Nullable;

/**
 * The certificates shown to workloads, each for exactly one host, so that no client reuses a connection for a sibling.
 * All sandboxes share their key, which never leaves the process. Each has a cache of its own.
 */
public final class LeafCertificates {
    private static final Duration VALIDITY = Duration.ofDays(30);
    private static final Duration RENEW_AFTER = Duration.ofDays(7);
    private static final int MAX_COMMON_NAME = 64;

    public record Leaf(X509Certificate certificate, Instant renewAt) {}

    private final SandboxCa ca;
    private final InstantSource clock;
    private final KeyPair keys;
    private final Allowance room;
    private final LinkedHashMap<String, Leaf> byLastUse = new LinkedHashMap<>(16, 0.75f, true);

    public LeafCertificates(SandboxCa ca, KeyPair keys, Allowance room, InstantSource clock) {
        this.ca = ca;
        this.clock = clock;
        this.keys = keys;
        this.room = room;
    }

    public synchronized @Nullable Leaf cached(String host) {
        Leaf leaf = byLastUse.get(host);
        return leaf != null && clock.instant().isBefore(leaf.renewAt()) ? leaf : null;
    }

    public synchronized void remember(String host, Leaf leaf) {
        byLastUse.put(host, leaf);
        if (byLastUse.size() > room.limit()) {
            byLastUse.pollFirstEntry();
        }
        room.holds(byLastUse.size());
    }

    /** Signs a certificate unless one is cached, so it is not for the event loop. */
    public Leaf obtain(String host) {
        Leaf leaf = cached(host);
        if (leaf == null) {
            try {
                leaf = issue(host);
            } catch (GeneralSecurityException | IOException e) {
                throw new IllegalStateException("Cannot sign a certificate for " + host + ": " + e.getMessage(), e);
            }
            remember(host, leaf);
        }
        return leaf;
    }

    private Leaf issue(String host) throws GeneralSecurityException, IOException {
        RDN organization = Certificates.namePart(X509ObjectIdentifiers.organization, "Postern");
        RDN commonName = Certificates.namePart(X509ObjectIdentifiers.commonName, host);
        RDN[] subject =
                host.length() <= MAX_COMMON_NAME ? new RDN[] {organization, commonName} : new RDN[] {organization};
        TBSCertificate issuer = Certificate.getInstance(ca.certificate().der()).getTBSCertificate();
        byte[] issuerKeyId =
                SubjectKeyIdentifier.fromExtensions(issuer.getExtensions()).getKeyIdentifier();
        Instant now = clock.instant();
        Pem signed = Certificates.issue(
                issuer.getSubject(),
                ca.key(),
                new X500Name(subject),
                keys.getPublic(),
                now,
                VALIDITY,
                Extension.create(Extension.basicConstraints, true, new BasicConstraints(false)),
                Extension.create(Extension.keyUsage, true, new KeyUsage(KeyUsage.digitalSignature)),
                Extension.create(
                        Extension.extendedKeyUsage, false, new ExtendedKeyUsage(KeyPurposeId.id_kp_serverAuth)),
                Extension.create(Extension.authorityKeyIdentifier, false, new AuthorityKeyIdentifier(issuerKeyId)),
                Extension.create(
                        Extension.subjectKeyIdentifier,
                        false,
                        new SubjectKeyIdentifier(Certificates.keyId(keys.getPublic()))),
                Extension.create(
                        Extension.subjectAlternativeName,
                        false,
                        new GeneralNames(new GeneralName(GeneralName.dNSName, host))));
        return new Leaf(signed.certificate(), now.plus(RENEW_AFTER));
    }

    /** It gives a handshake the certificate for its engine's peer host. */
    public X509ExtendedKeyManager keyManager() {
        return new X509ExtendedKeyManager() {
            @Override
            public @Nullable String chooseEngineServerAlias(String keyType, Principal[] issuers, SSLEngine engine) {
                return keyType.startsWith("EC") ? engine.getPeerHost() : null;
            }

            @Override
            public X509Certificate[] getCertificateChain(String host) {
                return new X509Certificate[] {obtain(host).certificate()};
            }

            @Override
            public PrivateKey getPrivateKey(String host) {
                return keys.getPrivate();
            }

            @Override
            public String[] getServerAliases(String keyType, Principal[] issuers) {
                return new String[0];
            }

            @Override
            public String[] getClientAliases(String keyType, Principal[] issuers) {
                return new String[0];
            }

            @Override
            public @Nullable String chooseServerAlias(String keyType, Principal[] issuers, Socket socket) {
                return null;
            }

            @Override
            public @Nullable String chooseClientAlias(String[] keyTypes, Principal[] issuers, Socket socket) {
                return null;
            }
        };
    }
}

package dev.postern.tests.sidecar;

import static org.assertj.core.api.Assertions.assertThat;

import dev.postern.tests.lab.Await;
import dev.postern.tests.lab.Family;
import dev.postern.tests.lab.Host;
import dev.postern.tests.lab.Mode;
import dev.postern.tests.lab.TcpOrigin;
import java.io.IOException;
import java.net.ConnectException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** The workload and the sidecar dial the same origins from one pool of ports, and conntrack remembers a reset flow. */
class SourcePortsIT extends SharedSidecar {
    private static final String DENIED = "denied.example.test";
    private static final String ALL_BUT_ONE_NAME = "default: allow\ndeny: [" + DENIED + "]";

    /** A connection that the origin has reset, and the ports that it left behind. */
    private record Aborted(Host host, String address, TcpOrigin origin, int workloadPort, int sidecarPort) {}

    /** A socket in TIME_WAIT, left by an earlier test, could hold the port that a later one binds. */
    @Override
    void configure() {
        lab.pod().sh("echo 0 >/proc/sys/net/ipv4/tcp_max_tw_buckets");
    }

    @AfterEach
    void restoreThePod() {
        drawPortsFrom(32768, 60999);
        lab.enforcer().sh("nft 'add table inet one_zone; delete table inet one_zone'");
    }

    @ParameterizedTest
    @EnumSource(Family.class)
    void theSidecarMayDrawAPortThatTheWorkloadHad(Family family) throws IOException {
        allow("*.example.test");
        Aborted old = abort(family);
        drawPortsFrom(old.workloadPort(), old.workloadPort());

        assertThat(greets(old, 20000, old.host().name())).isTrue();
    }

    @ParameterizedTest
    @EnumSource(Family.class)
    void theWorkloadMayDrawAPortThatTheSidecarHad(Family family) throws IOException {
        allow("*.example.test");
        Aborted old = abort(family);

        assertThat(greets(old, old.sidecarPort(), old.host().name())).isTrue();
    }

    @ParameterizedTest
    @EnumSource(Family.class)
    void aPortThatTheSidecarHadLeadsNoDeniedNamePastTheProxy(Family family) throws IOException {
        sidecar.policy(ALL_BUT_ONE_NAME);
        Aborted old = abort(family);

        assertThat(greets(old, old.sidecarPort(), DENIED)).isFalse();
        assertThat(old.origin().connections()).isEqualTo(1);
    }

    @ParameterizedTest
    @EnumSource(Family.class)
    void aPortThatARemovedAddressRulePassedLeadsNoDeniedNamePastTheProxy(Family family) throws IOException {
        allow("*.example.test", "0.0.0.0/0", "::/0");
        Aborted old = abort(family);
        assertThat(old.sidecarPort()).as("the port that the origin saw").isEqualTo(old.workloadPort());

        sidecar.policy(ALL_BUT_ONE_NAME);

        assertThat(greets(old, old.workloadPort(), DENIED)).isFalse();
        assertThat(old.origin().connections()).isEqualTo(1);
    }

    @ParameterizedTest
    @EnumSource(Family.class)
    void aPortThatAnAddressRulePassedLeadsNoInspectedNamePastTheProxy(Family family) throws IOException {
        allow("*.example.test", "0.0.0.0/0", "::/0");
        Aborted old = abort(family);

        allow("{host: " + old.host().name() + ", http: [GET /]}", "0.0.0.0/0", "::/0");

        assertThat(greets(old, old.workloadPort(), old.host().name())).isFalse();
        assertThat(old.origin().connections()).isEqualTo(1);
    }

    @ParameterizedTest
    @EnumSource(Family.class)
    void withoutZonesASharedPortFailsClosed(Family family) throws IOException {
        sidecar.policy(ALL_BUT_ONE_NAME);
        // The first rule to set a zone wins.
        lab.enforcer()
                .sh("nft 'table inet one_zone { chain first { type filter hook output priority -400;"
                        + " ct zone set 0; }; }'");
        Aborted old = abort(family);

        assertThat(greets(old, old.sidecarPort(), DENIED)).isFalse();
        if (lab.mode() == Mode.GATE) {
            // The dial below would succeed there, once its SYN is repeated.
            assertThat(old.origin().connections()).isEqualTo(1);
            return;
        }
        drawPortsFrom(old.workloadPort(), old.workloadPort());
        assertThat(greets(old, 20001, old.host().name())).isFalse();

        assertThat(old.origin().connections()).isEqualTo(1);
        sidecar.awaitDecision(
                "host", old.host().name(), "error", "cannot connect to " + endpoint(old) + ": Connection refused");
    }

    @ParameterizedTest
    @EnumSource(Family.class)
    void anOriginThatMissedTheSidecarsResetGetsAnother(Family family) throws IOException {
        allow("*.example.test");
        Host host = resolved(family);
        TcpOrigin origin = host.tcp(443, socket -> {
            while (true) {
                socket.getOutputStream().write(0);
                Thread.sleep(20);
            }
        });
        Socket client = lab.pod().connect(host.address(family), 443);
        client.getOutputStream().write(Hello.to(host.name()));
        assertThat(client.getInputStream().read()).isZero();
        lab.internet()
                .sh("nft 'table inet lossy { chain in { type filter hook input priority 0;"
                        + " tcp flags & rst == rst counter drop; }; }'");

        Wire.reset(client);
        Await.until(
                "a reset to be lost",
                () -> !lab.internet().sh("nft list table inet lossy").contains("packets 0 "));
        lab.internet().sh("nft delete table inet lossy");

        Await.until("the origin to notice", () -> origin.open() == 0);
    }

    private Aborted abort(Family family) throws IOException {
        Host host = resolved(family);
        byte[] hello = Hello.to(host.name());
        AtomicInteger sidecarPort = new AtomicInteger();
        TcpOrigin origin = host.tcp(443, socket -> {
            if (sidecarPort.compareAndSet(0, socket.getPort())) {
                socket.getInputStream().readNBytes(hello.length);
                Wire.reset(socket);
            } else {
                TcpOrigin.ECHO.serve(socket);
            }
        });
        try (Socket client = lab.pod().connect(host.address(family), 443)) {
            assertThat(Wire.echoes(client, hello)).isFalse();
            return new Aborted(host, host.address(family), origin, client.getLocalPort(), sidecarPort.get());
        }
    }

    /** With a second address, a dial that went wrong would be made good there. */
    private Host resolved(Family family) {
        Host host = newHost();
        lab.resolver().set(host.name(), host.address(family));
        lab.workload("getent", "ahosts", host.name()).run().ok();
        return host;
    }

    /** Whether a ClientHello, sent from this port to the same origin, comes back. */
    private boolean greets(Aborted old, int fromPort, String serverName) {
        return lab.pod().call(() -> {
            try (Socket socket = new Socket()) {
                socket.setReuseAddress(true);
                socket.setSoTimeout((int) Await.PATIENCE.toMillis());
                socket.bind(new InetSocketAddress(fromPort));
                socket.connect(new InetSocketAddress(InetAddress.ofLiteral(old.address()), 443), socket.getSoTimeout());
                return Wire.echoes(socket, Hello.to(serverName));
            } catch (ConnectException refused) {
                return false;
            }
        });
    }

    private static String endpoint(Aborted old) {
        return Family.bracketed(old.address()) + ":443";
    }

    private void drawPortsFrom(int lowest, int highest) {
        lab.enforcer().sh("echo " + lowest + " " + highest + " >/proc/sys/net/ipv4/ip_local_port_range");
    }
}

package dev.postern.injector.webhook;

/** What the kubelet's probes and Prometheus are told. */
public interface Health {
    boolean isAlive();

    boolean isReady();

    /** In Prometheus's text format. */
    String metrics();
}

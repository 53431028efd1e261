package dev.postern.injector.pod;

import com.fasterxml.jackson.databind.JsonNode;
import java.util.List;
import java.util.Set;

/** The Pod Security {@code baseline} profile of Kubernetes 1.35, which a namespace with our sidecar cannot enforce. */
record Baseline(String subject, List<String> problems) {
    private static final Set<String> CAPABILITIES = Set.of(
            "AUDIT_WRITE",
            "CHOWN",
            "DAC_OVERRIDE",
            "FOWNER",
            "FSETID",
            "KILL",
            "MKNOD",
            "NET_BIND_SERVICE",
            "SETFCAP",
            "SETGID",
            "SETPCAP",
            "SETUID",
            "SYS_CHROOT");
    private static final Set<String> SYSCTLS = Set.of(
            "kernel.shm_rmid_forced",
            "net.ipv4.ip_local_port_range",
            "net.ipv4.ip_local_reserved_ports",
            "net.ipv4.ip_unprivileged_port_start",
            "net.ipv4.ping_group_range",
            "net.ipv4.tcp_fin_timeout",
            "net.ipv4.tcp_keepalive_intvl",
            "net.ipv4.tcp_keepalive_probes",
            "net.ipv4.tcp_keepalive_time",
            "net.ipv4.tcp_rmem",
            "net.ipv4.tcp_syncookies",
            "net.ipv4.tcp_wmem");
    private static final Set<String> SELINUX_TYPES =
            Set.of("", "container_t", "container_init_t", "container_kvm_t", "container_engine_t");
    private static final Set<String> PROFILE_TYPES = Set.of("", "RuntimeDefault", "Localhost");
    private static final List<String> HANDLERS =
            List.of("livenessProbe", "readinessProbe", "startupProbe", "lifecycle/postStart", "lifecycle/preStop");
    private static final String APPARMOR_ANNOTATION = "container.apparmor.security.beta.kubernetes.io/";

    static void checkPod(PodJson pod, List<String> problems) {
        Baseline check = new Baseline("The pod", problems);
        for (String field : List.of("hostNetwork", "hostPID", "hostIPC")) {
            check.forbid(pod.spec().path(field).asBoolean(), "sets " + field);
        }
        for (JsonNode volume : pod.list("volumes")) {
            check.forbid(volume.hasNonNull("hostPath"), "has the hostPath volume " + JsonTrees.name(volume));
        }
        for (JsonNode sysctl : pod.spec().at("/securityContext/sysctls")) {
            check.forbid(!SYSCTLS.contains(JsonTrees.name(sysctl)), "sets the sysctl " + JsonTrees.name(sysctl));
        }
        pod.json()
                .at("/metadata/annotations")
                .forEachEntry((key, value) -> check.forbid(
                        key.startsWith(APPARMOR_ANNOTATION) && !value.asText().matches("|runtime/default|localhost/.*"),
                        "sets the AppArmor profile " + value.asText()));
        check.securityContext(pod.spec().path("securityContext"));
    }

    static void checkContainer(PodJson pod, JsonNode container, Set<String> harmless, List<String> problems) {
        Baseline check = new Baseline("Container " + JsonTrees.name(container), problems);
        JsonNode context = container.path("securityContext");
        check.securityContext(context);
        check.forbid(context.path("privileged").asBoolean(), "is privileged");
        // In a user namespace, an unmasked /proc/sys/net is still read-only without NET_ADMIN.
        check.forbid(
                pod.spec().path("hostUsers").asBoolean(true)
                        && !JsonTrees.text(context, "/procMount").matches("|Default"),
                "sets procMount without hostUsers: false");
        for (String capability : JsonTrees.strings(context.at("/capabilities/add"))) {
            if (pod.isBehindGate() && capability.equals("NET_ADMIN") && !harmless.contains(capability)) {
                problems.add(check.subject + " adds the capability NET_ADMIN, with which it could attach a link of its"
                        + " own past the pod's gate. Remove it, set hostUsers: false, or use a RuntimeClass whose"
                        + " handler is gVisor or Kata.");
            } else {
                check.forbid(
                        !CAPABILITIES.contains(capability) && !harmless.contains(capability),
                        "adds the capability " + capability);
            }
        }
        checkHostAccess(container, problems);
    }

    /** The kubelet would open or dial these from the node, where no sidecar filters. */
    static void checkHostAccess(JsonNode container, List<String> problems) {
        Baseline check = new Baseline("Container " + JsonTrees.name(container), problems);
        for (JsonNode port : container.path("ports")) {
            check.forbid(port.path("hostPort").asInt() != 0, "sets hostPort " + port.path("hostPort"));
        }
        for (String handler : HANDLERS) {
            JsonNode action = container.at("/" + handler);
            String host = JsonTrees.text(action, "/httpGet/host") + JsonTrees.text(action, "/tcpSocket/host");
            check.forbid(!host.isEmpty(), "sets a host in its " + handler.replace('/', '.'));
        }
    }

    private void securityContext(JsonNode context) {
        forbid(context.at("/windowsOptions/hostProcess").asBoolean(), "sets hostProcess");
        for (String profile : List.of("seccompProfile", "appArmorProfile")) {
            String type = JsonTrees.text(context.path(profile), "/type");
            forbid(!PROFILE_TYPES.contains(type), "sets " + profile + " to " + type);
        }
        JsonNode seLinux = context.path("seLinuxOptions");
        forbid(
                !SELINUX_TYPES.contains(JsonTrees.text(seLinux, "/type"))
                        || !(JsonTrees.text(seLinux, "/user") + JsonTrees.text(seLinux, "/role")).isEmpty(),
                "sets its own SELinux user, role or type");
    }

    private void forbid(boolean violated, String what) {
        if (violated) {
            problems.add(subject + " " + what
                    + ", which is beyond Pod Security baseline and could get round the egress sidecar. Remove it.");
        }
    }
}

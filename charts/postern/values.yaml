global:
  # One image serves the injector, the sidecar and the probe. Build and push it as docs/image.md shows.
  posternImage:
    repository: localhost/postern
    # Empty means the chart's appVersion.
    tag: ""
    # Such as sha256:0123...; it wins over the tag.
    digest: ""
    pullPolicy: IfNotPresent
  # Replaces the registry in the repository above, for a mirror.
  imageRegistry: ""
  # Names of Secrets. Injected pods get them too, so they must exist in every covered namespace.
  imagePullSecrets: []

# EgressPolicies to create, each with a name, a spec and a namespace that exists (empty means the release's).
policies: []

# ClusterEgressPolicies to create, each with a name and a spec: denies, allows and ceilings for the pods that it selects.
# See docs/layers.md.
clusterPolicies: []

# Namespaces in which the injector may read Secrets, to send a running pod those that its policy names. They must exist.
# A warm pod needs this for a Secret that it gains when it is claimed, and node mode needs it for every Secret.
secretNamespaces: []

serviceAccountTokens:
  # The audiences for which a policy may use its pod's identity, such as sts.amazonaws.com. The injector refuses to
  # start with one that the API server accepts.
  audiences: []

guardrail:
  # Denied in every covered pod. No policy, audit mode or control API overrides it. An address or a range always holds.
  # A name holds in lookups, for every name on an alias chain, and in the SNI or Host on ports 80 and 443, also of an
  # allowed range. It cannot hold for a flow that gives no name (`protocol: raw`, CONNECT, bare HTTP/2), on the other ports or the UDP
  # of an allowed range, or under a `direct` rule. To close those too, deny the host's addresses.
  # `postern check --guardrail` lists such rules of a policy. A pattern here must end in a domain: not `api.*`.
  deny: []

sidecar:
  # No CPU limit: a throttled sidecar would slow every connection of its pod.
  resources:
    requests: {cpu: 10m, memory: 64Mi}
    limits: {memory: 256Mi}
  # Those resources would take a pod out of the Guaranteed QoS class. In such a pod the sidecar has this as its CPU
  # request and limit, and requests its whole memory limit. Empty lets the pod become Burstable, with a warning.
  guaranteedCPU: 250m
  # false starts pods a second sooner, and is meant for runc only. See "Node reboots" in docs/kubernetes.md.
  startupProbe: true
  # A corporate proxy, as http://HOST:PORT. Every pod's spec shows it, so it takes no password.
  upstreamProxy: ""
  # A Secret with the proxy's `username` and `password`. It must exist in every covered namespace.
  upstreamProxySecret: ""
  # Hosts, domains and ranges to reach without the proxy.
  noProxy: []
  # PEM certificates that sidecars and workloads trust beside the public roots. Use --set-file.
  upstreamCA: ""
  # A resolver chooses the addresses that an allowed name opens. A pod whose dnsConfig names one that is not listed here
  # gets the cluster's instead. These two are what kubernetes-sigs/agent-sandbox sets by default.
  trustedNameservers: [8.8.8.8, 1.1.1.1]
  # For a dial to an origin. A slow response or an idle stream never times out.
  connectTimeoutSeconds: 15
  # Log lines a second. Beyond that, decisions are counted by destination.
  logRate: 1000
  # A last line for every HTTP denial, such as where to ask for access.
  denialNote: ""

# Node mode: an agent on each node enforces from outside the pods, in namespaces labelled postern.dev/inject=node.
# The agents take the corporate proxy, the roots and the tuning from `sidecar`. See docs/node-mode.md.
node:
  # The agent is privileged, so the release's namespace must allow Pod Security `privileged`.
  enabled: false
  # Where the node's container runtime looks for CNI plugins, and for their configuration. k3s and GKE differ.
  cniBinDir: /opt/cni/bin
  cniConfDir: /etc/cni/net.d
  # Where it mounts the pods' network namespaces.
  netnsDir: /var/run/netns
  # The kubelet's podLogsDir. A pod's decisions are copied to the log of its container `postern`.
  podLogsDir: /var/log/pods
  # Holds the gates, and each pod's ledger and CA. It must be on a tmpfs. Change it only while no pod is in node mode.
  runDir: /run/postern-node
  # For CRI-O: switches CHECK off in the CNI's list, since the primary plugin does not find its interface in the pod.
  disableCheck: false
  # No CPU limit: a throttled agent would slow every connection of its node's pods.
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}
  # Set it to system-node-critical where the namespace may use that class.
  priorityClassName: ""
  # A covered pod cannot start on a node that has no agent.
  nodeSelector: {}
  tolerations: [{operator: Exists}]
  podLabels: {}
  podAnnotations: {}

injector:
  # false installs no webhook, so no pod is covered and `helm test` fails.
  enabled: true
  # Covered pods are refused while no replica answers.
  replicas: 2
  # For a control plane that cannot reach pods, as on EKS with another CNI. Each replica then needs a node of its own,
  # and the release's namespace must allow Pod Security `privileged`.
  hostNetwork: false
  # Where the webhooks listen. With hostNetwork, choose a port that is free on the nodes and open to the control plane.
  port: 8443
  # Where node agents connect, with node.enabled.
  agentPort: 8444
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 512Mi}
  # How long the API server waits for an answer before it refuses the pod.
  timeoutSeconds: 10
  certificate:
    # The certificate is replaced, with no failed admission, after half of this.
    validity: 8760h
    certManager:
      # Let cert-manager issue the certificate. It must be installed, with its CA injector.
      enabled: false
      # An issuer that fills in ca.crt, such as {kind: ClusterIssuer, name: corp}. Empty means a CA of the chart's own.
      issuerRef: {}
  # Set it to system-cluster-critical where the namespace may use that class.
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  podLabels: {}
  podAnnotations: {}
  # null leaves the choice to the platform.
  runAsUser: 65532

crds:
  # Helm never upgrades a chart's CRDs, so the injector applies them when it starts. With false it has no right to, and
  # you run `kubectl apply --server-side --force-conflicts -f charts/postern/crds` before each upgrade.
  update: true

admissionPolicy:
  # After `helm uninstall`, keep refusing covered pods, so that a warm pool cannot refill without the sidecar.
  keep: true
  # The Pod Security profile that a covered pod's own containers are held to: baseline or restricted.
  podSecurity: baseline
  # Refuses exec and attach into a sidecar, but for `postern explain TARGET`, and into the injector and the agents.
  guardExec:
    enabled: false
    # The groups that may all the same, such as system:masters.
    groups: []

metrics:
  # For the Prometheus Operator: scrapes the injector, every sidecar and every agent.
  podMonitor:
    enabled: false
    interval: 60s
    labels: {}
  # For the Prometheus Operator: the rules in files/alerts.yaml.
  alerts:
    enabled: false
    labels: {}
  # A ConfigMap with files/dashboard.json, labelled for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}

# What `helm test` runs; charts/enforcement-probe/values.yaml has the rest.
probe:
  enabled: true
  # This label has the webhook inject the probe's pod. The chart makes the policy postern-probe, which allows
  # probe.allowed and nothing else. Name one of your own to test that instead.
  podLabels:
    postern.dev/policy: postern-probe
  # EgressPolicies to prove rule by rule, as NAME or NAMESPACE/NAME, each in a new pod. The pod that does this may make,
  # debug and delete pods in those namespaces.
  policies: []
  # Prove each on every node that has probe.nodeSelector and whose taints probe.tolerations cover.
  everyNode: false
  # A cron schedule, such as "17 * * * *", on which to do so besides `helm test`. With metrics.alerts.enabled and
  # kube-state-metrics, a failed or missing run raises an alert.
  schedule: ""

{{- if .Values.injector.enabled }}
{{- $name := include "postern.name" . }}
{{- $sidecar := .Values.sidecar }}
{{- $port := .Values.injector.port | default 8443 | int }}
{{- $agents := (.Values.node).enabled | default false }}
{{- $agentPort := .Values.injector.agentPort | default 8444 | int }}
{{- if and $agents (eq $port $agentPort) }}
{{- fail "injector.port and injector.agentPort must differ" }}
{{- end }}
{{- if and (not $sidecar.upstreamProxy) (or $sidecar.upstreamProxySecret $sidecar.noProxy) }}
{{- fail "sidecar.upstreamProxySecret and sidecar.noProxy have no effect without sidecar.upstreamProxy" }}
{{- end }}
{{- $settings := dict
  "POSTERN_NAME" $name
  "POSTERN_NAMESPACE" .Release.Namespace
  "POSTERN_INJECTOR_PORT" (toString $port)
  "POSTERN_AGENT_PORT" ($agents | ternary (toString $agentPort) "")
  "POSTERN_TOKEN_AUDIENCES" (join "," ((.Values.serviceAccountTokens).audiences | default list))
  "POSTERN_CERTIFICATE_VALIDITY" .Values.injector.certificate.validity
  "POSTERN_CERTIFICATE_SECRET" (.Values.injector.certificate.certManager.enabled | ternary (print $name "-tls") "")
  "POSTERN_SIDECAR_IMAGE" (include "enforcement-probe.image" .)
  "POSTERN_SIDECAR_PULL_POLICY" .Values.global.posternImage.pullPolicy
  "POSTERN_SIDECAR_PULL_SECRETS" (include "postern.pullSecrets" .)
  "POSTERN_SIDECAR_RESOURCES" ($sidecar.resources | default dict | toJson)
  "POSTERN_SIDECAR_GUARANTEED_CPU" ($sidecar.guaranteedCPU | default "" | toString)
  "POSTERN_SIDECAR_STARTUP_PROBE" (eq (toString $sidecar.startupProbe) "false" | ternary "false" "")
  "POSTERN_SIDECAR_GUARDRAIL" (dict "deny" ((.Values.guardrail).deny | default list) | toJson)
  "POSTERN_SIDECAR_UPSTREAM_CA" $sidecar.upstreamCA
  "POSTERN_SIDECAR_UPSTREAM_PROXY" $sidecar.upstreamProxy
  "POSTERN_SIDECAR_UPSTREAM_PROXY_SECRET" $sidecar.upstreamProxySecret
  "POSTERN_SIDECAR_NO_PROXY" (join "," $sidecar.noProxy)
  "POSTERN_SIDECAR_CONNECT_TIMEOUT" ($sidecar.connectTimeoutSeconds | default 15 | int | toString)
  "POSTERN_SIDECAR_LOG_RATE" ($sidecar.logRate | default 1000 | int | toString)
  "POSTERN_SIDECAR_DENIAL_NOTE" $sidecar.denialNote
  "POSTERN_SIDECAR_TRUSTED_NAMESERVERS" (join "," $sidecar.trustedNameservers) }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "postern.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.injector.replicas }}
  strategy:
    {{- /* On the host's network, a new replica may have no node until an old one frees the port. */}}
    rollingUpdate: {maxUnavailable: {{ if .Values.injector.hostNetwork }}1{{ else }}0{{ end }}, maxSurge: 100%}
  selector:
    matchLabels: {{- include "postern.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "postern.selector" . | fromYaml) (.Values.injector.podLabels | default dict) | toYaml | nindent 8 }}
      {{- $crds := dict "checksum/crds" ((.Files.Glob "crds/*.yaml").AsConfig | sha256sum) }}
      annotations: {{- merge $crds (.Values.injector.podAnnotations | default dict) | toYaml | nindent 8 }}
    spec:
      {{- if .Values.injector.hostNetwork }}
      hostNetwork: true
      # The injector takes its own resolver for the cluster's.
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "postern.selector" . | nindent 14 }}
      {{- if include "postern.updatesCrds" . }}
      volumes: [{name: crds, configMap: {name: {{ $name }}-crds}}]
      {{- end }}
      {{- include "postern.podSpec" . | nindent 6 }}
          {{- if include "postern.updatesCrds" . }}
          args: [injector, --crds, /etc/postern/crds]
          volumeMounts: [{name: crds, mountPath: /etc/postern/crds, readOnly: true}]
          {{- else }}
          args: [injector]
          {{- end }}
          env:
            - name: POSTERN_REPLICA
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            {{- range $key, $value := $settings }}
            {{- if $value }}
            - name: {{ $key }}
              value: {{ $value | replace "$" "$$" | quote }}
            {{- end }}
            {{- end }}
          ports:
            - {name: https, containerPort: {{ $port }}}
            {{- if $agents }}
            - {name: agents, containerPort: {{ $agentPort }}}
            {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
            failureThreshold: 6
---
apiVersion: v1
kind: Service
metadata: {{- include "postern.metadata" . | nindent 2 }}
spec:
  selector: {{- include "postern.selector" . | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https}
    {{- if $agents }}
    # Only the leader listens, and an agent tries until it gets there.
    - {name: agents, port: 8444, targetPort: agents}
---
# The injector writes the hash of its key here, for the agents to know it by.
apiVersion: v1
kind: ConfigMap
metadata: {{- include "postern.metadata" . | nindent 2 }}
    {{- end }}
---
# The injector fills it. Nothing random is rendered, so every render of the chart is the same.
apiVersion: v1
kind: Secret
metadata: {{- include "postern.metadata" . | nindent 2 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "postern.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "postern.selector" . | nindent 6 }}
{{- if .Values.injector.replicas }}
---
# Ready replicas are not reachable for another moment. This ends the install only once the API server gets through.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}-check
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "postern.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: post-install
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      {{- include "postern.podSpec" . | nindent 6 }}
          args: [injector, --await-webhooks, {{ .Release.Namespace | quote }}]
{{- end }}
{{- end }}

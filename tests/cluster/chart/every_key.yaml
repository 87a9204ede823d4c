# vCluster's keys that shape the chart's objects and have no second name. Each marker, a word with m and a hyphen in front, has to show in them.
controlPlane:
  advanced:
    defaultImageRegistry: m-registry.example
    globalMetadata: {labels: {m-every-label: a}, annotations: {m-every-annotation: a}}
    podDisruptionBudget: {enabled: true, minAvailable: 1, maxUnavailable: null, unhealthyPodEvictionPolicy: AlwaysAllow}
    serviceAccount: {enabled: true, name: m-account, labels: {m-account-label: a}, annotations: {m-account-note: a}}
    workloadServiceAccount:
      enabled: true
      name: m-workload
      imagePullSecrets: [{name: m-pull}]
      labels: {m-workload-label: a}
      annotations: {m-workload-note: a}
  backingStore:
    etcd:
      external: {enabled: false, endpoint: "", tls: {caFile: "", certFile: "", keyFile: ""}}
      deploy:
        enabled: true
        statefulSet:
          image: {registry: etcd.example, repository: m-etcd, tag: m-etcd-tag}
          imagePullPolicy: Never
          env: [{name: m-etcd-variable, value: a}]
          persistence:
            volumeClaim: {enabled: true, size: 7Gi, storageClass: m-class, retentionPolicy: Delete, accessModes: [ReadWriteOncePod]}
  coredns:
    overwriteConfig: ".:1053 {\n    whoami # m-corefile\n}\n"
    overwriteManifests: ""
    priorityClassName: m-dns-priority
    security: {podSecurityContext: {runAsUser: 1000680000}, containerSecurityContext: {seLinuxOptions: {level: m-dns-level}}}
    service: {labels: {m-dns-service-label: a}, annotations: {m-dns-service-note: a}, spec: {sessionAffinity: ClientIP}}
    deployment:
      labels: {m-dns-label: a}
      annotations: {m-dns-note: a}
      pods: {labels: {m-dns-pod-label: a}, annotations: {m-dns-pod-note: a}}
      nodeSelector: {m-dns-node: a}
      tolerations: [{key: m-dns-taint, operator: Exists}]
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: m-dns-apart, labelSelector: {matchLabels: {k8s-app: vcluster-kube-dns}}}
      topologySpreadConstraints: [{maxSkew: 1, topologyKey: m-dns-spread, whenUnsatisfiable: DoNotSchedule}]
  distro:
    k8s:
      version: ""
      image: {registry: ghcr.io, tag: v1.33.4}
      imagePullPolicy: Always
      env: [{name: m-kubernetes-variable, value: a}]
  ingress:
    enabled: true
    host: m-host.example
    pathType: Prefix
    labels: {m-ingress-label: a}
    annotations: {m-ingress-note: a}
    spec: {ingressClassName: m-ingress-class}
  service:
    labels: {m-service-label: a}
    httpsNodePort: 30085
    spec: {type: LoadBalancer, loadBalancerIP: 192.0.2.10}
  serviceMonitor: {enabled: true, annotations: {m-monitor-note: a}}
  statefulSet:
    labels: {m-set-label: a}
    annotations: {m-set-note: a}
    image: {registry: "", repository: m-syncer, tag: m-syncer-tag}
    env: [{name: m-variable, value: a}]
    dnsPolicy: Default
    dnsConfig: {searches: [m-search.example]}
    hostAliases: [{ip: 192.0.2.1, hostnames: [m-alias]}]
    runtimeClassName: m-runtime
    initContainers: [{name: m-first, image: "app:1"}]
    sidecarContainers: [{name: m-sidecar, image: "app:1"}]
    probes:
      livenessProbe: {enabled: false}
      readinessProbe: {failureThreshold: 60}
      startupProbe: {periodSeconds: 6}
    security: {containerSecurityContext: {runAsUser: 0, runAsGroup: 0, seLinuxOptions: {level: m-level}}}
    persistence:
      volumeClaim: {enabled: auto, retentionPolicy: Retain, accessModes: [ReadWriteOnce]}
      volumeClaimTemplates: []
      dataVolume: []
      addVolumes: [{name: m-volume, emptyDir: {}}]
      addVolumeMounts: [{name: m-volume, mountPath: /m-mount}]
    scheduling:
      podManagementPolicy: OrderedReady
      nodeSelector: {m-node: a}
      tolerations: [{key: m-taint, operator: Exists}]
      affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: m-apart}]}}
      topologySpreadConstraints: [{maxSkew: 1, topologyKey: m-spread, whenUnsatisfiable: DoNotSchedule}]
experimental:
  deploy:
    host:
      manifests: "{apiVersion: v1, kind: ConfigMap, metadata: {name: m-extra}}"
      manifestsTemplate: "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Release.Name }}-m-template } }"
placement: {infra: {nodePlacement: {nodeSelector: {m-infra: a}, tolerations: ["m-infra-taint:NoSchedule"]}}}
rbac:
  role: {enabled: true, overwriteRules: [{apiGroups: [""], resources: [m-only], verbs: [get]}]}
  clusterRole: {enabled: auto, overwriteRules: [{apiGroups: [""], resources: [m-wide], verbs: [get]}]}
policies:
  resourceQuota:
    enabled: true
    labels: {m-quota-label: a}
    annotations: {m-quota-note: a}
    quota: {count/m-things.example.com: 3}
    scopes: []
    scopeSelector: {matchExpressions: []}
  limitRange:
    enabled: auto
    labels: {m-range-label: a}
    annotations: {m-range-note: a}
    default: {example.com/m-default: 1}
    defaultRequest: {example.com/m-default: 1}
    min: {example.com/m-min: 1}
    max: {example.com/m-max: 1}
  networkPolicy:
    enabled: true
    labels: {m-policy-label: a}
    annotations: {m-policy-note: a}
    fallbackDns: 192.0.2.53
    controlPlane: {ingress: [{ports: [{port: m-plane-in}]}], egress: [{ports: [{port: m-plane-out}]}]}
    workload: {ingress: [{ports: [{port: m-work-in}]}], egress: [{ports: [{port: m-work-out}]}]}

# Values that turn on what is off by default.
image: {pullSecrets: [registry]}
auth:
  admin: {existingSecret: login}
  usersSecret: users
  homes: /home
  homeQuota: 1GiB
  # Nothing listens there.
  oidc: {issuer: "https://127.0.0.1:1/realm", existingSecret: client, caSecret: certificate}
cassandra: {existingSecret: login, replication: 1, allowUnsafe: true}
server:
  basePath: /dav
  tlsSecret: certificate
  drainSeconds: 0
  trustedProxies: [10.42.0.0/16, "fd00::/8"]
  eventsKeep: 90d
  hookAllow: [10.43.0.0/16]
  extraArgs: [--keep=30d]
  extraEnv: [{name: CASSDAV_KEEP_VERSIONS, value: "3"}]
service: {type: LoadBalancer}
webhdfs: {enabled: true}
s3: {enabled: true, domain: s3.example.com}
ingress: {enabled: true, className: nginx, host: files.example.com, tlsSecret: certificate}
httpRoute:
  enabled: true
  host: files.example.com
  parentRefs: [{name: public, namespace: gateways}, {name: inner, sectionName: tls}]
autoscaling: {scaleDown: true}
metrics:
  serviceMonitor: {enabled: true, labels: {release: prometheus}}
networkPolicy:
  enabled: true
  from: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: ingress}}}]
  egress: [{ports: [{port: 53, protocol: UDP}, {port: 9042}]}]
podLabels: {team: storage}
podAnnotations: {example.com/note: "1"}
nodeSelector: {kubernetes.io/os: linux}
tolerations: [{key: storage, operator: Exists}]
affinity:
  nodeAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - {weight: 1, preference: {matchExpressions: [{key: disk, operator: Exists}]}}

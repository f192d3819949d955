image:
  # Build it from the Dockerfile, and push it where the cluster can pull it.
  repository: cassdav
  # Empty for the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

# Empty for 1 on the embedded store, which allows no more, and 2 on Cassandra.
replicaCount: null

auth:
  admin:
    enabled: true
    # Used only for the generated Secret.
    username: admin
    # A Secret with the keys `username` and `password`. If empty, one is generated.
    existingSecret: ""
  # A Secret whose key `users.toml` is the users file. Edits apply without a restart.
  usersSecret: ""
  # Gives each user a folder in this one, such as /home, with this quota, such as 20GiB.
  homes: ""
  homeQuota: ""
  # Single sign-on. Register https://HOST/-/oidc/callback at the provider.
  oidc:
    # The provider's URL, as its tokens name it. Turns single sign-on on.
    issuer: ""
    clientId: cassdav
    # A Secret with the key `client-secret`.
    existingSecret: ""
    groupsClaim: groups
    # A Secret whose key `ca.crt` has signed the provider's certificate, if no public authority has.
    caSecret: ""
  # With no administrator and no users, lets everyone do everything.
  allowAnonymous: false

# The embedded store's volume. Unused with Cassandra.
persistence:
  existingClaim: ""
  size: 10Gi
  # Empty for the cluster's default.
  storageClass: ""
  accessMode: ReadWriteOnce

cassandra:
  # `host` or `host:port`. If empty, the embedded store is used.
  hosts: []
  keyspace: cassdav
  # Copies in a new keyspace, as 3 or "dc1=3,dc2=3". Empty for 3, which needs three nodes in one
  # data centre; on fewer, or across two, it must be given.
  replication: ""
  datacenter: ""
  consistency: quorum
  # Use a cluster whose settings can lose acknowledged writes, as `commitlog_sync: periodic` can.
  allowUnsafe: false
  # A Secret with the keys `username` and `password`.
  existingSecret: ""
  tls:
    # A Secret with the key `ca.crt`. Turns TLS on.
    existingSecret: ""
    # Also present that Secret's `tls.crt` and `tls.key`.
    clientCertificate: false

# With Cassandra, a Job makes or migrates the schema before each install and upgrade.
migration:
  enabled: true
  # Like cassandra.existingSecret, for a role that may change the schema.
  existingSecret: ""

# A CronJob that adds a backup to a volume, and then prunes the old ones.
backup:
  enabled: false
  schedule: "17 3 * * *"
  # Backups that are older than this go, but never the newest. Empty keeps all.
  keep: 30d
  # A volume that shares no disk with the store. If empty, one of this size and class is made.
  existingClaim: ""
  size: 20Gi
  storageClass: ""
  # A Secret whose key `credentials` is NAME:PASSWORD or a token, with admin on /. If empty, the administrator's.
  credentialsSecret: ""
  # The server's URL. Empty for the Service's. With server.tlsSecret, give one that the certificate names.
  url: ""
  # A Secret whose key `ca.crt` has signed that certificate.
  caSecret: ""

server:
  basePath: /
  logFormat: json
  logLevel: info
  # How long a stopping pod fails readiness but still serves, until traffic has left it.
  drainSeconds: 10
  # How long running requests may go on after that; the pod ends as soon as they do.
  # Empty for 3600 on Cassandra, and 300 on the embedded store, where the next pod has to wait.
  shutdownSeconds: null
  # How long closing the store may take after that.
  closeSeconds: 120
  # The memory that a server stays below, such as 768MiB. Empty for resources.limits.memory.
  memory: ""
  # The part of it for caches, such as 256MiB. Empty for 64MiB.
  cacheMemory: ""
  # A Secret of type kubernetes.io/tls. The pods then speak HTTPS.
  tlsSecret: ""
  # The networks of the Ingress's or Gateway's pods, such as [10.42.0.0/16]. Their X-Forwarded-For
  # then names the client, in the log and to the throttle on passwords.
  trustedProxies: []
  # How long the audit and the change feed keep an event, such as 90d. Empty for 30d.
  eventsKeep: ""
  # The private networks that webhooks may send to, such as the cluster's Services at [10.43.0.0/16].
  hookAllow: []
  # More flags and variables of `cassdav serve`, such as --keep=30d.
  extraArgs: []
  extraEnv: []

# An Ingress, a NodePort or a LoadBalancer needs a certificate, unless this says that TLS ends
# somewhere before it, or that the network is trusted.
allowPlainHttp: false

service:
  type: ClusterIP
  port: 8080
  annotations: {}

webhdfs:
  # Serves Hadoop's clients on port 9870 of the same Service.
  enabled: false

s3:
  # Serves S3's clients on port 9000 of the same Service.
  enabled: false
  # With s3.example, the host photos.s3.example names the bucket photos. The DNS records and the
  # certificate for those hosts are yours to make. Without it, the bucket begins the path.
  domain: ""

# A route of the Gateway API, in place of an Ingress.
httpRoute:
  enabled: false
  # The Gateways, as [{name: public, namespace: gateways}]. One with neither `sectionName` nor
  # `port` gets port 443, so that the files are not also served on a listener without TLS.
  parentRefs: []
  # Use a host of its own: Windows asks for / before it mounts.
  host: ""
  # Narrow it to server.basePath only if the host is shared.
  path: /
  annotations: {}

ingress:
  enabled: false
  className: ""
  # Use a host of its own: Windows asks for / before it mounts.
  host: ""
  # Narrow it to server.basePath only if the host is shared.
  path: /
  tlsSecret: ""
  # Without these, a controller refuses large uploads, spools bodies to its disk, or cuts long
  # transfers. Each controller ignores those of the others.
  annotations:
    haproxy.org/timeout-server: 3600s
    projectcontour.io/response-timeout: infinity
    nginx.org/client-max-body-size: "0"
    nginx.org/proxy-buffering: "false"
    nginx.org/proxy-read-timeout: 3600s
    nginx.org/proxy-send-timeout: 3600s
    nginx.ingress.kubernetes.io/proxy-body-size: "0"
    nginx.ingress.kubernetes.io/proxy-request-buffering: "off"
    nginx.ingress.kubernetes.io/proxy-buffering: "off"
    nginx.ingress.kubernetes.io/proxy-http-version: "1.1"
    nginx.ingress.kubernetes.io/proxy-read-timeout: "3600"
    nginx.ingress.kubernetes.io/proxy-send-timeout: "3600"

metrics:
  # Serves /-/metrics on port 9090, with no login, behind a Service of its own.
  enabled: false
  serviceMonitor:
    # Implies metrics.enabled.
    enabled: false
    interval: 30s
    labels: {}

networkPolicy:
  enabled: false
  # Peers that may reach the files, and the metrics. Empty for the pods of this namespace.
  from: []
  metricsFrom: []
  # Empty leaves outgoing traffic open. Rules must allow DNS, Cassandra, the identity provider and the
  # webhooks' receivers.
  egress: []

# These three apply only with Cassandra.
autoscaling:
  enabled: true
  # The least is replicaCount.
  maxReplicas: 6
  targetCPUUtilizationPercentage: 80
  # Also remove pods when the load falls, which cuts transfers that outlast server.shutdownSeconds.
  scaleDown: false
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1
# The replicas prefer to differ in each of these node labels.
spreadAcross:
  - kubernetes.io/hostname
  - topology.kubernetes.io/zone

resources:
  requests:
    cpu: 500m
    memory: 512Mi
  limits:
    memory: 1Gi

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

fullnameOverride: ""
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}

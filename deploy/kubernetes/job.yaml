# One run as a DaskJob. README.md shows how to fill in the image and the bucket.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kompute-dask
automountServiceAccountToken: false
---
# Whoever reaches a scheduler can run code on its workers: admit only this job's pods and the operator.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: kompute-dask
spec:
  podSelector:
    matchLabels:
      dask.org/cluster-name: kompute-dask
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              dask.org/cluster-name: kompute-dask
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: dask-operator
---
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: kompute-dask
spec:
  job:
    spec:
      # With the default, OnFailure, bad input would be retried for ever while the workers stay up.
      restartPolicy: Never
      serviceAccountName: kompute-dask
      securityContext: &unprivileged-pod
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      volumes: &scratch
        - name: scratch
          emptyDir: {}
      containers:
        - name: driver
          image: IMAGE
          args:
            - kompute-dask
            - run
            - s3://BUCKET/release/observations
            - --out
            - s3://BUCKET/results
            - --config
            - /opt/kompute-dask/jobs/full-release.toml
          env:
            # The driver may start well before the scheduler's node has the image.
            - name: DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT
              value: 600s
          envFrom: &storage-keys
            - secretRef:
                name: kompute-dask-storage
                optional: true
          resources:
            requests: {cpu: 500m, memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext: &unprivileged
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts: &tmp
            - name: scratch
              mountPath: /tmp
  cluster:
    spec:
      worker:
        replicas: 8
        spec:
          serviceAccountName: kompute-dask
          securityContext: *unprivileged-pod
          volumes: *scratch
          containers:
            - name: worker
              image: IMAGE
              args:
                - dask
                - worker
                - --name
                - $(DASK_WORKER_NAME)
                - --nthreads
                - "1"
                - --memory-limit
                - 4GB
                - --no-dashboard
                - --dashboard-address
                - 127.0.0.1:0
              envFrom: *storage-keys
              resources:
                requests: {cpu: "1", memory: 4Gi}
                limits: {memory: 4Gi}
              securityContext: *unprivileged
              volumeMounts: *tmp
      scheduler:
        spec:
          automountServiceAccountToken: false
          securityContext: *unprivileged-pod
          volumes: *scratch
          containers:
            - name: scheduler
              image: IMAGE
              args: [dask, scheduler, --host, 0.0.0.0, --port, "8786", --no-dashboard, --dashboard-address, "0.0.0.0:8787"]
              ports:
                - {name: tcp-comm, containerPort: 8786, protocol: TCP}
                - {name: http-dashboard, containerPort: 8787, protocol: TCP}
              readinessProbe:
                httpGet: {port: http-dashboard, path: /health}
              resources:
                requests: {cpu: 500m, memory: 2Gi}
                limits: {memory: 2Gi}
              securityContext: *unprivileged
              volumeMounts: *tmp
        service:
          type: ClusterIP
          selector:
            dask.org/cluster-name: kompute-dask
            dask.org/component: scheduler
          ports:
            - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
            - {name: http-dashboard, port: 8787, targetPort: http-dashboard, protocol: TCP}

# One job on a cluster of its own, for the Dask Kubernetes operator. Set the image and the bucket:
#   kubectl create secret generic llc-dask-storage \
#     --from-literal AWS_ACCESS_KEY_ID=... --from-literal AWS_SECRET_ACCESS_KEY=...
#   kubectl apply -f deploy/daskjob.yaml
# The operator gives the job and the workers DASK_SCHEDULER_ADDRESS.
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: llc-dask
spec:
  job:
    spec:
      # The operator removes the cluster only once this Pod has ended. To resume, apply it anew.
      restartPolicy: Never
      securityContext: &unprivileged
        runAsNonRoot: true
      volumes: &scratch
        - {name: scratch, emptyDir: {}}
      containers:
        - name: job
          image: &image llc-dask:0.4.0
          args:
            - llc-dask
            - run
            - s3://my-bucket/caltech101
            - --out=s3://my-bucket/results/caltech101
            - --train-per-class=30
          env:
            # The operator starts this Pod without waiting for the scheduler's.
            - {name: DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT, value: 900s}
          envFrom: &storage
            - secretRef:
                name: llc-dask-storage
          securityContext: &read-only
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
          volumeMounts: &tmp
            - {name: scratch, mountPath: /tmp}
          resources: &one-core
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
  cluster:
    spec:
      worker:
        replicas: 8
        spec:
          securityContext: *unprivileged
          volumes: *scratch
          containers:
            - name: worker
              image: *image
              args:
                - dask
                - worker
                - --name=$(DASK_WORKER_NAME)
                - --nthreads=1
                - --memory-limit=0
                - --interface=eth0
                - --dashboard-address=127.0.0.1:0
                - --no-dashboard
              envFrom: *storage
              securityContext: *read-only
              volumeMounts: *tmp
              resources: *one-core
      scheduler:
        spec:
          securityContext: *unprivileged
          volumes: *scratch
          containers:
            - name: scheduler
              image: *image
              # The operator asks this HTTP server which workers it may retire.
              args: [dask, scheduler, --host=0.0.0.0, "--dashboard-address=0.0.0.0:8787"]
              ports:
                - {name: tcp-comm, containerPort: 8786, protocol: TCP}
                - {name: http-dashboard, containerPort: 8787, protocol: TCP}
              readinessProbe:
                httpGet: {port: http-dashboard, path: /health}
              securityContext: *read-only
              volumeMounts: *tmp
              resources: *one-core
        service:
          type: ClusterIP
          selector:
            dask.org/cluster-name: llc-dask
            dask.org/component: scheduler
          ports:
            - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
            - {name: http-dashboard, port: 8787, targetPort: http-dashboard, protocol: TCP}

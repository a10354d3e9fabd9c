# `make dist` writes the image. Push it with: skopeo copy --all oci-archive:dist/mqdrill_VERSION_oci.tar docker://registry.example/mqdrill:v1
# When every shard has ended, run: mqdrill report /reports/shard-*/report.json --known known.txt
apiVersion: batch/v1
kind: Job
metadata:
  name: conformance
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  backoffLimitPerIndex: 0 # a shard that finds a failure has left its report, and is not run again
  template:
    spec:
      restartPolicy: Never
      securityContext: {fsGroup: 65532}
      containers:
        - name: mqdrill
          image: registry.example/mqdrill:v1 # where you pushed it
          args: [run, "mqtt://broker:1883", --wait, 60s, --shard, auto/3, -o, "/reports/shard-$(JOB_COMPLETION_INDEX)"]
          volumeMounts:
            - {name: reports, mountPath: /reports}
      volumes:
        - name: reports
          persistentVolumeClaim: {claimName: reports}

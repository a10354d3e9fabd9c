# When it has completed, run: mqdrill report /reports/shard-*/report.json --known known.txt
apiVersion: batch/v1
kind: Job
metadata:
  name: conformance
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: mqdrill
          image: your-image-with-mqdrill
          command: [sh, -c]
          # Kubernetes counts from 0, and shards from 1.
          args:
            - i=`expr $JOB_COMPLETION_INDEX + 1`;
              mqdrill run mqtt://broker:1883 --wait 60s --shard $i/3 -o /reports/shard-$i || test -f /reports/shard-$i/report.json
          volumeMounts:
            - {name: reports, mountPath: /reports}
      volumes:
        - name: reports
          persistentVolumeClaim: {claimName: reports}

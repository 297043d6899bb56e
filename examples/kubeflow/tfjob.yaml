# A Kubeflow job with four workers. It has not been run on a real cluster.
apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: tfgcnn
spec:
  tfReplicaSpecs:
    Worker:
      replicas: 4
      restartPolicy: OnFailure
      template:
        metadata:
          annotations:
            sidecar.istio.io/inject: "false"   # Kubeflow's Istio sidecar breaks a TFJob
          labels:
            sidecar.istio.io/inject: "false"   # newer versions of Istio read the label
        spec:
          terminationGracePeriodSeconds: 120   # time for a step, a validation and a checkpoint
          containers:
            - name: tensorflow
              image: YOUR_IMAGE_WITH_TFGCNN
              command: [tfgcnn, --preset=ptb, --batch_size=256, --train_data=/shared/corpus,
                        --run_dir=/shared/run, --resume]
              env:
                - {name: TFGCNN_CACHE, value: /shared/cache}
              volumeMounts:
                - {name: shared, mountPath: /shared}
          volumes:
            - name: shared
              persistentVolumeClaim: {claimName: YOUR_READ_WRITE_MANY_CLAIM}

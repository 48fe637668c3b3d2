# A smoke test on four pods, for Kubeflow's training operator v1. It has not run on a real Kubernetes.
# Use the job's own image with ddpdoctor added (see the Containerfile), and read the report with:
#   kubectl logs ddpdoctor-smoke-master-0
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: ddpdoctor-smoke
spec:
  nprocPerNode: "8"
  runPolicy:
    cleanPodPolicy: None
    activeDeadlineSeconds: 900
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      restartPolicy: Never
      template: &pod
        spec:
          containers:
            - name: pytorch # the operator looks for this name
              image: registry.example/your-job:latest
              # Pods can start minutes apart.
              command: [ddpdoctor, smoke, --timeout, "300"]
              # For the training job itself, drop activeDeadlineSeconds, and use:
              # command: [ddpdoctor, run, --timeout, "120", --stop-on-hang, --, torchrun, train.py]
              env:
                # So that the lists of good and bad hosts name nodes rather than pods.
                - name: DDPDOCTOR_NODE_NAME
                  valueFrom:
                    fieldRef:
                      fieldPath: spec.nodeName
              resources:
                limits:
                  nvidia.com/gpu: 8
              volumeMounts:
                - name: shm
                  mountPath: /dev/shm
          volumes:
            - name: shm
              emptyDir:
                medium: Memory
    Worker:
      replicas: 3
      restartPolicy: Never
      template: *pod
